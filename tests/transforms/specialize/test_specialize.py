"""What the pass clones, and what it puts in each clone. Proofs are in test_specialize_proofs.py."""

import pytest

import irlink
from helpers.tools import CASES, compile_to_ir, execute, run_tool
from helpers.tools import irlink as command

SCALE = """
define {linkage} i64 @scale(i64 %x, i64 %n) {attributes} {{
  %r = mul i64 %x, %n
  ret i64 %r
}}
define i64 @user(i64 %x) {{
  %r = call i64 @scale(i64 %x, i64 3)
  ret i64 %r
}}
"""
NVPTX = 'target triple = "nvptx64-nvidia-cuda"\n'


def specialize(text, pipeline="specialize"):
    module = irlink.optimize(irlink.parse(text), pipeline)
    assert not run_tool("opt-22", "-disable-output", input=str(module)).stderr
    return module


def clones(module):
    return [f for f in module.definitions if f.attributes.value('"scoped"') == "1"]


def callees(module, name):
    return [module.function(each.call.callee_name) for each in module.function(name).calls()]


def status(module):
    return run_tool("lli-22", input=str(module), check=False).returncode


def ptx_of(module, function):
    """The body of a function, in which PTX spells `.` as `_$_`."""
    ptx = run_tool("llc-22", input=str(module)).stdout
    return ptx.rpartition(function.name.replace(".", "_$_") + "(")[2].partition("End function")[0]


def test_a_clone_is_local_and_marked_and_the_exported_original_keeps_its_text():
    text = SCALE.format(linkage="", attributes="")
    module = specialize(text)
    (clone,) = clones(module)
    assert callees(module, "user") == [clone]
    assert clone.linkage == "internal"
    assert "mul i64 %x, 3" in clone.text
    assert module.function("scale").text == irlink.parse(text).function("scale").text


def test_a_local_original_goes_when_its_last_call_does():
    assert not specialize(SCALE.format(linkage="internal", attributes="")).function("scale")


@pytest.mark.parametrize(
    ("linkage", "attributes"),
    [
        *((each, "") for each in ("weak", "linkonce", "weak_odr", "linkonce_odr")),
        ("available_externally", ""),
        ("", '"cudaq-fnid"="7"'),
        ("", "prefix i32 1"),
    ],
)
def test_a_function_that_may_be_replaced_or_cannot_be_copied_is_left_alone(linkage, attributes):
    text = SCALE.format(linkage=linkage, attributes=attributes)
    assert str(specialize(text)) == text


def test_odr_takes_templates_but_never_a_stub():
    assert clones(
        specialize(SCALE.format(linkage="linkonce_odr", attributes=""), "specialize<odr>")
    )
    stub = SCALE.format(linkage="weak_odr", attributes='"irlink-stub"')
    assert not clones(specialize(stub, "specialize<odr>"))


@pytest.mark.parametrize(
    "body",
    [
        "indirectbr ptr blockaddress(@f, %next), [label %next]\nnext:",
        'call void asm sideeffect "nop; again: nop", ""()',
        "call void @once() noduplicate",
    ],
)
def test_a_body_that_must_exist_only_once_is_not_copied(body):
    assert not clones(
        specialize(f"""
        declare void @once()
        define void @f(i32 %n) {{ {body} ret void }}
        define void @g() {{ call void @f(i32 1) ret void }}""")
    )


@pytest.mark.parametrize(
    ("assembly", "may_repeat"),
    [
        (".Lloop.top: nop", False),
        ("1: foo: nop", False),
        ("my$$lab.1: nop", False),
        (r"nop\0A\09${:private}top : nop", False),
        (r"\22two words\22: nop", False),
        ("/* first */ top: nop", False),
        ("$(top: nop$|top: nop$)", False),
        ("top = .", False),
        (r".macro twice\0A.endm", False),
        (".equiv four, 4", False),
        ("1: 2: nop", True),
        (".Ltop${:uid}: nop", True),
        ("movq %fs:0, %rax", True),
        ("nop # note: nothing", True),
        (".set four, 4", True),
    ],
)
def test_assembly_is_copied_only_if_it_defines_no_name(assembly, may_repeat):
    module = specialize(f"""
        define i32 @f(i32 %n) {{ call void asm sideeffect "{assembly}", "~{{rax}}"() ret i32 %n }}
        define i32 @main() {{ %r = call i32 @f(i32 2) ret i32 %r }}""")
    assert len(clones(module)) == may_repeat
    assert status(module) == 2


def test_match_picks_the_callees():
    text = SCALE.format(linkage="", attributes="")
    assert clones(specialize(text, "specialize<match=x;match=sc*>"))
    assert str(specialize(text, "specialize<match=user>")) == text


