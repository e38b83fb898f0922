"""Tools that a developer may lack, and that CI must have."""

import os

import pytest


def require_tool(is_there, remedy):
    """Skip the test if the tool is missing, or fail it where CI=true."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(remedy)
