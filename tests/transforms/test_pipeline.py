import pytest

import irlink
from helpers.tools import CASES, run_tool
from helpers.tools import irlink as command
from irlink.transforms.pipeline import parse_pipeline


def test_options_are_spelled_as_in_llvm():
    first, second = parse_pipeline(" device-call<insert-trap;device=a*;device=b> , default<O3>")
    assert (first.insert_trap, first.device, second.level) == (True, ("a*", "b"), 3)


@pytest.mark.parametrize(
    ("pipeline", "words"),
    [
        ("device-cal", "did you mean 'device-call'"),
        ("device-call<trap>", "no option 'trap'"),
        ("default", "needs a level"),
        ("default<O2", "cannot read the pipeline"),
        ("no_such_module:Pass", "cannot load the pass"),
        ("os:getcwd", "not a subclass"),
    ],
)
def test_a_bad_pipeline_says_what_is_wrong(pipeline, words):
    with pytest.raises(irlink.Error, match=words):
        irlink.optimize(irlink.parse(""), pipeline)


def test_list_shows_every_pass_with_its_help():
    listing = command("opt", "--list", check=True).stdout
    names = [line.partition("<")[0] for line in listing.splitlines() if line[0] != " "]
    assert names == [
        "default",
        "device-call",
        "inline-enzyme-regions",
        "outline-enzyme-regions",
        "resolve-device-ptr",
        "specialize",
        "trap-unreachable",
    ]


def test_diff_shows_only_what_a_pass_changed():
    source = CASES / "device/input.ll"
    diff = command("opt", source, "-p", "resolve-device-ptr", "--diff", check=True).stdout
    changed = [line for line in diff.splitlines()[2:] if line[0] in "+-" and line[1:]]
    assert len(changed) == 4 and all("device_ptr" in line for line in changed)


def test_a_pass_with_nothing_to_do_keeps_every_byte():
    source = CASES / "qir/qdk-decode.ll"
    done = command("opt", source, "-p", "device-call,resolve-device-ptr", check=True, text=False)
    assert done.stdout == source.read_bytes()


def test_a_module_with_no_layout_is_optimised_with_the_one_it_will_run_under():
    text = """
        @pair = global { i32, i64 } { i32 1, i64 7 }
        define i32 @main() {
          %field = getelementptr { i32, i64 }, ptr @pair, i32 0, i32 1
          %value = load i32, ptr %field
          ret i32 %value
        }"""
    optimised = irlink.optimize(irlink.parse(text), "default<O2>")
    assert run_tool("lli-22", input=str(optimised), check=False).returncode == 7


def test_a_users_file_runs_once_and_again_when_it_changes(write, capsys):
    source = (
        "from irlink.transforms import Pass\n"
        "print({!r})\n"
        "class Nothing(Pass):\n"
        "    name = 'nothing'\n"
        "    def apply(self, module): pass\n"
    )
    for word in ("one", "two"):
        path = write("mine.py", source.format(word))
        irlink.link([b""], pipeline=f"{path}:Nothing")
        assert capsys.readouterr().out == f"{word}\n"