def test_two_shapes_do_not_overwrite_each_other_and_equal_ones_share():
    module = specialize("""
        define i32 @area(i32 %w, i32 %h) { %r = mul i32 %w, %h  ret i32 %r }
        define i32 @main() {
          %two = add i32 1, 1
          %a = call i32 @area(i32 2, i32 3)
          %b = call i32 @area(i32 10, i32 10)
          %c = call i32 @area(i32 %two, i32 3)
          %ab = add i32 %a, %b
          %abc = add i32 %ab, %c
          ret i32 %abc
        }""")
    first, second, third = callees(module, "main")
    assert first is third is not second
    assert len(clones(module)) == 2
    assert status(module) == 112


def test_one_outputs_scope_does_not_leak_to_the_next():
    module = specialize(
        NVPTX
        + """
        @tile = internal addrspace(3) global [4 x float] undef
        define void @split(ptr %in, ptr %first, ptr %second) noinline {
          %x = load float, ptr %in, align 4
          store float %x, ptr %first, align 4
          store float %x, ptr %second, align 4
          ret void
        }
        define void @k(ptr addrspace(1) %global, ptr %any) {
          %in = addrspacecast ptr addrspace(1) %global to ptr
          call void @split(ptr %in, ptr addrspacecast (ptr addrspace(3) @tile to ptr), ptr %any)
          ret void
        }"""
    )
    (clone,) = clones(module)
    assert [p.type.address_space for p in clone.header.parameters] == [1, 3, 0]
    ptx = ptx_of(module, clone)
    assert [ptx.count(each) for each in ("ld.global.", "st.shared.", "st.b32")] == [1, 1, 1]


@pytest.mark.parametrize("pipeline", ["specialize", "specialize,default<O3>"])
def test_shared_memory_in_a_descriptor_is_read_with_ld_shared(pipeline):
    text = (CASES / "kernels" / "scope.ll").read_text().replace("alwaysinline", "noinline")
    module = specialize(text, pipeline)
    (clone,) = clones(module)
    assert "ld.shared" in ptx_of(module, clone)
    assert "ld.shared" not in ptx_of(module, module.function("generic"))
    assert "%s" not in clone.text.split(), "the stride is no longer read"


def test_shared_memory_is_seen_through_the_variables_of_unoptimised_c(write, tmp_path):
    source = """
        static __attribute__((address_space(3))) float tile[64];
        float sum(float *p, int n) { float s = 0; while (n--) s += p[n]; return s; }
        float k(void) { float *p = (float *)tile; return sum(p, 64); }"""
    path = compile_to_ir(write("k.c", source), tmp_path, "--target=nvptx64-nvidia-cuda")
    module = specialize(path.read_text())
    assert "ld.shared" in ptx_of(module, *clones(module))


def test_a_descriptor_passed_by_value_gives_its_constants_and_its_scope():
    module = specialize(
        NVPTX
        + """
        %memref = type { ptr, ptr, i64, [1 x i64], [1 x i64] }
        define float @at(%memref %m, i64 %i) noinline {
          %data = extractvalue %memref %m, 1
          %stride = extractvalue %memref %m, 4, 0
          %index = mul i64 %i, %stride
          %p = getelementptr float, ptr %data, i64 %index
          %x = load float, ptr %p
          ret float %x
        }
        define float @k(ptr addrspace(3) %shared, i64 %i) {
          %data = addrspacecast ptr addrspace(3) %shared to ptr
          %a = insertvalue %memref poison, ptr %data, 1
          %b = insertvalue %memref %a, i64 7, 4, 0
          %x = call float @at(%memref %b, i64 %i)
          ret float %x
        }"""
    )
    (clone,) = clones(module)
    assert "mul i64 %i, 7" in clone.text
    assert "ld.shared" in ptx_of(module, clone)


def test_a_pointer_that_a_loop_advances_keeps_its_scope():
    module = specialize(
        NVPTX
        + """
        define void @clear(ptr %p) { store i32 0, ptr %p  ret void }
        define void @k(ptr addrspace(3) %shared, i1 %more) {
        entry:
          %start = addrspacecast ptr addrspace(3) %shared to ptr
          br label %loop
        loop:
          %p = phi ptr [ %start, %entry ], [ %next, %loop ]
          call void @clear(ptr %p)
          %next = getelementptr i32, ptr %p, i64 1
          br i1 %more, label %loop, label %done
        done:
          ret void
        }"""
    )
    assert "st.shared" in ptx_of(module, *clones(module))


