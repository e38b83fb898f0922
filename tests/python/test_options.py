"""A field is all that an option needs."""

import argparse
import inspect
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest

from wavefold import InputError
from wavefold.cli.arguments import add_options, keywords
from wavefold.options import Searching
from wavefold.options.fields import About, takes


@dataclass(frozen=True, kw_only=True)
class Extended(Searching):
    max_plans: Annotated[int | None, About("the most plans to compile", "N")] = None
    mood: Annotated[Literal["calm", "bold"], About("how to go on")] = "calm"


@takes(Extended)
def command(given):
    """Does nothing."""
    return given


def test_a_field_is_a_flag_a_keyword_and_an_option_of_the_core():
    add_options(parser := argparse.ArgumentParser(), Extended)
    typed = parser.parse_args(["--max-plans", "7", "--no-emulator", "--mood", "BOLD"])
    given = command(**keywords(Extended, typed))
    assert (given.for_core().max_plans, given.emulator, given.mood) == (7, False, "bold")
    assert inspect.signature(command).parameters["max_plans"].default is None
    assert "max_plans: The most plans to compile." in command.__doc__


def test_a_keyword_is_checked_as_its_flag_is():
    assert command(leave_alone="up*", mood="Calm") == Extended(leave_alone=["up*"])
    with pytest.raises(InputError, match="did you mean 'bold'"):
        command(mood="bolt")
    with pytest.raises(TypeError, match="moods"):
        command(moods="calm")
