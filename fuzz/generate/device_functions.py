"""Device functions of any signature.

Each folds all that it is given into one number, and makes its result or its output of that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from hashlib import md5
from typing import NamedTuple

from hypothesis import strategies as st

FACTOR = 1000003


class Number(NamedTuple):
    declared: str
    ir: str
    size: int
    extension: str = ""

    @property
    def bits(self) -> str:
        """The integer type that holds one in memory."""
        return f"i{8 * self.size}"


BOOL = Number("bool", "i1", 1, "zeroext")
NUMBERS = (
    Number("int32_t", "i32", 4),
    BOOL,
    Number("int8_t", "i8", 1, "signext"),
    Number("unsigned char", "i8", 1, "zeroext"),
    Number("int16_t", "i16", 2, "signext"),
    Number("u64", "i64", 8),
    Number("float", "float", 4),
    Number("double", "double", 8),
)


class Parameter(NamedTuple):
    number: Number
    form: str = "number"  # or how a vector is passed: "apart", "pair" or "vector"
    is_output: bool = False

    @property
    def declared(self) -> str:
        const, element = "" if self.is_output else "const ", self.number.declared
        if self.form == "vector":
            return f"{const}std::vector<{element}> &"
        return element if self.form == "number" else f"{const}{element}[]"


class DeviceFunction(NamedTuple):
    name: str
    parameters: Sequence[Parameter]
    result: Number | None

    @property
    def ids(self) -> tuple[int, int]:
        fnv = 0x811C9DC5
        for byte in self.name.encode():
            fnv = (fnv ^ byte) * 0x01000193 % 2**32
        return fnv, int.from_bytes(md5(self.name.encode()).digest()[:4], "little")


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def value(self, instruction: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"

    def cast(self, value: str, old: str, new: str) -> str:
        if old == new:
            return value
        if old[0] != "i" or new[0] != "i":
            return self.value(f"bitcast {old} {value} to {new}")
        return self.value(
            f"{'zext' if int(old[1:]) < int(new[1:]) else 'trunc'} {old} {value} to {new}"
        )

    def fold(self, digest: str, word: str) -> str:
        return self.value(f"add i64 {self.value(f'mul i64 {digest}, {FACTOR}')}, {word}")

    def span(self, parameter: Parameter, name: str) -> tuple[str, str, str]:
        """The formal parameters of a vector, its address and its count."""
        if parameter.form == "apart":
            return f"ptr {name}, i64 {name}.count", name, f"{name}.count"
        if parameter.form == "pair":
            data, count = (self.value(f"extractvalue {{ ptr, i64 }} {name}, {i}") for i in (0, 1))
            return f"{{ ptr, i64 }} {name}", data, count
        begin = self.value(f"load i64, ptr {name}")
        end = self.value(f"load i64, ptr {self.value(f'getelementptr i64, ptr {name}, i64 1')}")
        count = self.value(
            f"udiv i64 {self.value(f'sub i64 {end}, {begin}')}, {parameter.number.size}"
        )
        return f"ptr dereferenceable(24) {name}", self.value(f"load ptr, ptr {name}"), count


# Both go over bytes. `@fill` also adds what was there, which must be zero.
_HELPERS = f"""
define internal i64 @fold(i64 %start, ptr %data, i64 %size) {{
entry:
  br label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %digest = phi i64 [ %start, %entry ], [ %folded, %body ]
  %more = icmp ult i64 %i, %size
  br i1 %more, label %body, label %done
body:
  %place = getelementptr i8, ptr %data, i64 %i
  %byte = load i8, ptr %place
  %word = zext i8 %byte to i64
  %scaled = mul i64 %digest, {FACTOR}
  %folded = add i64 %scaled, %word
  %next = add i64 %i, 1
  br label %test
done:
  ret i64 %digest
}}
define internal void @fill(i64 %digest, ptr %data, i64 %size, i8 %mask) {{
entry:
  br label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %i, %size
  br i1 %more, label %body, label %done
body:
  %place = getelementptr i8, ptr %data, i64 %i
  %old = load i8, ptr %place
  %shift = urem i64 %i, 57
  %word = lshr i64 %digest, %shift
  %byte = trunc i64 %word to i8
  %masked = and i8 %byte, %mask
  %new = add i8 %old, %masked
  store i8 %new, ptr %place
  %next = add i64 %i, 1
  br label %test
done:
  ret void
}}
"""


def _definition(function: DeviceFunction) -> Iterator[str]:
    code, digest, formals, output = _Writer(), "1", [], ""
    for index, parameter in enumerate(function.parameters):
        name, number = f"%p{index}", parameter.number
        if parameter.form == "number":
            formals.append(f"{number.ir} {number.extension} {name}")
            bits = code.cast(name, number.ir, number.bits)
            digest = code.fold(digest, code.cast(bits, number.bits, "i64"))
            continue
        formal, data, count = code.span(parameter, name)
        formals.append(formal)
        memory = f"ptr {data}, i64 {code.value(f'mul i64 {count}, {number.size}')}"
        digest = code.fold(digest, count)
        if parameter.is_output:
            output = f"{memory}, i8 {1 if number == BOOL else -1}"
        else:
            digest = code.value(f"call i64 @fold(i64 {digest}, {memory})")
    if output:
        code.lines.append(f"call void @fill(i64 {digest}, {output})")
    head, ending = "void", "ret void"
    if result := function.result:
        value = code.cast(code.cast(digest, "i64", result.bits), result.bits, result.ir)
        head, ending = f"{result.extension} {result.ir}", f"ret {result.ir} {value}"
    declared = ", ".join(parameter.declared for parameter in function.parameters)
    text = f"{result.declared if result else 'void'}({declared})"
    yield f'@__irlink_device_declare_{function.name} = constant [{len(text)} x i8] c"{text}"'
    yield f"define {head} @{function.name}({', '.join(formals)}) {{"
    yield from (f"  {line}" for line in (*code.lines, ending))
    yield "}"


def provider(functions: Sequence[DeviceFunction]) -> str:
    return "\n".join(line for function in functions for line in _definition(function)) + _HELPERS


@st.composite
def _parameters(draw: st.DrawFn, is_output: bool = False) -> Parameter:
    number = draw(st.sampled_from(NUMBERS))
    forms = ["apart", "pair"] if is_output else ["number", "apart", "number", "pair"]
    if number != BOOL:
        forms.append("vector")
    return Parameter(number, draw(st.sampled_from(forms)), is_output)


@st.composite
def device_functions(draw: st.DrawFn) -> list[DeviceFunction]:
    functions = []
    for index in range(draw(st.integers(1, 3))):
        parameters, result = draw(st.lists(_parameters(), max_size=9)), None
        if draw(st.booleans()):
            parameters.insert(draw(st.integers(0, len(parameters))), draw(_parameters(True)))
        else:
            result = draw(st.sampled_from((*NUMBERS, None)))
        functions.append(DeviceFunction(f"serve{index}", parameters, result))
    return functions
