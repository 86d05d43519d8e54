"""Both engines against `llvm-link`, on LLVM's own linker tests and on googletest."""

import pytest

import irlink
from helpers import workloads
from helpers.equivalence import differences
from helpers.tools import run_tool

pytestmark = pytest.mark.filterwarnings("ignore::irlink.LinkWarning")
ENGINES = ["text", "llvm"]
SHARES = 4

# Where irlink differs on purpose: a part of the row, and the only things that may differ in it.
INTENDED = {
    "dicompositetype-unique.ll": ("debug types are not united", {"!named"}),
    "Inputs/linkage.a.ll": ("order never loses a definition", {"@X", "@foo"}),
    "only-needed-named-metadata.ll\t\t": ("unused linkonce definitions stay", {"!llvm.named"}),
}
REFUSED = "comdat-nodeduplicate/non-var.ll"  # llvm-link prints an error for it, yet exits with 0


def rows(corpus):
    return (corpus / "link-cases.tsv").read_text().splitlines()[1:]


def link(row, engine):
    inputs, flags, _ = (column.split() for column in row.split("\t"))
    return irlink.link(
        inputs,
        engine=engine,
        only_needed="--only-needed" in flags,
        internalize="--internalize" in flags,
        override=[flag.partition("=")[2] for flag in flags if flag.startswith("--override=")],
        allow_mismatch=True,
        verify_output=True,
    )


def faults(row):
    inputs, flags, status = row.split("\t")
    reference = run_tool("llvm-link-22", "-S", *inputs.split(), *flags.split(), check=False)
    assert reference.returncode == int(status)
    allowed = {name for part, (_, names) in INTENDED.items() if part in row for name in names}
    for engine in ENGINES:
        try:
            found = differences(str(link(row, engine)), reference.stdout)
            found = ["it links"] if reference.returncode else found
        except irlink.Error as fault:
            found = [] if reference.returncode or REFUSED in row else [str(fault)]
        yield from (f"{engine}: {row}: {d}" for d in found if d.partition(":")[0] not in allowed)


@pytest.mark.parametrize("share", range(SHARES))
def test_llvms_linker_tests_give_llvm_links_status_and_module(corpus, monkeypatch, share):
    assert len(rows(corpus)) == 261
    monkeypatch.chdir(corpus)
    assert [fault for row in rows(corpus)[share::SHARES] for fault in faults(row)] == []


def test_the_comparison_sees_a_wrong_winner():
    first, second = (f"define weak i32 @f() {{ ret i32 {n} }}" for n in (1, 2))
    assert differences(first, first) == []
    assert differences(first, second)


@pytest.mark.parametrize("variant", ["O0g", "O2"])
def test_googletest_links_as_with_llvm_link(variant):
    inputs = workloads.googletest(variant)
    reference = run_tool("llvm-link-22", "-S", *inputs).stdout
    assert differences(str(irlink.link(inputs)), reference) == []
