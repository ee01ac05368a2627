"""One error tree."""


class ReelrankError(Exception):
    """`status` is None where there was no reply. `field` is the place of a bad value in the request."""

    def __init__(self, detail: str, status: int | None = None, field: str | None = None) -> None:
        super().__init__(detail)
        self.status, self.field = status, field
        # In a bulk call, how many of the first entries are known to have been taken.
        self.done = 0


class InvalidRequestError(ReelrankError):
    """Sending it again will not help."""


class AccessError(ReelrankError):
    """The key is missing, wrong, or lacks the scope."""


class NotFoundError(ReelrankError):
    """No such user, item or scenario."""


class UnavailableError(ReelrankError):
    """No answer, or an overloaded server, on every attempt. A write may or may not have landed."""


class BufferFullError(UnavailableError):
    """An `EventSender` holds as many unsent events as it may."""
