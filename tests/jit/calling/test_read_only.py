"""A read-only buffer is refused just when the function may write it, however clang spells that."""

import pytest

import irlink
import irlink.jit
from helpers.tools import compile_to_ir

HELPERS = """
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#define APART __attribute__((noinline))
struct span { long size; char *data; };
APART char *at(char *p, int i) { return p + i; }
APART struct span span_of(char *p) { return (struct span){4, p}; }
APART void fill(struct span *s) { s->data[0] = '*'; }
APART void point(char **cursor, char *p) { *cursor = p; }
APART void skip(char **cursor) { ++*cursor; }
APART void deep0(char *p) { *p = '*'; }
""" + "".join(f"APART void deep{i + 1}(char *p) {{ deep{i}(p); }}\n" for i in range(20))

# Each writes `out`, and only reads `text`.
BODIES = {
    "chosen": "char *p = n ? out : (char *)&n; *p = '*'; return *text;",
    "reassigned": "char *p = text; n = *p; p = out; *p = '*'; return n;",
    "walked": "char *p; for (p = text; *p; p++) n++; for (p = out; n--;) *p = '*'; return 0;",
    "field_reassigned": "struct span s = {4, text}; n = *s.data; s.data = out; *s.data = '*'; "
    "return n;",
    "cursor_reassigned": "char *p = text; skip(&p); n = *p; p = out; *p = '*'; return n;",
    "returned": "*at(out, 0) = '*'; return *at(text, 1);",
    "returned_in_struct": "span_of(out).data[0] = '*'; return span_of(text).data[0];",
    "in_struct": "struct span s = {4, out}, t = {4, text}; fill(&s); return *t.data;",
    "out_parameter": "char *p, *q; point(&p, out); point(&q, text); *p = '*'; return *q;",
    "as_integer": "*(char *)(((uintptr_t)out + n) - n) = '*'; return *text;",
    "by_distance": "out[strchr(text, 'a') - text] = '*'; return 0;",
    "far_down": "deep20(out); return *text;",
    "by_library": 'snprintf(out, 4, "*%.1s", text); return 0;',
    "found_by_library": "*(char *)memchr(out, 'a', 3 + n) = '*'; return strlen(text);",
    "atomically": "__atomic_exchange_n(out, '*', __ATOMIC_SEQ_CST); return *text;",
}


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("read-only")
    functions = (
        f"int {name}(char *text, char *out, int n) {{ {b} }}" for name, b in BODIES.items()
    )
    source = folder / "buffers.c"
    source.write_text(HELPERS + "\n".join(functions))
    with irlink.jit.load([compile_to_ir(source, folder, request.param)]) as loaded:
        yield loaded


@pytest.mark.parametrize("name", BODIES)
def test_only_the_buffer_that_is_written_must_be_writable(name, program):
    out = bytearray(b"abc\0")
    program[name](b"abc\0", out, 1)
    assert out[0] == ord("*")
    with pytest.raises(irlink.Error, match=r"argument 2 .* is read-only"):
        program[name](b"abc\0", bytes(bytearray(b"abc\0")), 1)


UNSEEN = """#include <stdio.h>
static void star(char *p) { *p = '*'; }
void (*volatile hook)(char *) = star;
void indirect(char *p) { hook(p); }
int variadic(int n, ...) {
  __builtin_va_list all; __builtin_va_start(all, n); return vsscanf("*", "%c", all);
}
int measure(char *p) { return snprintf(0, 0, "%s!", p); }
"""


def test_code_that_cannot_be_followed_changes_no_read_only_buffer(write, tmp_path):
    program = irlink.jit.load(compile_to_ir(write("unseen.c", UNSEEN), tmp_path))
    text = bytes(bytearray(b"abc"))
    assert program["measure"](text) == 4
    for call in (program["indirect"], lambda given: program["variadic"](0, given)):
        with pytest.raises(irlink.Error, match="read-only, but the call wrote to it"):
            call(text)
        assert list(text) == [97, 98, 99]
        with pytest.raises(irlink.Error, match="pass a writable copy"):
            call(memoryview(bytearray(b"abc")).toreadonly())


def test_a_read_only_buffer_stands_only_for_a_constant():
    source = "@x = external {} i8\ndefine i8 @get() {{ %x = load i8, ptr @x\n ret i8 %x }}"
    assert irlink.jit.load(source.format("constant").encode(), symbols={"x": b"a"})["get"]() == 97
    with pytest.raises(irlink.Error, match="not declared constant"):
        irlink.jit.load(source.format("global").encode(), symbols={"x": b"a"})
