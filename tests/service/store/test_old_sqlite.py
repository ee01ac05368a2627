"""RHEL 9 has SQLite 3.34, and the machine that tests usually has a later one."""

import re
from pathlib import Path

import reelrank

LATER_SQL = (
    r"ON CONFLICT DO UPDATE|\bRETURNING\b|DROP COLUMN|\bSTRICT\b|MATERIALIZED|->>|unixepoch|(RIGHT|FULL) JOIN"
)


def test_no_statement_needs_a_later_release():
    sources = [path.read_text() for path in Path(reelrank.__file__).parent.rglob("*.py")]
    # Statements run over several string literals.
    with_sql = [re.sub(r'"\s*\n\s*f?"', "", text) for text in sources if "import sqlite3" in text]
    assert with_sql and not any(re.search(LATER_SQL, text) for text in with_sql)
