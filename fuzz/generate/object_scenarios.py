"""Programs whose meaning is a system linker's to decide: archives, assembly, ifuncs and commons.

Nothing here works out what a program prints. It only avoids what depends on the order in which a
linker searches archives: plain inputs come first, and one member at most offers a name to others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from hypothesis import strategies as st

from .object_units import LAYOUT, LAYOUT_OF_LLVM_17, Unit

T = TypeVar("T")

_IN_ASSEMBLY = ("att", "intel", "macro", "jump", "set", "numbered", "pushed")
_FUNCTION_FORMS = ("function", "alias", "ifunc", *_IN_ASSEMBLY)
_USES = ("call", "weak", "table", "assembly", "inline assembly", "shadow", "copy", "weak assembly")
_OPAQUE = "noinline optnone"
# The function, its type, and an operation that becomes a call of it.
_BACK_END_CALLS = (
    ("__udivti3", "i128", "udiv"),
    ("__modti3", "i128", "srem"),
    ("fmod", "double", "frem"),
    ("__multf3", "fp128", "fmul"),
)


class _Stage:
    def __init__(self, draw: st.DrawFn, units: list[Unit]) -> None:
        self.draw, self.units = draw, units
        self.runtime = Unit(len(units), archive=0, is_silent=True)
        self._count = 0

    def pick(self, choices: Sequence[T]) -> T:
        return self.draw(st.sampled_from(choices))

    def some_units(self, least: int = 1) -> list[Unit]:
        numbers = st.sets(st.sampled_from(range(len(self.units))), min_size=least)
        return [self.units[number] for number in sorted(self.draw(numbers))]

    def homes(self) -> list[Unit]:
        units = self.some_units()
        members = [unit for unit in units if unit.is_member]
        plain = [unit for unit in units if not unit.is_member]
        return [*plain, self.pick(members)] if members else plain

    def fresh(self) -> int:
        self._count += 1
        return self._count

    def spelling(self, name: str) -> str:
        return self.pick((f"@{name}", f"@{name}", f'@"\\01{name}"'))


def _returning(reference: str, value: int, linkage: str = "", more: str = "") -> str:
    return f"define {linkage} i32 {reference}() {more} {{\n  ret i32 {value}\n}}"


def _local_function(unit: Unit, value: int) -> str:
    """Units count these alike, so their names clash."""
    name = f"helper{sum(' @helper' in entity.partition('(')[0] for entity in unit.entities)}"
    unit.add(_returning(f"@{name}", value, "internal"))
    return name


def _define_in_assembly(unit: Unit, name: str, form: str, is_weak: bool, value: int) -> None:
    helper = _local_function(unit, value)
    if form == "jump":
        unit.used.append(f"@{helper}")
        code = [f"jmp {helper}"]
    elif form == "intel":
        code = [".intel_syntax noprefix", f"mov eax, {value}", "ret", ".att_syntax"]
    elif form == "macro":
        code = [f".macro give_{helper}", f"movl ${value}, %eax", ".endm", f"give_{helper}", "ret"]
    elif form == "set":
        code = [f".set .Lvalue_{helper}, {value}", f"movl $.Lvalue_{helper}, %eax", "ret"]
    elif form == "numbered":
        code = ["jmp 1f", "ud2", f"1: movl ${value}, %eax; ret # jmp {name}"]
    elif form == "pushed":
        data = [".pushsection .rodata", f"value_{helper}: .long {value}", ".popsection"]
        code = [*data, f"movl value_{helper}(%rip), %eax", "ret"]
    else:
        code = [f"jmp .L{helper}", f".L{helper}:", f"movl ${value}, %eax", "ret"]
    binding = ".weak" if is_weak else ".globl"
    unit.assemble(".text", f"{binding} {name}", f".type {name}, @function", f"{name}:", *code)


def _define_function(stage: _Stage, unit: Unit, name: str, reference: str, linkage: str) -> None:
    form, value = stage.pick(_FUNCTION_FORMS), stage.fresh()
    if form in _IN_ASSEMBLY:
        _define_in_assembly(unit, name, form, bool(linkage), value)
        unit.add(f"declare i32 {reference}()")
    elif form == "function":
        unit.add(_returning(reference, value, linkage))
    elif form == "alias":
        unit.add(f"{reference} = {linkage} alias i32 (), ptr @{_local_function(unit, value)}")
    else:
        helper = _local_function(unit, value)
        unit.add(f"define internal ptr @pick_{helper}() {{\n  ret ptr @{helper}\n}}")
        unit.add(f"{reference} = {linkage} ifunc i32 (), ptr @pick_{helper}")


def _if_defined(unit: Unit, address: str) -> str:
    exists = unit.value(f"icmp ne ptr {address}, null")
    return unit.value(f"select i1 {exists}, ptr {address}, ptr @{_local_function(unit, -1)}")


def _use_function(stage: _Stage, unit: Unit, name: str, reference: str, use: str) -> None:
    callee = reference
    if use == "weak":
        callee = _if_defined(unit, reference)
    elif use == "table":
        unit.add(f"@table_{name} = internal global ptr {reference}")
        callee = unit.value(f"load volatile ptr, ptr @table_{name}")
    elif use == "assembly":
        callee = f"@via{stage.fresh()}"
        unit.assemble(".text", f".globl {callee[1:]}", f"{callee[1:]}: jmp {name}@PLT")
        if not any(reference in entity for entity in unit.entities) and stage.pick((False, True)):
            unit.assemble(".text", f".globl {name}")
        unit.add(f"declare i32 {callee}()")
    elif use == "weak assembly":
        address = unit.value(f'call ptr asm ".weak {name}; movq {name}@GOTPCREL(%rip), $0", "=r"()')
        callee = _if_defined(unit, address)
    elif use == "inline assembly":
        callee = unit.value(f'call ptr asm "movq {name}@GOTPCREL(%rip), $0", "=r"()')
    unit.show(unit.value(f"call i32 {callee}()"))


def _function(stage: _Stage) -> None:
    """Rival definitions in IR and in assembly, and local functions that have their name."""
    name, homes = f"f{stage.fresh()}", stage.homes()
    strong = stage.pick([*homes, None])
    # Not both: LLVM ranks `weak` above `linkonce`, and an object file can't tell them apart.
    yielding = stage.pick(("weak", "linkonce"))
    references = {unit.number: stage.spelling(name) for unit in stage.units}
    for unit in homes:
        linkage = "" if unit is strong else yielding
        _define_function(stage, unit, name, references[unit.number], linkage)
    for unit in stage.some_units():
        reference, use = references[unit.number], stage.pick(_USES)
        if unit in homes:
            use = "call" if use in ("weak", "shadow", "weak assembly") else use
        elif use == "shadow":
            unit.add(_returning(reference, stage.fresh(), "internal"))
            unit.used.append(reference)
            use = stage.pick(("call", "assembly"))
        elif use == "copy":  # it has no body that an optimiser could use in place of the winner's
            unit.add(f"define available_externally i32 {reference}() {_OPAQUE} {{\n  ret i32 0\n}}")
        elif "assembly" not in use:
            unit.add(f"declare {'extern_weak' if use == 'weak' else ''} i32 {reference}()")
        _use_function(stage, unit, name, reference, use)


def _count_up(unit: Unit, reference: str) -> None:
    unit.show(seen := unit.value(f"load i32, ptr {reference}"))
    unit.do(f"store i32 {unit.value(f'add i32 {seen}, 100')}, ptr {reference}")


def _common(stage: _Stage) -> None:
    """Commons of several sizes, which a plain input or a member may give a value."""
    name, home = f"c{stage.fresh()}", stage.pick([None, *stage.units])
    if home:
        home.add(
            f"{stage.spelling(name)} = global [4 x i32] [i32 {stage.fresh()}, i32 0, i32 0, i32 0]"
        )
    for unit in stage.some_units():
        if unit is home or (home and home.is_member and unit.is_member):
            continue
        reference, size = stage.spelling(name), stage.pick((1, 2, 4))
        unit.add(f"{reference} = common global [{size} x i32] zeroinitializer, align 4")
        _count_up(unit, reference)


def _variable(stage: _Stage) -> None:
    """Rival definitions, which every user adds to."""
    name, homes = f"v{stage.fresh()}", stage.homes()
    strong, kind = stage.pick([*homes, None]), stage.pick(("global", "thread_local global"))
    references = {unit.number: stage.spelling(name) for unit in stage.units}
    for unit in homes:
        binding = f"{'' if unit is strong else 'weak'} {stage.pick(('', 'hidden', 'protected'))}"
        unit.add(f"{references[unit.number]} = {binding} {kind} i32 {stage.fresh()}")
    for unit in stage.some_units():
        if unit not in homes:
            unit.add(f"{references[unit.number]} = external {kind} i32")
        _count_up(unit, references[unit.number])


def _data_in_assembly(stage: _Stage) -> None:
    name, home = f"d{stage.fresh()}", stage.pick(stage.units)
    section = stage.pick((".section .rodata", ".data"))
    home.assemble(section, ".balign 4", f".globl {name}", f"{name}: .long {stage.fresh()}")
    for unit in stage.some_units():
        unit.add(f"{(reference := stage.spelling(name))} = external global i32")
        unit.show(unit.value(f"load i32, ptr {reference}"))


def _records(stage: _Stage) -> None:
    """Copies of an inline function, each with a local record in a section, as for profiling."""
    name, value = f"g{stage.fresh()}", stage.fresh()
    linkage = stage.pick(("private", "internal"))
    for unit in stage.some_units(least=2):
        record = f"@record_{name}"
        unit.add(
            f"${name} = comdat any",
            f'{record} = {linkage} global i32 1, section "in_{name}", comdat(${name})',
            _returning(f"@{name}", value, "linkonce_odr", "comdat"),
            f"@__start_in_{name} = external global i32",
            f"@__stop_in_{name} = external global i32",
        )
        unit.used.append(record)
        unit.show(unit.value(f"call i32 @{name}()"))
        ends = [unit.value(f"ptrtoint ptr @__{end}_in_{name} to i32") for end in ("stop", "start")]
        unit.show(unit.value(f"sub i32 {ends[0]}, {ends[1]}"))


def _back_end_call(stage: _Stage) -> None:
    """The definition is in a silent member, since irlink also takes what only may be called."""
    (name, type_, operation), unit = stage.pick(_BACK_END_CALLS), stage.pick(stage.units)
    answer = {"i128": "42", "double": "42.0", "fp128": "0xL00000000000000004004500000000000"}[type_]
    stage.runtime.add(f"define {type_} @{name}({type_}, {type_}) {{\n  ret {type_} {answer}\n}}")
    operand = f"@operand_{type_}"
    unit.add(f"{operand} = internal global {type_} {answer}")
    left, right = (unit.value(f"load volatile {type_}, ptr {operand}") for _ in range(2))
    result = unit.value(f"{operation} {type_} {left}, {right}")
    unit.show(unit.value(f"{'trunc' if type_ == 'i128' else 'fptosi'} {type_} {result} to i32"))


def _wide_field(stage: _Stage) -> None:
    """An offset that a compiler worked out under a newer layout than the first unit has."""
    unit, reference = stage.pick(stage.units[1:]), f"@wide{stage.fresh()}"
    stage.units[0].layout, unit.layout = LAYOUT_OF_LLVM_17, LAYOUT
    unit.add(f"{reference} = global {{ i64, i128, i32 }} {{ i64 1, i128 2, i32 3 }}")
    address = unit.value(f"getelementptr {{ i64, i128, i32 }}, ptr {reference}, i64 0, i32 2")
    unit.show(unit.value(f"load i32, ptr {address}"))
    unit.show(
        unit.value(f"load i32, ptr {unit.value(f'getelementptr i8, ptr {reference}, i64 32')}")
    )


_SCENES: tuple[Callable[[_Stage], None], ...] = (
    _function,
    _common,
    _function,
    _data_in_assembly,
    _records,
    _function,
    _back_end_call,
    _wide_field,
    _variable,
)
_FORMS = st.sampled_from(("ll", "bc", "o"))


@st.composite
def object_programs(draw: st.DrawFn) -> list[Unit]:
    """The units in link order. Half of the programs have one form for all of them."""
    forms = draw(st.just(_FORMS) | _FORMS.map(st.just))
    archives = sorted(draw(st.lists(st.integers(0, 1), max_size=3)))
    places = [None] * draw(st.integers(1 if archives else 2, 3)) + archives
    layouts = st.sampled_from((LAYOUT, LAYOUT_OF_LLVM_17))
    units = [Unit(n, place, draw(forms), draw(layouts)) for n, place in enumerate(places)]
    stage = _Stage(draw, units)
    for scene in draw(st.lists(st.sampled_from(_SCENES), min_size=1, max_size=6)):
        scene(stage)
    stage.pick(units).add(_returning("@main", 3))
    return [*units, stage.runtime] if stage.runtime.entities else units
