import itertools

import pytest

import irlink
import irlink.jit
from helpers.equivalence import printed
from helpers.tools import CASES, compile_to_ir, run_tool
from helpers.tools import irlink as command
from irlink.llvm import judge

DEVICE = CASES / "device"
CALLER = """\
declare i32 @decode_syndrome(i32) "device-call"
define i32 @main() {
  %r = call i32 @decode_syndrome(i32 1)
  ret i32 %r
}
"""


def lowered(text, pipeline):
    module = irlink.optimize(irlink.parse(text), pipeline, verify_output=True)
    assert str(irlink.optimize(module, pipeline)) == str(module), "a second run changed it"
    return module


def ids(module):
    found = {f.name: f.attributes.value('"cudaq-fnid"') for f in module.functions}
    return {name: int(identity) for name, identity in found.items() if identity}


def exit_status(module):
    trap = "declare void @exit(i32)\ndefine void @__quantum__qis__trap(i64 %code) {\n"
    trap += "  call void @exit(i32 99)\n  ret void\n}\n"
    whole = irlink.link([module, irlink.parse(trap)])
    return run_tool("lli-22", input=str(whole), check=False).returncode


@pytest.mark.parametrize(("name", "insert_trap"), [("fnid", False), ("trap", True)])
def test_ids_stubs_and_calls_are_cuda_qs(name, insert_trap):
    def facts(module):
        functions = [module.function(name) for name in ("consume", "has_body", "use_devptr")]
        calls = [[(c.call.callee, c.call.function_type) for c in f.calls()] for f in functions]
        return ids(module), [(f.linkage, f.is_definition) for f in functions], calls

    ours = irlink.link([DEVICE / "input.ll"], insert_trap=insert_trap, verify_output=True)
    assert facts(ours) == facts(irlink.read(DEVICE / f"cudaq-output-{name}.ll"))
    assert not ours.function("never_called").is_definition


def test_other_attributes_and_an_existing_id_stay():
    text = CALLER.replace('"device-call"', "#0") + "declare void @other() #0\n"
    module = lowered(text + 'attributes #0 = { cold "device-call" }\n', "device-call")
    assert ids(module) == {"decode_syndrome": 472969195}
    assert module.function("decode_syndrome").attributes.has("cold")
    text = CALLER.replace('"device-call"', '"cudaq-fnid"="7"')
    assert str(lowered(text, "device-call")) == text


def test_two_functions_with_one_id_are_an_error():
    done = command("link", DEVICE / "collision.ll")
    assert done.returncode == 1
    assert all(part in done.stderr for part in ("809166287", "collision.ll:2:", "collision.ll:3:"))


def test_globs_mark_functions_but_never_intrinsics():
    text = CALLER.replace(' "device-call"', "").replace(
        "  ret", "  call void @llvm.donothing()\n  ret"
    )
    module = irlink.parse(text + "declare void @llvm.donothing()\n")
    assert ids(irlink.link([module], device=["*"])) == {"decode_syndrome": 472969195}
    with pytest.warns(Warning, match="matches no function"):
        assert ids(irlink.link([module], device=["other_*"])) == {}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_header_marks_functions_and_resolves_pointers(write, tmp_path, level):
    source = write(
        "user.c",
        "#include <irlink_device.h>\nIRLINK_DEVICE_CALL double consume(double *);\n"
        "double f(irlink_device_ptr *p) { return consume(__irlink_resolve_device_ptr(p)); }\n",
    )
    include = command("--include-dir", check=True).stdout.strip()
    module = irlink.link(
        [compile_to_ir(source, tmp_path, level, "-I", include)], verify_output=True
    )
    assert ids(module) == {"consume": 1921839088}
    assert [c.call.callee_name for c in module.function("f").calls()] == [
        "__nvqpp__device_extract_device_ptr",
        "consume",
    ]


@pytest.mark.parametrize("result", ["void", "i1", "%Q*", "{ i8*, double }", "<4 x float>"])
def test_a_stub_of_any_result_type_keeps_the_pointer_dialect(result):
    text = f'%Q = type opaque\ndeclare {result} @d(%Q*, ...) "device-call"\n'
    text += f"define void @f() {{\n  call {result} (%Q*, ...) @d(%Q* null)\n  ret void\n}}\n"
    module = lowered(text, "device-call<insert-trap>")
    run_tool("llvm-as-14", "-o", "/dev/null", input=str(module))
    stub = module.function("d")
    assert stub.linkage == "weak_odr" and stub.attributes.has("noinline") and not ids(module)


