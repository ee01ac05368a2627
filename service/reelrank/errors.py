"""One error tree. Messages name the cause and, where there is one, the remedy."""


class ReelrankError(Exception):
    """A failure that the user can act on; commands print it without a traceback."""


class InputError(ReelrankError):
    """A request holds something that cannot be used. The message never repeats the value."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem

    def inside(self, parent: str) -> "InputError":
        return InputError(f"{parent}.{self.field}", self.problem)


class NotFoundError(ReelrankError):
    """No such user, item or version."""


class DataError(ReelrankError):
    """A training file cannot be used as it is."""


class ConfigError(ReelrankError):
    """The settings ask for something that is wrong or unavailable."""


class BundleError(ReelrankError):
    """A bundle is damaged, of a newer format, or could not be written."""


class ConflictError(ReelrankError):
    """Someone else changed what serves, after it was looked at and before it could be changed."""


class UnavailableError(ReelrankError):
    """The work cannot be done now; the same call may succeed later."""


class RegistryError(UnavailableError):
    """The model registry cannot be read or written."""


class StoreError(UnavailableError):
    """The store did not answer. A write that raises this may or may not have landed."""


class OverloadError(UnavailableError):
    """The worker already has as much work as it accepts."""
