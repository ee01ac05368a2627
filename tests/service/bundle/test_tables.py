import sys
from concurrent.futures import ThreadPoolExecutor


def test_threads_that_share_the_tables_get_their_own_rows(engine):
    """From Python 3.12 on, threads could be handed the same cached statement."""
    tables, users = engine.tables, [str(number) for number in range(1, 9)]
    expected = {user: (tables.packed_user(user), tables.users_like(user, 20)) for user in users}

    def mistakes(user):
        return sum(
            (tables.packed_user(user), tables.users_like(user, 20)) != expected[user] for _ in range(200)
        )

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(users)) as pool:
            assert sum(pool.map(mistakes, users)) == 0
    finally:
        sys.setswitchinterval(interval)
