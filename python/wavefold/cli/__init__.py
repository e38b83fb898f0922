"""The command line. Each command is a module with `add_parser(subparsers)`.

A command's parser sets `run`, a function from its arguments to the exit code. Its module imports
nothing slow until `run` is called.
"""

import argparse
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence

from wavefold import __version__
from wavefold.cli import demo, env, explain, measure, optimize, package, run, stream, verify
from wavefold.cli.arguments import Parser
from wavefold.qnn.child import disable_telemetry
from wavefold.support.errors import InputError, MismatchError
from wavefold.support.text import printable

_COMMANDS = (optimize, package, run, stream, explain, verify, measure, demo, env)


def _parser() -> Parser:
    parser = Parser(
        prog="wavefold", description="Make 1-D convolution networks fast on Qualcomm's HTP."
    )
    parser.add_argument("--version", action="version", version=f"wavefold {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(subparsers)
    return parser


def _fail(message: object, code: int) -> int:
    print(f"wavefold: {printable(str(message))}", file=sys.stderr)
    return code


def _ways_to_use_less(arguments: argparse.Namespace) -> str:
    if "shapes" in arguments:
        return "use a shorter --shape, or cut out a part with --inputs"
    has_sample = getattr(arguments, "sample", None) or getattr(arguments, "samples", None)
    return "use a shorter --sample" if has_sample else "free some"


def main(argv: Sequence[str] | None = None) -> int:
    disable_telemetry()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a layer's name may not fit the encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():  # clean up after `kill` too
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    arguments = argparse.Namespace()
    try:
        _parser().parse_args(argv, arguments)
        code: int = arguments.run(arguments)
        sys.stdout.flush()
    except InputError as error:
        return _fail(error, 2)
    except MismatchError as error:
        return _fail(error, 1)
    except MemoryError:
        return _fail(f"out of memory; {_ways_to_use_less(arguments)}", 2)
    except BrokenPipeError:  # the reader of the output has closed it, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f" ('{error.filename}')" if error.filename else ""
        return _fail(f"{error.strerror or error}{place}; check the disk's space and access", 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return code