@pytest.mark.parametrize("engine", ["text", "llvm"])
@pytest.mark.parametrize("linkage", ["", "weak", "linkonce", "linkonce_odr"])
@pytest.mark.parametrize("pipeline", ["", "default<O2>"])
def test_a_real_definition_beats_a_stub_in_either_order(engine, linkage, pipeline):
    stubbed = irlink.link([irlink.parse(CALLER)], insert_trap=True, pipeline=pipeline)
    real = irlink.parse(f"define {linkage} i32 @decode_syndrome(i32 %x) {{ ret i32 42 }}")
    assert exit_status(stubbed) == 99
    for order in itertools.permutations([stubbed, real]):
        linked = irlink.link(order, engine=engine)
        assert exit_status(linked) == 42
        assert ids(linked) == {"decode_syndrome": 472969195}


def test_stubs_from_two_modules_link_together():
    texts = [CALLER, CALLER.replace("main", "second")]
    assert exit_status(irlink.link([lowered(t, "device-call<insert-trap>") for t in texts])) == 99


@pytest.mark.parametrize("mark_on_call", [False, True])
def test_lowering_before_the_link_or_after_it_gives_the_same(mark_on_call):
    caller = CALLER
    if mark_on_call:
        caller = caller.replace(' "device-call"', "").replace("(i32 1)", '(i32 1) "device-call"')
    texts = [caller, "define i32 @decode_syndrome(i32 %x) { ret i32 42 }"]
    before = irlink.link([lowered(text, "device-call") for text in texts])
    assert printed(str(before)) == printed(str(irlink.link(map(irlink.parse, texts))))


@pytest.mark.parametrize(
    ("given", "wanted", "casts"),
    [
        ("ptr", "ptr", []),
        ("ptr", "ptr addrspace(1)", ["addrspacecast"]),
        ("ptr", "i64", ["ptrtoint"]),
        ("{ i64, i64, i64 }*", "double*", ["bitcast", "bitcast"]),
    ],
)
def test_a_resolved_pointer_is_cast_as_its_type_needs(given, wanted, casts):
    name = "@__irlink_resolve_device_ptr.any"
    text = f"declare {wanted} {name}({given})\ndefine {wanted} @f({given}) {{\n"
    text += f"  %2 = call {wanted} {name}({given} %0)\n  ret {wanted} %2\n}}\n"
    module = lowered(text, "resolve-device-ptr")
    assert name not in str(module)
    assert [i.opcode for i in module.function("f").instructions() if not i.is_call] == [
        *casts,
        "ret",
    ]
    if "*" in given:
        run_tool("llvm-as-14", "-o", "/dev/null", input=str(module))


def test_an_invoked_resolution_is_cast_on_the_way_to_its_successor():
    module = lowered(
        """\
declare ptr addrspace(1) @__irlink_resolve_device_ptr(ptr)
declare i32 @personality(...)
define ptr addrspace(1) @f(ptr %h) personality ptr @personality {
  %p = invoke ptr addrspace(1) @__irlink_resolve_device_ptr(ptr %h) to label %ok unwind label %bad
ok:
  %q = phi ptr addrspace(1) [ %p, %0 ]
  ret ptr addrspace(1) %q
bad:
  landingpad i32 cleanup
  unreachable
}
""",
        "resolve-device-ptr",
    )
    judge.verify(module)
    assert len(module.function("f").instructions("addrspacecast")) == 1


USES_HOOKS = b"""\
declare ptr @__irlink_resolve_device_ptr(ptr)
declare void @missing() "device-call"
define i32 @main() {
  %address = call ptr @__irlink_resolve_device_ptr(ptr null)
  call void @missing()
  ret i32 0
}
"""
HOOKS = """\
@seen = internal global i32 0
declare void @exit(i32)
define fastcc ptr @__nvqpp__device_extract_device_ptr(ptr %p) {
  store i32 42, ptr @seen
  ret ptr %p
}
define fastcc void @__quantum__qis__trap(i64 %code) {
  %status = load i32, ptr @seen
  call void @exit(i32 %status)
  ret void
}
"""


