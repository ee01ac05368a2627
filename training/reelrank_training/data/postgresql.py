"""Read the table or view that a URL such as `postgresql://user@host/db#orders` names."""

import re
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from reelrank.errors import DataError

URL = re.compile(r"(?:jdbc:)?postgre[\w+]*://(.*)", re.IGNORECASE | re.DOTALL)
# People paste a password with `@` or `#` in it, so it runs to the last `@`. A port is followed by a path.
AFTER_USER = re.compile(r"^([^:/?#]*):(?!\d+/[^@]*[?#])(.*)@", re.DOTALL)
IN_QUERY = re.compile(r"(?<=[?&])((?:ssl)?password)=([^&]*)&?", re.IGNORECASE)
# So that a host that is silent, from the start or half-way, is an error. The URL may set others.
TIMEOUTS = "connect_timeout=15&keepalives_idle=30&keepalives_interval=10&keepalives_count=3"
# The server spells other types, such as uuid, numeric and enums, which the driver would give as bytes.
COLUMNS = r"""
    SELECT quote_ident(attname) || CASE WHEN atttypid::regtype::text ~
        '^((smallint|integer|bigint|real|double precision|text|character varying)(\[\])?|timestamp.*zone)$'
        THEN '' ELSE '::text' END
    FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# By URL. They stay in this process, since a URL is stored in the bundle and shown in messages.
_passwords: dict[str, dict[str, str]] = {}


def without_password(location: str) -> str:
    if not (url := URL.fullmatch(location)):
        return location
    given = {"password": found[2]} if (found := AFTER_USER.match(url[1])) else {}
    server, mark, table = AFTER_USER.sub(r"\1@", url[1]).rpartition("#")
    server, table = (server, table) if mark else (table, "")
    given |= {key.lower(): value for key, value in IN_QUERY.findall(server)}
    server = "postgresql://" + IN_QUERY.sub("", server).rstrip("?&")
    _passwords.setdefault(server, {}).update(given)
    return server + mark + table


class Snapshots(ExitStack):
    """One read-only transaction for each database, so that its tables are read as of one moment."""

    def __init__(self) -> None:
        super().__init__()
        self._cursors: dict[str, Any] = {}

    def _begin(self, server: str) -> Any:
        from adbc_driver_postgresql import dbapi

        address, _, options = server.partition("?")
        passwords = [f"{key}={quote(unquote(value), safe='')}" for key, value in _passwords[server].items()]
        connection = dbapi.connect(f"{address}?{'&'.join(filter(None, [TIMEOUTS, options, *passwords]))}")
        self.callback(connection.close)
        cursor = self.enter_context(connection.cursor())
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # The same table then gives the same rows in the same order, whatever else is reading it.
        for setting in (
            "synchronize_seqscans = off",
            "max_parallel_workers_per_gather = 0",
            "DateStyle = ISO",
        ):
            cursor.execute(f"SET LOCAL {setting}")
        return cursor

    def read(self, url: str) -> pa.Table:
        server, _, table = url.partition("#")
        if not table:
            raise DataError(f"{url}: name the table or view after a #, as in '{server}#orders'")
        name = ".".join('"' + part.replace('"', '""') + '"' for part in unquote(table).split("."))
        try:
            cursor = self._cursors[server] = self._cursors.get(server) or self._begin(server)
            columns = [column for (column,) in cursor.execute(COLUMNS, [name]).fetchall()]
            return cursor.execute(f"SELECT {', '.join(columns)} FROM {name}").fetch_arrow_table()
        except ImportError:
            raise DataError(f"{url}: install the `postgresql` extra to read from a database") from None
        # The driver raises its own errors, Arrow's and the system's.
        except Exception as error:
            problem = re.sub(r"(?s)\bpostgresql://\S+|Query was:.*", "", str(error))
            with suppress(Exception):
                self.close()
            hint = ". Set PGPASSWORD, or use a password file" * ("password" in problem)
            raise DataError(f"{url}: cannot be read: {' '.join(problem.split())}{hint}") from None
