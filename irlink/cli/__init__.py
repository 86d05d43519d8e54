"""The `irlink` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import NoReturn

try:
    import fcntl  # noqa: F401 (the workers need it, as they need the rest of POSIX)
except ImportError:
    sys.exit("error: irlink does not support this system; it needs Linux, which on Windows is WSL")

from irlink import __version__
from irlink.support import timing, workers
from irlink.support.diagnostics import Diagnostic, Error, error, listening

from .response_files import expand
from .spellings import as_file_name, canonical
from .tuning import tune_memory

# Listed here so that running one command imports none of the others.
COMMANDS = {
    "link": "link modules into one, and lower their device calls",
    "opt": "run passes on one module",
    "check": "say whether a link is sound, and explain it",
    "run": "link and run a program in the JIT",
    "build": "write an executable, a shared library or an object",
    "compat": "say whether a program behaves the same ahead of time and in the JIT",
    "pack": "write a kernel executable",
    "inspect": "show what a module, an archive or a kernel executable holds",
    "fuzz": "test irlink, or your own pass, on generated programs",
    "reduce": "shrink a module for as long as a test passes on it",
    "cache": "show or clear the cache",
    "completion": "print a script for a shell's Tab completion",
}
BAD_INPUT, BAD_USAGE = 1, 2
# Runs a command line, and returns its exit status.
Dispatch = Callable[[Sequence[str]], int]


def show(diagnostic: Diagnostic, colour: bool | None = None) -> None:
    if sys.stderr is not None:
        if colour is None:
            colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
        with contextlib.suppress(OSError):
            print(diagnostic.render(colour), file=sys.stderr, flush=True)


class PrintAndExit(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(self.const)
        parser.exit()


def overview(with_flags: bool = False) -> argparse.ArgumentParser:
    """The parser of the commands' names. Adding their flags imports every command."""
    parser = argparse.ArgumentParser(
        prog="irlink", description="Link, transform, check and run LLVM IR from any front end."
    )
    parser.add_argument("--version", action="version", version=f"irlink {__version__}")
    include = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "include")
    parser.add_argument(
        "--include-dir",
        action=PrintAndExit,
        const=include,
        nargs=0,
        help="show the folder that holds irlink_device.h",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if with_flags:
            import_module(f"{__name__}.{name}").add_arguments(command)
    return parser


def _dispatch(arguments: Sequence[str]) -> int:
    # What follows `--` is the program's own, so it is neither parsed nor expanded.
    split = arguments.index("--") if "--" in arguments else len(arguments)
    response_files: list[str] = []
    name, *ours = expand(arguments[:split], response_files) or [""]
    if name not in COMMANDS:
        parser = overview()
        parser.parse_args(canonical([name] if name else [], parser))
    command = import_module(f"{__name__}.{name}")
    theirs = list(arguments[split + 1 :])
    return run_command(f"irlink {name}", command, ours, theirs, response_files)


def run_command(
    name: str, command: ModuleType, ours: list[str], theirs: list[str], response_files: list[str]
) -> int:
    """`ours` are the arguments before `--`, and `theirs` those after it."""
    parser = argparse.ArgumentParser(
        prog=name,
        description=command.__doc__,
        allow_abbrev=False,
        # Asking the terminal for its width would import shutil, and three compressors with it.
        formatter_class=partial(argparse.HelpFormatter, width=100),
    )
    command.add_arguments(parser)
    if theirs and parser.get_default("program_arguments") is None:
        # Here `--` only says that file names follow, which may start with a dash.
        ours += map(as_file_name, theirs)
    args = parser.parse_intermixed_args(canonical(ours, parser))
    args.program_arguments, args.usage_error = theirs, parser.error
    if any(os.path.isfile(getattr(args, flag, None) or "") for flag in ("output", "graph")):
        from .overwriting import spare_inputs

        spare_inputs(args, response_files)

    def listen(diagnostic: Diagnostic) -> None:
        if diagnostic.severity != "remark" or getattr(args, "verbose", False):
            show(diagnostic)

    times = timing.reported() if getattr(args, "time", False) else contextlib.nullcontext()
    with listening(listen), times:
        return int(command.run(args))


def main(arguments: Sequence[str] | None = None, dispatch: Dispatch = _dispatch) -> int:
    """Run a command line, and return its exit status."""
    try:
        status = dispatch(sys.argv[1:] if arguments is None else arguments)
        if sys.stdout is not None:
            sys.stdout.flush()
        return status
    except Error as fault:
        for diagnostic in fault.diagnostics:
            show(diagnostic)
    except SystemExit as request:
        return request.code if isinstance(request.code, int) else BAD_USAGE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except MemoryError:
        show(error("out of memory"))
    except OSError as fault:
        show(error(f"{fault.filename or 'input or output failed'}: {fault.strerror or fault}"))
    except Exception as fault:
        if os.environ.get("IRLINK_TRACEBACK"):
            raise
        hint = "this is a fault in irlink; set IRLINK_TRACEBACK=1 to see where"
        show(error(f"internal error: {type(fault).__name__}: {fault}", None, hint))
    return BAD_INPUT


def _terminated(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


def entry(dispatch: Dispatch = _dispatch) -> NoReturn:
    """The installed command. It owns its process, so it may fork, and need not tidy its memory."""
    tune_memory()
    workers.allow_fork()
    if signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
        signal.signal(signal.SIGTERM, _terminated)
    status = main(None, dispatch)
    workers.shut_down()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError, ValueError):
            stream.flush()
    os._exit(status)
