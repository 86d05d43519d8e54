import pytest

import irlink
from helpers.tools import CASES, run_tool
from helpers.tools import irlink as command
from irlink.transforms.pipeline import parse_pipeline
from irlink.transforms.trap_unreachable import TrapUnreachable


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
        ("irlink.transforms.default:Defalt", "did you mean 'Default'"),
        ("sroa,instcombin", "did you mean 'instcombine'"),
        ("function(sroa", "ends too soon"),
        ("sroa,", "ends too soon"),
        ("sroa)", r"cannot read the pipeline at '\)'"),
        ("sroa<fast>", "invalid SROA pass parameter 'fast'"),
        ("dce<fast>", "no pass 'dce<fast>'"),
        ("function(globaldce)", "'globaldce' is a module pass"),
        ("function(sroa,specialize)", "'specialize' runs on a whole module"),
        ("specialize(sroa)", "holds no passes"),
        ("module(" * 100, "nested more than"),
        ([TrapUnreachable], r"write TrapUnreachable\(\)"),
    ],
)
def test_a_bad_pipeline_says_what_is_wrong(pipeline, words):
    with pytest.raises(irlink.Error, match=words):
        irlink.optimize(irlink.parse(""), pipeline)


def test_list_shows_every_pass_with_its_help():
    ours, _, llvms = command("opt", "--list", check=True).stdout.partition("\n\nLLVM's")
    assert {"mem2reg", "constmerge", "indvars", "sroa<preserve-cfg;modify-cfg>"} <= {*llvms.split()}
    names = [line.partition("<")[0] for line in ours.splitlines() if line[0] != " "]
    assert names == [
        "default",
        "device-call",
        "device-dispatch",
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


def test_a_list_holds_names_and_objects_and_each_run_of_llvms_passes_is_one():
    trap = TrapUnreachable(code=9)
    passes = parse_pipeline(["sroa", "function(dce),default<O1>", trap, "module(gvn,specialize)"])
    names = ["sroa,function(dce),default<O1>", "trap-unreachable", "gvn", "specialize"]
    assert [step.name for step in passes] == names and passes[1] is trap


def test_options_for_device_calls_are_refused_where_no_pass_would_read_them():
    with pytest.raises(irlink.Error, match="no effect unless the pipeline has device-call"):
        irlink.optimize(b"", "trap-unreachable", insert_trap=True)
