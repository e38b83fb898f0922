"""The table from an ATen op's name to its translator.

A translator takes a Builder, whose `source` has the op's outputs, and then every argument of the
op's schema in order, with defaults filled in and tensors as Values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from wavefold.formats.torch.ir.network import Value

Translator = Callable[..., Value | list[Value]]
TRANSLATORS: dict[str, Translator] = {}

_T = TypeVar("_T", bound=Translator)


class UnknownFormError(Exception):
    """These arguments have no exact translation, so the op is kept as an unknown one."""


def translates(*names: str) -> Callable[[_T], _T]:
    """Register a translator for overloads such as "slice.Tensor"."""

    def register(translator: _T) -> _T:
        TRANSLATORS.update(dict.fromkeys(names, translator))
        return translator

    return register


def require(condition: object) -> None:
    """Decline the op unless `condition` holds."""
    if not condition:
        raise UnknownFormError
