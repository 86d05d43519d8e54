"""The README and the manual: their examples run as written, and their links lead somewhere."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import irlink.analysis
import irlink.ir
import irlink.transforms.pipeline
from helpers import enzyme
from helpers.tools import ROOT, execute, package, tool

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
NAMES = [str(page.relative_to(ROOT)) for page in PAGES]
# Setting up, testing and measuring, which CI and the other tests do for real.
NOT_EXAMPLES = ("pip ", "make ", "pytest ", "python benchmarks/", ".venv/bin/python benchmarks/")


def environment(script, folder):
    """The examples say `clang` and `irlink`; here those are clang 22 and this checkout."""
    programs = folder / "bin"
    programs.mkdir(exist_ok=True)
    if "clang " in script and not (programs / "clang").exists():
        (programs / "clang").symlink_to(tool("clang-22"))
    for word, need in (("dot ", "dot"), ("irlink build", "cc"), ("opt-15", "opt-15")):
        if word in script:
            tool(need)
    for name in re.findall(r"\b(?:mlir-)?opt-22", script):
        tool(name)
    if "qirrunner" in script:
        package("qirrunner")
    if "surface_code.py" in script or "study.py" in script:
        package("stim"), package("pymatching"), package("matplotlib")
    paths = [programs, Path(sys.executable).parent, os.environ["PATH"]]
    variables = {**os.environ, "PATH": os.pathsep.join(map(str, paths))}
    if "LLVMEnzyme" in script:
        variables["LD_LIBRARY_PATH"] = str(enzyme.plugin().parent)
    return variables


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_run_as_written(name, tmp_path):
    page = (ROOT / name).read_text()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    folder = (tmp_path / name).parent if name.startswith("examples") else tmp_path
    for file, source in re.findall(r"`(\w+\.(?:c|py))`[^`]*```(?:c|python)\n(.*?)```", page, re.S):
        (folder / file).write_text(source)
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines()
    script = "\n".join(line for line in lines if not line.startswith(NOT_EXAMPLES))
    execute("bash", "-ec", script, cwd=folder, env=environment(script, tmp_path), check=True)
    (folder / "page.py").write_text("".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    execute(sys.executable, "page.py", cwd=folder, check=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", NAMES)
def test_links_lead_somewhere(name):
    page = ROOT / name
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


@pytest.mark.parametrize("package", [irlink, irlink.ir, irlink.transforms, irlink.analysis])
def test_every_exported_name_is_in_the_manual(package):
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in package.__all__ if not re.search(rf"[`.@]{name}\b", manual)] == []


def test_the_reference_shows_only_names_that_exist():
    function = irlink.parse("define void @f() {\n  ret void\n}").function("f")
    owners = {
        "irlink": irlink,
        "Global": function,
        "Pass": irlink.transforms.pipeline.builtin_passes()["specialize"],
    }
    sections = re.findall(
        r"^## `(\w+)`(.*?)(?=^## |\Z)", (ROOT / "docs/api.md").read_text(), re.S | re.M
    )
    assert len(sections) > 8
    for title, text in sections:
        owner = owners.get(title) or getattr(irlink.ir, title)
        cells = "".join(re.findall(r"^\| (`.*?) \|", text, re.M))
        assert [name for name in re.findall(r"`(\w+)", cells) if not hasattr(owner, name)] == []
