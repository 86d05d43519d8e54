"""Small QIR programs, and a comparison of sampled distributions."""

import re
from collections import Counter

from helpers.tools import missing, tool
from irlink.jit.qir.needs import RUNTIMES

STATE_VECTORS = ("qirrunner", "nvqir")


def installed(name):
    tool("sh")  # a simulator is an oracle, which `make quick` leaves out
    if not RUNTIMES[name].is_installed():
        missing(f"the QIR runtime {name}: {RUNTIMES[name].install}")
    return name


def kernel(body, header='void @kernel() "entry_point"', rest=""):
    """In the body `#3` is qubit or result 3, and `@qis.x` is `@__quantum__qis__x`. Each such
    function is declared as it is first called."""
    body = re.sub(r"#(\d+)", r"ptr inttoptr (i64 \1 to ptr)", body)
    body = re.sub(r"@(qis|rt)\.", r"@__quantum__\1__", body)
    declarations = {}
    for result, name, arguments in re.findall(r"call (\w+) @(__quantum__\w+)\((.*)\)", body):
        types = ", ".join(argument.split()[0] for argument in arguments.split(",") if argument)
        declarations.setdefault(name, f"declare {result} @{name}({types})\n")
    ending = "" if "ret " in body else "\nret void"
    return (
        f"define {header} {{\n{body}{ending}\n}}\n{''.join(declarations.values())}{rest}".encode()
    )


def measured(*qubits):
    return "".join(
        f"call void @qis.mz__body(#{qubit}, #{qubit})\n"
        f"call void @rt.result_record_output(#{qubit}, ptr null)\n"
        for qubit in qubits
    )


def assert_alike(ours, theirs, what=""):
    """Two samples' counts pass a chi-squared test at about one false alarm in a million."""
    ours, theirs = Counter(ours), Counter(theirs)
    ratio = (theirs.total() / ours.total()) ** 0.5
    outcomes = {outcome for outcome in ours | theirs if ours[outcome] + theirs[outcome]}
    statistic = sum(
        (ratio * ours[o] - theirs[o] / ratio) ** 2 / (ours[o] + theirs[o]) for o in outcomes
    )
    assert statistic < 1.9 * len(outcomes) + 24, (what, statistic, ours, theirs)
