"""Say whether a link is sound, comparing every call with its callee, and explain it."""

from __future__ import annotations

import argparse
import json
from typing import NamedTuple

from irlink import driver
from irlink.ir.syntax import lexer
from irlink.linker.checks.mismatches import examine
from irlink.linker.inputs.archive_members import needed_units
from irlink.linker.inputs.input_module import Taken
from irlink.linker.inputs.reading import read_units
from irlink.linker.link import link as link_inputs
from irlink.linker.report.explain import Explainer, Explanation
from irlink.linker.report.graph import draw
from irlink.support import output
from irlink.support.diagnostics import Diagnostic, Error, checkpoint, emit, listening
from irlink.support.options import Options
from irlink.support.timing import phase

from .shared import add_link_flags, options_from


class _Report(NamedTuple):
    findings: list[Diagnostic]
    symbols: dict[Diagnostic, str | None]  # what each mismatch is about
    explanations: list[Explanation]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="write the findings to standard output, as JSON")
    add(
        "--why",
        action="append",
        default=[],
        metavar="SYMBOL",
        help="say who defines it, which definition wins, and what keeps it",
    )
    add("--graph", metavar="OUT.dot", help="draw the inputs and the symbols between them")
    add_link_flags(parser)


def _examine(args: argparse.Namespace, options: Options, report: _Report) -> None:
    """Fill in the report. Whatever stops that is raised."""
    driver.passes_for(options, False)
    with phase("read"):
        every = read_units(args.inputs, options)
        taken = needed_units(every, options)
    link = link_inputs(Taken(taken), options, thorough=True)
    report.findings.extend(link.findings)
    if args.json or args.graph:
        mismatches = examine(link.resolution, thorough=True) if link.findings else []
        report.symbols.update((each.diagnostic, each.symbol) for each in mismatches)
        if args.graph:
            output.write(args.graph, [draw(link, mismatches).encode()])
    explainer = Explainer(link, sorted(set(every) - set(taken), key=every.index))
    for name in args.why:
        report.explanations.extend(explainer.explain(name))
    if link.is_sound and (options.pipeline or link.has_device_calls):
        driver.finish(link, link.merge())  # the passes have findings of their own


def _as_json(report: _Report, findings: list[Diagnostic], with_why: bool) -> str:
    document: dict[str, object] = {
        "ok": not any(finding.severity == "error" for finding in findings),
        "findings": [{**each.as_json(), "symbol": report.symbols.get(each)} for each in findings],
    }
    if with_why:
        document["why"] = [explanation.as_json() for explanation in report.explanations]
    return json.dumps(document, indent=2)


def run(args: argparse.Namespace) -> int:
    if args.graph == "-" and (args.json or args.why):
        args.usage_error("--graph - can't share standard output with --json or --why")
    report = _Report([], {}, [])
    try:
        with listening(report.findings.append):
            _examine(args, options_from(args), report)
    except Error as fault:
        report.findings.extend(fault.diagnostics)
    if not args.json:
        output.write(None, [lexer.encode(f"{each}\n") for each in report.explanations])
        checkpoint(report.findings)
        return 0
    findings = [each for each in report.findings if each.severity != "remark"]
    for each in report.findings:
        if each.severity == "remark":
            emit(each)
    output.write(None, [f"{_as_json(report, findings, bool(args.why))}\n".encode()])
    return int(any(finding.severity == "error" for finding in findings))