@pytest.mark.parametrize(
    "flags", [{"archive": True}, {"only_needed": True}, {"gc": True, "internalize": True}]
)
def test_the_link_keeps_the_runtime_functions_that_lowering_will_call(write, flags):
    runtime, flags = write("runtime.ll", HOOKS), dict(flags)
    if flags.pop("archive", False):
        run_tool("ar", "rc", f"{runtime}.a", runtime)
        runtime = f"{runtime}.a"
    linked = str(irlink.link([USES_HOOKS, runtime], insert_trap=True, **flags))
    assert linked.count("call fastcc") == 2
    assert run_tool("lli-22", input=linked, check=False).returncode == 42


@pytest.mark.parametrize(
    "hook", ["void @__nvqpp__device_extract_device_ptr(ptr)", "void @__quantum__qis__trap(double)"]
)
def test_a_runtime_function_of_another_type_is_refused(hook):
    with pytest.raises(irlink.Error, match=r"must take one|can't be declared as"):
        irlink.link([USES_HOOKS, f"declare {hook}".encode()], insert_trap=True)


def test_a_request_loses_the_metadata_that_suits_only_its_own_type():
    text = """declare i64 @__irlink_resolve_device_ptr(ptr)
    define i64 @f(ptr %p) {
      %r = call i64 @__irlink_resolve_device_ptr(ptr %p), !range !{i64 1, i64 0}
      ret i64 %r
    }"""
    assert "!range" not in str(lowered(text, "resolve-device-ptr"))


def test_a_stub_makes_no_promise_that_its_trap_breaks():
    pure = CALLER.replace('"device-call"', 'memory(none) nounwind willreturn "device-call"')
    stubbed = lowered(pure.replace("ret i32 %r", "ret i32 0"), "device-call<insert-trap>")
    assert exit_status(irlink.optimize(stubbed, "default<O2>")) == 99


def test_a_call_marked_alwaysinline_does_not_copy_the_trap():
    stubbed = lowered(CALLER.replace("(i32 1)", "(i32 1) alwaysinline"), "device-call<insert-trap>")
    real = b"define i32 @decode_syndrome(i32) { ret i32 7 }"
    assert exit_status(irlink.link([irlink.optimize(stubbed, "default<O2>"), real])) == 7


def test_an_available_externally_copy_leaves_a_function_unresolved():
    copy = b"define available_externally i32 @decode_syndrome(i32 %x) { ret i32 %x }"
    assert exit_status(irlink.link([CALLER.encode(), copy], insert_trap=True)) == 99


@pytest.mark.parametrize("engine", ["text", "llvm"])
def test_the_function_behind_an_alias_inherits_the_mark(engine):
    library = b"@decode_syndrome = alias i32 (i32), ptr @real\ndefine i32 @real(i32) { ret i32 7 }"
    assert ids(irlink.link([CALLER.encode(), library], engine=engine)) == {"real": 472969195}


@pytest.mark.parametrize(
    ("glob", "wanted"),
    [("f", "_Z1fv"), ("*::g", "_ZN12_GLOBAL__N_11gEv"), ("*::h", "_ZZ1fvENK1S1hEv")],
)
def test_a_glob_leaves_out_only_the_functions_own_parameters(glob, wanted):
    names = ["_Z1fv", "_ZN12_GLOBAL__N_11gEv", "_ZZ1fvENK1S1hEv"]
    text = "".join(f"declare void @{name}()\n" for name in names)
    text += f"define void @main() {{ {' '.join(f'call void @{n}()' for n in names)} ret void }}"
    assert list(ids(irlink.link([text.encode()], device=[glob]))) == [wanted]


def test_inspect_lists_a_function_that_only_a_call_marks(write):
    text = 'declare void @d()\ndefine void @f() { call void @d() "device-call" ret void }'
    assert "d  (the link assigns one)" in command("inspect", write("a.ll", text)).stdout


def test_a_mark_may_be_spelled_with_an_escape():
    module = irlink.parse(CALLER.replace("device-call", "device\\2Dcall"))
    assert ids(irlink.link([module])) == {"decode_syndrome": 472969195}


