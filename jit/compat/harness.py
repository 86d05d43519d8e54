"""Writes the program that `compat --entry` runs on both sides: calls with generated arguments.

It is IR, so the two sides share even the caller. After each call it prints a line with the
arguments, the result and a digest of the memory behind the pointers. The arguments are seeded and
tame, since they must not make a correct function loop for hours or leave its arrays: integers are
small, and each pointer gets a large buffer whose contents are, call by call, doubles, floats,
integers of two widths and text.
"""

from __future__ import annotations

import random
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from irlink.ir.syntax import lexer
from irlink.ir.syntax.abi_attributes import FLAGS, IN_MEMORY, NEEDING_OWN_SLOT
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.headers import FunctionHeader, words
from irlink.ir.syntax.types import (
    FLOAT_BITS,
    VOID,
    Array,
    FunctionType,
    Integer,
    Pointer,
    Struct,
    Type,
    Vector,
    opaque,
)
from irlink.jit.calling.thunks import fits, shown
from irlink.linker.inputs.input_module import InputModule
from irlink.support.demangle import describe
from irlink.support.diagnostics import Error, error, printable

T = TypeVar("T")

# The system linker's `--wrap=main` starts the program here, even if it has a `main` of its own.
START = "__wrap_main"
MARK = "irlink call "
# The range of the numbers in each call. A crash ends the run, so the risky ones come last.
_RANGES = (*[(1, 20)] * 20, (1, 1), *[(-20, 20)] * 6, (-20, -1), (-1, -1), (0, 20), (0, 1), (0, 0))
CALLS = len(_RANGES)
_BUFFER_WORDS = 2**15
_PATTERN_WORDS = 251
_LARGEST_AGGREGATE = 256
# Asked for on both sides, so that pointers which are stored or returned compare equal.
_BUFFERS_ADDRESS = 0x20_0000_0000

_SUPPORT = f"""
declare i32 @printf(ptr, ...)
declare i32 @fflush(ptr)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)

define private void @irlink.fill(ptr %memory, i64 %words, ptr %pattern) {{
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %j = urem i64 %i, {_PATTERN_WORDS}
  %from = getelementptr i64, ptr %pattern, i64 %j
  %word = load i64, ptr %from
  %to = getelementptr i64, ptr %memory, i64 %i
  store i64 %word, ptr %to
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %words
  br i1 %more, label %loop, label %done
done:
  ret void
}}

define private i64 @irlink.digest(ptr %memory, i64 %words) {{
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %sum = phi i64 [0, %entry], [%folded, %loop]
  %from = getelementptr i64, ptr %memory, i64 %i
  %word = load i64, ptr %from
  %mixed = xor i64 %sum, %word
  %spread = mul i64 %mixed, 6364136223846793005
  %high = lshr i64 %spread, 29
  %folded = xor i64 %spread, %high
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %words
  br i1 %more, label %loop, label %done
done:
  ret i64 %folded
}}
"""


def _patterns(generator: random.Random) -> Iterator[bytes]:
    size = _PATTERN_WORDS * 8
    for code in "dfiq":
        count = size // struct.calcsize(code)
        numbers = [generator.randrange(16) for _ in range(count)]
        values = [(number - 6) / 4 for number in numbers] if code in "df" else numbers
        yield struct.pack(f"={count}{code}", *values)
    yield bytes(generator.choices(b"abcdefghij KLMNOP0123456789\0", k=size))


def _parts(type_: Type) -> list[Type] | None:
    if isinstance(type_, (Array, Vector)) and type_.count <= _LARGEST_AGGREGATE:
        return None if getattr(type_, "scalable", False) else [type_.element] * type_.count
    return list(type_.fields) if isinstance(type_, Struct) else None


