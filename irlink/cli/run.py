"""Link a program and run it in the JIT. This executes the input, and is no sandbox."""

from __future__ import annotations

import argparse

from irlink.jit.loader import image
from irlink.jit.running import process
from irlink.llvm import orc
from irlink.support.diagnostics import Error

from . import BAD_INPUT, show
from .native_flags import add_library_flags, sort_inputs
from .shared import add_link_flags, options_from, positive


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def _noise(text: str) -> list[tuple[str, float | str]]:
    """A value that is no number is kept: it may name one of CUDA-Q's channels."""
    settings: list[tuple[str, float | str]] = []
    for setting in text.split(","):
        kind, equals, value = map(str.strip, setting.partition("="))
        if not equals:
            raise argparse.ArgumentTypeError(f"'{setting}' is not KIND=P, such as gate1=0.001")
        try:
            settings.append((kind, float(value)))
        except ValueError:
            settings.append((kind, value))
    return settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Arguments after '--' go to the program."
    parser.set_defaults(program_arguments=[])
    group = parser.add_argument_group("running")
    add = group.add_argument
    add("--entry", "--entry-function", metavar="NAME", help="the function to run (default: main)")
    add_library_flags(group)
    add("--dlopen", dest="load", action="append", metavar="LIB", help="lli's name for --load")
    add(
        "--extra-module",
        action="append",
        default=[],
        metavar="FILE",
        help="one more input, as for lli",
    )
    add(
        "-O",
        dest="level",
        type=int,
        choices=range(4),
        help="optimise each module; above 0, a reached 'unreachable' no longer traps",
    )
    add = parser.add_argument_group("QIR (any of these runs it on a simulator)").add_argument
    add("--runtime", choices=("qirrunner", "nvqir", "stim"), help="default: one that can run it")
    add("--shots", type=positive, metavar="N", help="how often to run it (default: 1)")
    add("--seed", type=_seed, metavar="N", help="the same seed gives the same shots")
    add("--counts", action="store_true", help="print a histogram, and not each shot's records")
    add(
        "--noise",
        type=_noise,
        action="extend",
        metavar="KIND=P,...",
        help="probabilities of error: gate1, gate2, measure, reset",
    )
    add_link_flags(parser)


def _report(fault: Error) -> int:
    for diagnostic in fault.diagnostics:
        show(diagnostic)
    return BAD_INPUT


def _run_qir(args: argparse.Namespace) -> int:
    from irlink.jit.qir.experiment import Experiment
    from irlink.jit.qir.needs import noise_from
    from irlink.jit.qir.printing import print_counts, print_records

    experiment = Experiment(
        args.inputs,
        options_from(args),
        entry=args.entry,
        arguments=args.program_arguments,
        are_text=True,
        runtime=args.runtime,
        noise=noise_from(dict(args.noise or ())),
        seed=args.seed,
        libraries=args.load,
        symbols={},
        level=args.level,
        keeps_labels=not args.counts,
    )
    with experiment:
        return (print_counts if args.counts else print_records)(experiment, args.shots or 1)


def run(args: argparse.Namespace) -> int:
    name = args.inputs[0]
    args.inputs += args.extra_module
    sort_inputs(args)
    if args.runtime or args.shots or args.counts or args.noise or args.seed is not None:
        return process.supervise(lambda: _run_qir(args), _report)
    entry = args.entry or "main"
    compiled = image.compile_program(args.inputs, options_from(args, roots=[entry]), args.level)
    arguments = [name, *args.program_arguments]

    def be_the_program() -> int:
        orc.dedicate_process()
        return process.run_entry(compiled, entry, arguments, args.load, explains_crashes=True)

    return process.supervise(be_the_program, _report)
