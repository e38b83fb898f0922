"""The errors that wavefold raises on purpose. Any other exception is a bug."""

from wavefold._core import InputError

__all__ = ["InputError", "MismatchError"]


class MismatchError(RuntimeError):
    """The rewritten model does not compute what the original does, so nothing was written."""
