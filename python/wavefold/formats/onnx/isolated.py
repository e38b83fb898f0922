"""Calls a function in a child process, since ONNX Runtime can crash on a very short signal."""

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

from wavefold.qnn.child import Job, serve
from wavefold.qnn.worker import Worker
from wavefold.support.errors import RunError
from wavefold.support.files import scratch_folder
from wavefold.support.memory import usable_bytes

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_SECONDS_FOR_A_CALL = 1800
_CALL, _RESULT = "call.pickle", "result.pickle"


class Child:
    """The process starts with the first call, and again after a crash. `stop` ends it."""

    def __init__(self) -> None:
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        environment = {**os.environ, "PYTHONPATH": paths}
        self._worker = Worker(Path(__file__), environment, memory_limit=usable_bytes())
        self.stop = self._worker.stop

    def call(
        self,
        function: Callable[_Arguments, _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        """Call `function` in the child. Reraises its exceptions; raises RunError on a crash."""
        with scratch_folder() as folder:
            with (folder / _CALL).open("wb") as file:
                pickle.dump((function, arguments, options), file, pickle.HIGHEST_PROTOCOL)
            outcome = self._worker.run({"task": "call"}, folder, _SECONDS_FOR_A_CALL)
            if outcome.failure:
                raise RunError(f"ONNX Runtime ended as: {outcome.ending}", gave_up=outcome.gave_up)
            result: _Result | Exception = pickle.loads((folder / _RESULT).read_bytes())
        if isinstance(result, Exception):
            raise result
        return result


def _answer(_: Job) -> Job:
    with Path(_CALL).open("rb") as file:
        function, arguments, options = pickle.load(file)
    try:
        result = function(*arguments, **options)
    except MemoryError:
        result = RunError("it ran out of memory", gave_up=True)
    except Exception as error:  # raised again in the parent
        result = error
    Path(_RESULT).write_bytes(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
    return {}


if __name__ == "__main__":
    serve({"call": _answer})