class _Harness:
    def __init__(self, header: FunctionHeader, unit: InputModule, given: Sequence[str]) -> None:
        self._header, self._unit, self._given = header, unit, list(given)
        self._random = random.Random(0)
        self._globals: list[str] = []
        self._body: list[str] = []
        self._buffers = 0
        self._range = _RANGES[0]

    def _unsupported(self, what: str) -> Error:
        message = f"cannot generate calls of {describe(self._header.name)}: {what}"
        place = self._unit.locate(self._header.name)
        return Error(error(message, place, "write a main that calls it"))

    def _spelled_out(self, type_: Type) -> Type:
        """The harness is another module, which knows none of the entry's type names."""
        if isinstance(type_, Pointer):
            return opaque(type_)
        return self._unit.module.resolve(type_).map(self._spelled_out)

    def _passing(self, attributes: Attributes) -> str:
        if special := attributes.only(NEEDING_OWN_SLOT):
            raise self._unsupported(f"it has a parameter that is '{special}'")
        typed = (
            f"{key}({self._spelled_out(parse_type(spelled))})"
            for key in IN_MEMORY
            if (spelled := attributes.value(key))
        )
        return words(attributes.only((*FLAGS, "align")), *typed)

    def _emit(self, instruction: str) -> str:
        name = f"%v{len(self._body)}"
        self._body.append(f"{name} = {instruction}")
        return name

    def _constant(self, data: bytes) -> str:
        name = f"@irlink.data.{len(self._globals)}"
        text = lexer.quote(lexer.decode(data))
        self._globals.append(f"{name} = private constant [{len(data)} x i8] c{text}, align 8")
        return name

    def _number(self, read: Callable[[str], T], generated: T) -> T:
        """The user's own numbers are used first."""
        try:
            return read(self._given.pop(0)) if self._given else generated
        except ValueError:
            raise self._unsupported("an argument after '--' is not a number of its type") from None

    def _argument(self, type_: Type) -> tuple[str, str]:
        """A value, and how to show it."""
        if isinstance(type_, Integer):
            is_given = bool(self._given)
            number = self._number(lambda text: int(text, 0), self._random.randint(*self._range))
            if is_given and not fits(type_, number):
                which = f"an argument of {describe(self._header.name)}"
                raise Error(f"{which} is {shown(number)}, which does not fit in {type_}")
            if type_.bits < 8:
                number %= 2**type_.bits
            return str(number), str(number)
        if str(type_) in FLOAT_BITS:
            real = self._number(float, round(self._random.uniform(*self._range) * 16) / 16)
            bits = f"0x{struct.pack('>d', real).hex()}"
            if str(type_) == "double":
                return bits, repr(real)
            opcode = "fptrunc" if FLOAT_BITS[str(type_)] < 64 else "fpext"
            return self._emit(f"{opcode} double {bits} to {type_}"), repr(real)
        if type_ == Pointer():
            self._buffers += 1
            offset = (self._buffers - 1) * _BUFFER_WORDS
            address = self._emit(f"getelementptr i64, ptr %memory, i64 {offset}")
            return address, f"buffer{self._buffers}"
        if (parts := _parts(type_)) is None:
            raise self._unsupported(f"it takes a '{type_}'")
        whole, texts = "zeroinitializer", []
        for index, part in enumerate(parts):
            value, text = self._argument(part)
            form = "insertelement {}, i32 {}" if isinstance(type_, Vector) else "insertvalue {}, {}"
            whole = self._emit(form.format(f"{type_} {whole}, {part} {value}", index))
            texts.append(text)
        return whole, f"{{{', '.join(texts)}}}"

    def _printed(self, type_: Type, value: str) -> Iterator[tuple[str, str]]:
        """A result as pieces of a format for printf, each with its argument."""
        if isinstance(type_, Integer):
            wide = Integer(-(-type_.bits // 64) * 64)
            if wide != type_:
                value = self._emit(
                    f"{'sext' if type_.bits > 1 else 'zext'} {type_} {value} to {wide}"
                )
            if wide.bits == 64:
                yield "%lld", f"i64 {value}"
            else:
                pieces = Vector(wide.bits // 64, Integer(64))
                yield from self._printed(pieces, self._emit(f"bitcast {wide} {value} to {pieces}"))
        elif (bits := FLOAT_BITS.get(str(type_), 0)) > 64:
            yield from self._printed(
                Integer(bits), self._emit(f"bitcast {type_} {value} to i{bits}")
            )
        elif bits:
            value = value if bits == 64 else self._emit(f"fpext {type_} {value} to double")
            yield "%.17g", f"double {value}"
        elif type_ == Pointer():
            # Any other address differs from run to run, so only whether it is null is shown.
            address = self._emit(f"ptrtoint ptr {value} to i64")
            offset = self._emit(f"sub i64 {address}, %base")
            is_inside = self._emit(f"icmp ult i64 {offset}, {self._buffers * _BUFFER_WORDS * 8}")
            is_set = self._emit(f"icmp ne i64 {address}, 0")
            outside = self._emit(f"zext i1 {is_set} to i64")
            yield (
                "%#llx",
                "i64 " + self._emit(f"select i1 {is_inside}, i64 {address}, i64 {outside}"),
            )
        elif type_ != VOID:
            if (parts := _parts(type_)) is None:
                raise self._unsupported(f"it returns a '{type_}'")
            form = (
                "extractelement {}, i32 {}" if isinstance(type_, Vector) else "extractvalue {}, {}"
            )
            for index, part in enumerate(parts):
                yield from self._printed(part, self._emit(form.format(f"{type_} {value}", index)))

    def _call(self, number: int, pattern: str) -> None:
        header = self._header
        self._range = _RANGES[number - 1]
        if self._buffers and self._range[0] < 0:  # beside a pointer, an integer may be a length
            self._range = _RANGES[0]
        self._buffers = 0
        arguments, texts = [], []
        for parameter in header.parameters:
            type_ = self._spelled_out(parameter.type)
            value, text = self._argument(type_)
            arguments.append(words(type_, self._passing(parameter.attributes), value))
            texts.append(text)
        memory = f"ptr %memory, i64 {self._buffers * _BUFFER_WORDS}"
        if self._buffers:
            self._body.append(f"call void @irlink.fill({memory}, ptr {pattern})")
        result = self._spelled_out(header.result)
        signature = self._spelled_out(header.value_type)
        # The optimiser must not see the callee, or it would work the answers out itself.
        callee = self._emit("load volatile ptr, ptr @irlink.entry")
        call = words("call", header.convention, self._passing(header.result_attributes), signature)
        call += f" {callee}({', '.join(arguments)})"
        if result == VOID:
            self._body.append(call)
        pieces = [] if result == VOID else list(self._printed(result, self._emit(call)))
        if self._buffers:
            digest = self._emit(f"call i64 @irlink.digest({memory})")
            pieces.append(("memory %016llx", f"i64 {digest}"))
        label = f"{printable(header.name)}({', '.join(texts)})".replace("%", "%%")
        line = f"{MARK}{number}: {label} -> {' '.join(piece for piece, _ in pieces)}\n\0"
        printed = [f"ptr {self._constant(line.encode())}", *(value for _, value in pieces)]
        self._emit(f"call i32 (ptr, ...) @printf({', '.join(printed)})")
        self._emit("call i32 @fflush(ptr null)")

    def text(self) -> str:
        patterns = [self._constant(pattern) for pattern in _patterns(self._random)]
        for index in range(1 if self._given else CALLS):
            self._call(index + 1, patterns[index % len(patterns)])
        if self._given:
            raise self._unsupported("it takes fewer numbers than follow '--'")
        header, reference = self._header, lexer.spell("@", self._header.name)
        parameters = [
            words(self._spelled_out(p.type), self._passing(p.attributes)) for p in header.parameters
        ]
        result = words(self._passing(header.result_attributes), self._spelled_out(header.result))
        declaration = words("declare", header.convention, result, reference)
        size = (self._buffers + 1) * _BUFFER_WORDS * 8  # the last one is zeros, to end any string
        place = f"ptr inttoptr (i64 {_BUFFERS_ADDRESS} to ptr), i64 {size}"
        return "\n".join(
            (
                _SUPPORT,
                f"{declaration}({', '.join([*parameters, *['...'] * header.variadic])})",
                f"@irlink.entry = private global ptr {reference}",
                *self._globals,
                f"define i32 @{START}() {{",
                f"%memory = call ptr @mmap({place}, i32 3, i32 34, i32 -1, i64 0)",
                "%base = ptrtoint ptr %memory to i64",
                *self._body,
                "ret i32 0\n}\n",
            )
        )


def _forwarder(header: FunctionHeader) -> str:
    reference = lexer.spell("@", header.name)
    parameters = ", ".join(("i32 %argc", "ptr %argv", "ptr %envp")[: len(header.parameters)])
    return f"""declare i32 {reference}({parameters})
        define i32 @{START}({parameters}) {{
            %status = call i32 {reference}({parameters})
            ret i32 %status
        }}"""


def harness(header: FunctionHeader, unit: InputModule, given: Sequence[str]) -> str:
    """A module whose `START` calls the function many times, or once with what is `given`."""
    like_main = [FunctionType(Integer(32), (Integer(32), *[Pointer()] * n)) for n in (1, 2)]
    if given and opaque(header.value_type) in like_main:
        return _forwarder(header)
    return _Harness(header, unit, given).text()