MOVES_A_POINTER = """target triple = "{triple}"
define i64 @high(ptr %p) {{ %a = ptrtoint ptr %p to i64  %h = lshr i64 %a, 32  ret i64 %h }}
define i64 @move(ptr addrspace({space}) %narrow, i1 %more) {{
entry:
  %start = addrspacecast ptr addrspace({space}) %narrow to ptr
  br label %loop
loop:
  %turn = phi ptr [ %start, %entry ], [ %p, %loop ]
  %p = getelementptr {flag} i8, ptr {source}, i64 4294967296
  %h = call i64 @high(ptr %p)
  br i1 %more, label %loop, label %done
done:
  ret i64 %h
}}"""


@pytest.mark.parametrize("source", ["%start", "%turn"])
@pytest.mark.parametrize(
    ("triple", "space", "flag", "is_scope"),
    [
        ("x86_64-pc-linux-gnu", 271, "", False),
        ("x86_64-pc-linux-gnu", 256, "inbounds", False),
        ("", 270, "", False),
        ("", 3, "", True),
        ("aarch64-linux-gnu", 3, "", True),
        ("amdgcn-amd-amdhsa", 3, "", False),
        ("amdgcn-amd-amdhsa", 3, "inbounds", True),
        ("amdgcn-amd-amdhsa", 1, "", True),
    ],
)
def test_a_scope_never_cuts_a_pointer_short(triple, space, flag, is_scope, source):
    module = specialize(
        MOVES_A_POINTER.format(triple=triple, space=space, flag=flag, source=source)
    )
    (callee,) = callees(module, "move")
    assert callee.header.parameters[0].type.address_space == space * is_scope


def test_a_pointer_keeps_the_bits_that_its_first_address_space_lacks():
    text = MOVES_A_POINTER.format(triple="x86_64-linux-gnu", space=271, flag="", source="%start")
    main = """define i32 @main() {
        %h = call i64 @move(ptr addrspace(271) inttoptr (i32 16 to ptr addrspace(271)), i1 false)
        %r = trunc i64 %h to i32  ret i32 %r }"""
    assert status(specialize(text + main)) == 1


def test_a_callable_pair_is_called_directly_and_its_facts_carry_on():
    text = (CASES / "callable" / "cudaq-callable.ll").read_text()
    module = specialize(
        text
        + """
        define i32 @main() {
          %closure = alloca { i64 }
          store { i64 } { i64 40 }, ptr %closure
          %half = insertvalue { ptr, ptr } undef, ptr @__nvqpp__callable.thunk.lambda.0, 0
          %pair = insertvalue { ptr, ptr } %half, ptr %closure, 1
          %wide = call i64 @apply({ ptr, ptr } %pair, i64 2)
          %r = trunc i64 %wide to i32
          ret i32 %r
        }"""
    )
    (applied,) = callees(module, "main")
    (thunk,) = callees(module, applied.name)
    assert thunk.name == "__nvqpp__callable.thunk.lambda.0.scoped"
    assert "ret i32 42" in irlink.optimize(module, "default<O2>").function("main").text


def test_typed_pointers_stay_typed():
    module = specialize(
        NVPTX
        + """
        %view = type { float*, i64, float (float)* }
        declare float @g(float)
        define float @f(%view* %v) {
          %data.at = getelementptr %view, %view* %v, i32 0, i32 0
          %g.at = getelementptr %view, %view* %v, i32 0, i32 2
          %data = load float*, float** %data.at
          %g = load float (float)*, float (float)** %g.at
          %x = load float, float* %data
          %y = call float %g(float %x)
          ret float %y
        }
        define float @k(float addrspace(3)* %shared) {
          %v = alloca %view
          %data = addrspacecast float addrspace(3)* %shared to float*
          %value = insertvalue %view { float* null, i64 4, float (float)* @g }, float* %data, 0
          store %view %value, %view* %v
          %y = call float @f(%view* %v)
          ret float %y
        }"""
    )
    assert callees(module, clones(module)[0].name) == [module.function("g")]
    assert "ld.shared" in run_tool("llc-14", input=str(module)).stdout


def test_values_and_blocks_need_no_names():
    module = specialize("""
        define private i32 @0(i32, i32) { add i32 %0, %1  br label %4  ret i32 %3 }
        define i32 @main() { add i32 20, 1  br label %2
          call i32 @0(i32 %1, i32 %1)  ret i32 %3 }""")
    assert "ret i32 42" in clones(module)[0].text
    assert "@0(" in str(module), "older LLVMs allow no gap in the numbers"
    assert status(module) == 42


