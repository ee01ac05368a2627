"""What stands for a user's text where the text itself cannot go."""

import hashlib


def digest(text: str) -> str:
    """For a key or a file name, and for what must outlast an erasure."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def user_key(user_digest: str) -> int:
    """The number by which the live state knows a user. It is never 0, which stands for nobody."""
    return int.from_bytes(hashlib.blake2b(user_digest.encode(), digest_size=7).digest()) + 1
