"""A fault in a user's pass is reported as theirs."""

import pytest

import irlink
import irlink.jit
from helpers.tools import irlink as command
from helpers.tools import run_tool
from irlink.transforms import Pass

MAIN = b"define i32 @main() {\n  ret i32 0\n}\n"
SOURCE = """import json
from dataclasses import dataclass
from irlink.transforms import Pass

def helper():
    return json.loads("{{")

@dataclass(frozen=True)
class Mine(Pass):
    name = "mine"
    count: int = 0

    def __post_init__(self):
        assert self.count >= 0, "negative"

    def apply(self, module):
        {}
"""
BREAKS = 'module.function("main").instructions("ret")[0].insert_before("%a = add i32 %a, 1")'


@pytest.mark.parametrize(
    ("statement", "options", "lines", "words"),
    [
        ("module.nothing", "", [17], "the pass 'mine' failed: AttributeError"),
        ("helper()", "", [6, 17], "the pass 'mine' failed: JSONDecodeError"),
        ("self.count += 1", "", [17], "FrozenInstanceError"),
        ("open('/no/such/file')", "", [17], "FileNotFoundError"),
        ("module.function([])", "", [17], "AttributeError"),
        ("pass", "<count=-1>", [14], "cannot create the pass 'mine': AssertionError: negative"),
        ("if", "", [17], "cannot load the pass .*: SyntaxError"),
        ("pass\nimport no_such_package", "", [18], "cannot load the pass .*: ModuleNotFoundError"),
    ],
)
def test_an_exception_has_the_users_file_and_line(write, statement, options, lines, words):
    path = write("mine.py", SOURCE.format(statement))
    with pytest.raises(irlink.Error, match=words) as raised:
        irlink.optimize(MAIN, f"{path}:Mine{options}")
    (found,) = raised.value.diagnostics
    places = [found.location, *(note.location for note in found.notes)]
    assert [place[:2] for place in places] == [(str(path), line) for line in lines]
    assert raised.value.__cause__ is not None


def test_an_error_of_the_model_says_which_line_of_the_pass_caused_it(write):
    path = write("mine.py", SOURCE.format('module.add("declare void @main()")'))
    with pytest.raises(irlink.Error, match=r"mine.py:17:9: note: the pass 'mine' failed here"):
        irlink.optimize(MAIN, f"{path}:Mine")


@pytest.mark.parametrize("verb", ["opt", "link", "run"])
def test_invalid_ir_names_the_pass_and_nothing_is_written(write, tmp_path, verb):
    write("mine.py", SOURCE.format(BREAKS))
    output = [] if verb == "run" else ["-o", "out.ll"]
    done = command(verb, write("m.ll", MAIN), "-p", "mine:Mine,sroa", *output, cwd=tmp_path)
    assert done.returncode == 1 and not (tmp_path / "out.ll").exists()
    assert "m.ll after mine>:2" in done.stderr or "<linked> after mine>:" in done.stderr
    assert "the pass 'mine' made invalid IR: Only PHI nodes" in done.stderr


def test_without_verification_the_invalid_result_can_be_seen(write):
    path = write("mine.py", SOURCE.format(BREAKS))
    assert "add i32 %a" in str(irlink.optimize(MAIN, f"{path}:Mine", verify=False))


def test_a_returned_module_is_not_dropped_in_silence(write):
    path = write("mine.py", SOURCE.format("return str(module).replace('0', '1')"))
    with pytest.raises(irlink.Error, match="returns a new module"):
        irlink.optimize(MAIN, f"{path}:Mine")


class Returns(Pass):
    """Its `repr` says nothing of its state, so the JIT's cache must not go by that."""

    name = "returns"
    number = 1

    def apply(self, module):
        module.function("main").instructions("ret")[0].text = f"ret i32 {Returns.number}"


def test_the_result_of_a_pass_object_is_not_cached(monkeypatch):
    assert irlink.jit.load(MAIN, pipeline=[Returns(), "sroa"])["main"]() == 1
    monkeypatch.setattr(Returns, "number", 2)
    assert irlink.jit.load(MAIN, pipeline=[Returns(), "sroa"])["main"]() == 2


class Hooks(Pass):
    name = "hooks"

    def future_callees(self, symbols):
        return ["hook"]

    def apply(self, module):
        module.function("main").instructions("ret")[0].insert_before("call void @hook()")


def test_an_archive_gives_up_what_a_pass_will_call(write, tmp_path):
    member = write("hook.ll", "define linkonce_odr void @hook() { ret void }")
    run_tool("llvm-ar-22", "rcS", tmp_path / "hooks.a", member)
    linked = irlink.link([MAIN, tmp_path / "hooks.a"], pipeline=Hooks(), gc=True)
    assert linked.function("hook").is_definition
