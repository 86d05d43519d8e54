"""Link a program and run it in the JIT. This executes the input, and is no sandbox."""

from __future__ import annotations

import argparse

from irlink.jit.loader import image
from irlink.jit.running import process
from irlink.support.diagnostics import Error

from . import BAD_INPUT, show
from .shared import add_link_flags, options_from, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Arguments after '--' go to the program."
    parser.set_defaults(program_arguments=[])
    add = parser.add_argument_group("running").add_argument
    add("--entry", metavar="NAME", help="the function to run (default: main)")
    add(
        "--load",
        action="append",
        default=[],
        metavar="LIB",
        help="a native library, archive or object in which to find symbols",
    )
    add(
        "-O",
        dest="level",
        type=int,
        choices=range(4),
        help="optimise each module; above 0, a reached 'unreachable' no longer traps",
    )
    add("--runtime", choices=("qirrunner", "nvqir"), help="run QIR on this simulator")
    add("--shots", type=positive, metavar="N", help="how often to run the QIR (default: 1)")
    add_link_flags(parser)


def _report(fault: Error) -> int:
    for diagnostic in fault.diagnostics:
        show(diagnostic)
    return BAD_INPUT


def _run_qir(args: argparse.Namespace) -> int:
    from irlink.jit.qir.shots import run_shots

    return run_shots(
        args.inputs,
        options_from(args),
        runtime=args.runtime,
        shots=args.shots or 1,
        entry=args.entry,
        libraries=args.load,
        level=args.level,
    )


def run(args: argparse.Namespace) -> int:
    if args.runtime or args.shots:
        return process.supervise(lambda: _run_qir(args), _report)
    entry = args.entry or "main"
    compiled = image.compile_program(args.inputs, options_from(args, roots=[entry]), args.level)
    arguments = [args.inputs[0], *args.program_arguments]
    return process.supervise(
        lambda: process.run_entry(compiled, entry, arguments, args.load, warns=True), _report
    )
