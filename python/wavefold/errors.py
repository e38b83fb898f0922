"""A released import path."""

from wavefold.support.errors import InputError, MismatchError

__all__ = ["InputError", "MismatchError"]
