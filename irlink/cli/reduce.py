"""Shrink a module for as long as 'COMMAND FILE' exits with 0. Every candidate is valid IR."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys

from tqdm import tqdm

from irlink import driver
from irlink.fuzz.reduction.command import Command
from irlink.fuzz.reduction.search import Reduction
from irlink.ir.bitcode.files import MAGICS
from irlink.ir.module import Module
from irlink.linker.inputs.reading import read_file
from irlink.support import workers
from irlink.support.diagnostics import emit, warning
from irlink.support.options import Options

from .shared import positive
from .tuning import collect_garbage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", help="a file of text or bitcode")
    add("--test", required=True, metavar="COMMAND", help="exits with 0 for a file of interest")
    add(
        "-o",
        "--output",
        default="reduced.ll",
        metavar="OUT",
        help="holds the best result at all times; .bc means bitcode (default: reduced.ll)",
    )
    add("-j", "--jobs", type=positive, metavar="N", help="tests at once (default: one a core)")
    add(
        "--timeout",
        type=positive,
        metavar="SECONDS",
        help="for one test (default: 5 times what the input takes, and 2 seconds)",
    )


def _lines(text: str) -> int:
    return text.count("\n")


def _follow(reduction: Reduction, output: str) -> None:
    layout = "{desc} after {n:,} tries, {elapsed}"
    logged = _lines(reduction.best)
    with tqdm(bar_format=layout, disable=None, leave=False) as bar:
        for progress in reduction.run():
            lines = _lines(progress.best)
            if progress.has_improved:
                Module(progress.best).write(output)
            if bar.disable and lines < logged / 2:  # in a log, a line each time that it halves
                logged = lines
                print(f"{progress.step}: {lines:,} lines", file=sys.stderr)
            bar.set_description_str(f"{progress.step}: {lines:,} lines", refresh=False)
            bar.update()


def run(args: argparse.Namespace) -> int:
    if "-" in (args.input, args.output):
        args.usage_error("INPUT and OUT must be files")
    collect_garbage()
    name, data = read_file(args.input)
    text = str(driver.read_one(args.input, Options(cache=False), verbatim=True))
    command = Command(args.test, os.path.basename(name), data.startswith(MAGICS), args.timeout)
    with contextlib.closing(command):
        command.check_input(data, name)
        if command.accepts(Module()):
            emit(warning("the test passes for an empty module too"))
        reduction = Reduction(text, command.accepts, workers.usable_jobs(args.jobs))
        Module(text).write(args.output)
        try:
            _follow(reduction, args.output)
        finally:
            Module(reduction.best).write(args.output)
            before, after = _lines(text), _lines(reduction.best)
            print(f"{args.output}: {after:,} of {before:,} lines", file=sys.stderr)
    return 0
