"""The errors that wavefold raises on purpose. Any other exception is a bug."""

from wavefold._core import InputError

__all__ = ["InputError", "MismatchError", "RunError"]


class MismatchError(RuntimeError):
    """The rewritten model does not compute what the original does, so nothing was written."""


class RunError(RuntimeError):
    """A runtime could not load or run a model. The checks turn it into a verdict."""

    def __init__(self, message: str, *, gave_up: bool = False) -> None:
        super().__init__(message)
        self.gave_up = gave_up  # hit a time or memory limit, so the model may still be valid