def test_recursion_ends():
    module = specialize("""
        define i32 @sum(i32 %n, i32 %step) {
          %done = icmp eq i32 %n, 0
          br i1 %done, label %zero, label %more
        zero:
          ret i32 0
        more:
          %less = sub i32 %n, %step
          %rest = call i32 @sum(i32 %less, i32 %step)
          %r = add i32 %rest, %n
          ret i32 %r
        }
        define i32 @main() { %r = call i32 @sum(i32 20, i32 1)  ret i32 %r }""")
    assert len(clones(module)) == 1
    assert status(module) == 210


def test_growth_is_bounded_for_one_function_and_for_the_module():
    filler = "store volatile i64 %n, ptr @g\n" * 100
    levels = "".join(
        f"""define void @f{i}(i64 %n) {{ {filler}
          %even = mul i64 %n, 2
          %odd = add i64 %even, 1
          call void @f{i + 1}(i64 %even)
          call void @f{i + 1}(i64 %odd)
          ret void }}\n"""
        for i in range(30)
    )
    text = f"""@g = global i64 0 declare void @f30(i64) {levels}
        define void @top() {{ call void @f0(i64 1) ret void }}"""
    assert 50 < len(clones(specialize(text))) <= 10_000 // 105
    assert len(clones(specialize(text, "specialize<clones=2>"))) == 1 + 2 * 29


def test_a_musttail_call_keeps_its_types():
    module = specialize("""
        define i32 @f(ptr %p, i32 %n) { ret i32 %n }
        @s = addrspace(3) global i32 0
        define i32 @g(ptr %p, i32 %n) {
          %r = musttail call i32 @f(ptr addrspacecast (ptr addrspace(3) @s to ptr), i32 5)
          ret i32 %r
        }""")
    assert "ret i32 5" in clones(module)[0].text


MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
typedef void kernel(float *, float *, float *,
                    long, long, long, long, long, long, long, long, long);
kernel mm, st;
struct view { float *allocated, *data; long offset, size[1], stride[1]; };
static float A[256], B[256], C[256];
static float twice(float x) { return 2 * x; }
void map(struct view *v, float (*f)(float)) {
  for (long i = 0; i < v->size[0]; i++)
    v->data[v->offset + i * v->stride[0]] = f(v->data[v->offset + i * v->stride[0]]);
}
int main(void) {
  long n = 16;
  float *heap = calloc(n * n, sizeof(float));
  for (int i = 0; i < 256; i++) A[i] = i * 0.37f, B[i] = 1.0f / (i + 1);
  mm(A, B, C, n, n, n, n, 1, n, 1, n, 1);
  mm(C, B, C, 4, 4, 4, 4, 1, 4, 1, 4, 1);
  st(C, B, heap, n, n, 3, n, 1, 3, 1, n, 1);
  struct view every_third = {heap, heap, 2, {50}, {3}};
  map(&every_third, twice);
  for (int i = 0; i < 256; i++) printf("%a %a\n", C[i], heap[i]);
}
"""


@pytest.mark.parametrize("flags", [["-O0"], ["-O1", "-Xclang", "-disable-llvm-passes"], ["-O2"]])
def test_across_modules_results_are_the_same_bits_and_debug_info_stays_valid(
    flags, write, tmp_path
):
    sources = (write("main.c", MAIN), CASES / "kernels" / "generic.c")
    inputs = [compile_to_ir(each, tmp_path, "-g", "-ffp-contract=off", *flags) for each in sources]
    result = tmp_path / "specialised.ll"
    assert not command("link", *inputs, "-p", "specialize", "-o", result, check=True).stderr

    module = irlink.read(result)
    names = [each.name for each in callees(module, "main") if each in clones(module)]
    assert names[:3] == ["mm.scoped", "mm.scoped.1", "st.scoped"]
    assert str(module.function("mm.scoped").header).count("noalias") == 3
    assert all("!dbg" in dict(each.header.metadata) for each in clones(module))
    if "-O2" not in flags:
        mapped = module.function("map.scoped")
        assert module.function("twice") in callees(module, mapped.name)
        assert ", 50" in mapped.text

    run_tool("clang-22", "-w", *inputs, "-o", tmp_path / "generic")
    built = run_tool("clang-22", "-O3", "-Wno-override-module", result, "-o", tmp_path / "special")
    assert not built.stderr
    run_tool("llc-22", "-filetype=obj", result, "-o", tmp_path / "special.o")
    run_tool("llvm-dwarfdump-22", "--verify", tmp_path / "special.o")
    assert execute(tmp_path / "special").stdout == execute(tmp_path / "generic", check=True).stdout
