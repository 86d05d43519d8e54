"""The project as it is installed, away from the checkout."""

import os
import shutil
import sys
from pathlib import Path

import llvmlite
import pytest

from helpers.tools import ROOT, execute, run_tool

DEMO = [ROOT / "examples/demo/kernel.ll", ROOT / "examples/demo/decoder.ll"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of just the sources, so that nothing left in the checkout can help."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("irlink", "transforms", "jit", "fuzz"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--message=sources"]):
        run_tool("git", *arguments, cwd=folder)
    return folder


def wheel(repository, folder):
    execute(sys.executable, "-m", "build", "--wheel", "--outdir", folder, repository, check=True)
    return next(folder.glob("*.whl"))


def git_url(repository, folder):
    return f"git+file://{repository}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_link_and_run_work_once_installed(repository, tmp_path, source):
    environment = tmp_path / "venv"
    execute(sys.executable, "-m", "venv", environment, check=True)
    pip = [environment / "bin/python", "-m", "pip", "install", "--no-deps"]
    execute(*pip, source(repository, tmp_path), check=True)
    # The dependencies are borrowed as a plain path, which does not bring the editable install.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(str(Path(llvmlite.__file__).parents[1]))
    options = {"cwd": tmp_path, "check": True, "env": {**os.environ, "PYTHONPATH": ""}}
    irlink = environment / "bin/irlink"
    assert "cudaq-fnid" in execute(irlink, "link", *DEMO, **options).stdout
    assert execute(irlink, "run", *DEMO, **options).stdout == "decoded 3 corrections\n"
    include = execute(irlink, "--include-dir", **options).stdout.strip()
    assert include.startswith(str(packages)) and os.listdir(include) == ["irlink_device.h"]
    assert not (packages / "transforms").exists()
    in_the_clone = [environment / "bin/python", "-B", "-m", "irlink", "run", *DEMO]
    assert execute(*in_the_clone, **options | {"cwd": repository}).stdout.startswith("decoded 3")
