import re
import shlex

from support.tools import ROOT, irlink, run_tool


def test_the_examples_in_the_manual_run_as_written(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "kernels.md").read_text()
    monkeypatch.chdir(tmp_path)
    for name, source in re.findall(r"`(\w+\.c)`[^`]*```c\n(.*?)```", page, re.S):
        (tmp_path / name).write_text(source)
    for line in "".join(re.findall(r"```sh\n(clang .*?)```", page, re.S)).splitlines():
        program, *arguments = shlex.split(line)
        if program == "clang":
            run_tool("clang-22", *arguments)
        else:
            irlink(*arguments, check=True)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert (names["y"][999], names["out"][0]) == (1999, 1240)