def test_a_brace_in_a_comment_does_not_hide_a_groups_mark():
    caller = CALLER.replace('"device-call"', "#0") + 'attributes #0 = ; {\n{ "device-call" }\n'
    texts = [caller, "define i32 @decode_syndrome(i32 %x) { ret i32 42 }"]
    assert ids(irlink.link(map(irlink.parse, texts))) == {"decode_syndrome": 472969195}


CUDAQ_STUB = CALLER.replace(
    'declare i32 @decode_syndrome(i32) "device-call"',
    """declare void @__quantum__qis__trap(i64)
define weak_odr i32 @decode_syndrome(i32) {
  call void @__quantum__qis__trap(i64 2)
  %never = load i32, ptr null
  ret i32 %never
}""",
)
WEAK_DECODER = "define weak i32 @decode_syndrome(i32) { ret i32 42 }"


@pytest.mark.parametrize("form", ["text", "bitcode", "optimised"])
def test_a_weak_definition_beats_a_stub_of_cuda_qs(tmp_path, form):
    paths = [tmp_path / f"{name}.{'bc' if form == 'bitcode' else 'll'}" for name in "ab"]
    kernel = irlink.parse(CUDAQ_STUB)
    if form == "optimised":
        kernel = irlink.link([kernel], pipeline="default<O2>")
    kernel.write(paths[0])
    irlink.parse(WEAK_DECODER).write(paths[1])
    linked = irlink.link(paths)
    assert exit_status(linked) == 42 and ids(linked) == {"decode_syndrome": 472969195}


def test_a_weak_function_that_does_more_than_trap_is_no_stub():
    busy = CUDAQ_STUB.replace("%never = load i32, ptr null", "%never = add i32 %0, 1")
    assert exit_status(irlink.link([busy.encode(), WEAK_DECODER.encode()])) == 99


@pytest.mark.parametrize("level", [None, 2])
def test_a_python_function_beats_a_stub_of_cuda_qs(level):
    symbols = {"decode_syndrome": lambda x: x + 4}
    assert irlink.jit.load(CUDAQ_STUB.encode(), symbols=symbols, opt_level=level)["main"]() == 5
    with pytest.raises(irlink.TrapError, match="has only a stub"):
        irlink.jit.load(CUDAQ_STUB.encode(), opt_level=level)["main"]()


@pytest.mark.parametrize("engine", ["text", "llvm"])
@pytest.mark.parametrize("linkage", ["internal", ""])
def test_a_renamed_local_keeps_the_id_of_its_source_name(engine, linkage):
    local = 'define internal i32 @decode_syndrome(i32) "device-call" { ret i32 7 }'
    device = CALLER.replace('declare i32 @decode_syndrome(i32) "device-call"', local)
    other = f"define {linkage} i32 @decode_syndrome(i32) {{ ret i32 1 }}\n"
    other += "@keep = global ptr @decode_syndrome"
    for order in itertools.permutations([device.encode(), other.encode()]):
        assert list(ids(irlink.link(order, engine=engine)).values()) == [472969195]


@pytest.mark.parametrize(
    ("glob", "name"),
    [
        ("decode", "_Z6decodeILi3EEii"),
        ("decode<3>", "_Z6decodeILi3EEii"),
        ("qec::decode", "_ZN3qec6decodeISt4pairIiiEEEjT_"),
        ("label", "_Z5labelB2v2i"),
        ("qec::decode", "_ZN3qec6decode17h0123456789abcdefE"),
    ],
)
def test_a_glob_matches_the_name_that_the_source_declares(glob, name):
    text = f"declare void @{name}()\ndefine void @main() {{ call void @{name}() ret void }}"
    assert list(ids(irlink.link([text.encode()], device=[glob]))) == [name]


def test_a_glob_that_matches_nothing_warns_on_every_run(write):
    path = write("a.ll", "define i32 @main() { ret i32 0 }")
    for verb in ("link", "run", "run"):
        done = command(verb, path, "--device", "decod*", check=True)
        assert done.stderr.count("'decod*' matches no function") == 1


def test_two_functions_with_one_realtime_id_are_an_error():
    names = ["costarring", "liquid"]  # a known collision of FNV-1a
    text = "".join(f'declare void @{name}() "device-call"\n' for name in names)
    text += f"define void @f() {{ {' '.join(f'call void @{n}()' for n in names)} ret void }}"
    with pytest.raises(irlink.Error, match="'liquid' and 'costarring' have the same realtime id"):
        irlink.link([text.encode()])
