"""What few programs have and passes forget: exceptions, computed jumps, varargs and the like."""

from __future__ import annotations

from . import memory
from .draft import Draft, Value
from .expressions import condition, leaf, small
from .operations import WRAPPING
from .shapes import BOOL, POINTER, shape
from .statements import statements


def _invoke(draft: Draft, personality: str) -> tuple[str, str]:
    """Begins the block of the pad. Gives the block that invokes, and the one that it returns to."""
    draft.personality = personality
    draft.declare("i32", personality, "...")
    test, pad, end = condition(draft), draft.fresh("pad"), draft.fresh("end")
    callee, source = draft.declare("void", "throw_if", "i1"), draft.block
    draft.do(f"invoke {callee}({test}) to label %{end} unwind label %{pad}", test)
    draft.begin(pad)
    return source, end


def _merged(draft: Draft, end: str, *incoming: tuple[Value, str]) -> Value:
    draft.begin(end)
    of = incoming[0][0].shape
    pairs = ", ".join(f"[ {value.text}, %{block} ]" for value, block in incoming)
    return draft.assign(of, f"phi {of} {pairs}", *(value for value, _ in incoming))


def landing_pad(draft: Draft) -> Value:
    usual, is_caught = small(draft, draft.integer), draft.chance(0.6)
    source, end = _invoke(draft, "__gxx_personality_v0")
    thrown = draft.fresh()
    draft.do(f"{thrown} = landingpad {{ ptr, i32 }} {'catch ptr null' if is_caught else 'cleanup'}")
    with draft.scope():
        statements(draft, 0)
    if is_caught:
        draft.do(f"br label %{end}")
        return _merged(draft, end, (usual, source), (draft.constant(usual.shape), draft.block))
    draft.do(f"resume {{ ptr, i32 }} {thrown}")
    return _merged(draft, end, (usual, source))


def funclet(draft: Draft) -> Value:
    usual, other = small(draft, draft.integer), small(draft, draft.integer)
    source, end = _invoke(draft, "__CxxFrameHandler3")
    pad, handler = draft.fresh("%pad.token"), draft.fresh("handler")
    if draft.chance(0.5):
        draft.do(f"{pad} = cleanuppad within none []")
        draft.do(f"cleanupret from {pad} unwind to caller")
        return _merged(draft, end, (usual, source))
    draft.do(f"{pad} = catchswitch within none [label %{handler}] unwind to caller")
    draft.begin(handler)
    draft.do(f"{pad}.caught = catchpad within {pad} [ptr null, i32 64, ptr null]")
    draft.do(f"catchret from {pad}.caught to label %{end}")
    return _merged(draft, end, (usual, source), (other, handler))


def computed_jump(draft: Draft) -> Value:
    values = [small(draft, draft.integer) for _ in range(2)]
    labels, end = [draft.fresh("target"), draft.fresh("target")], draft.fresh("end")
    if draft.chance(0.6):
        first, second = (f"ptr blockaddress({draft.reference}, %{label})" for label in labels)
        test, address = condition(draft), draft.fresh()
        draft.do(f"{address} = select {test}, {first}, {second}", test)
        draft.do(f"indirectbr ptr {address}, [label %{labels[0]}, label %{labels[1]}]")
    else:
        draft.do(f'callbr void asm "", "!i"() to label %{labels[0]} [label %{labels[1]}]')
    for label in labels:
        draft.begin(label)
        draft.do(f"br label %{end}")
    return _merged(draft, end, *zip(values, labels, strict=True))


def variadic(draft: Draft) -> Value:
    of, name = shape("int", 32, 0), draft.probe.symbol("variadic")
    suffix = ".p0" if draft.probe.llvm >= 19 else ""
    start, end = (draft.declare("void", f"llvm.va_{w}{suffix}", "ptr") for w in ("start", "end"))
    draft.probe.items.append(
        f"define internal i32 {name}(i32 %fixed, ...) {{\n"
        "  %list = alloca [32 x i8], align 16\n"
        f"  call {start}(ptr %list)\n"
        "  %first = va_arg ptr %list, i32\n"
        "  %second = va_arg ptr %list, i32\n"
        f"  call {end}(ptr %list)\n"
        "  %difference = sub i32 %first, %second\n"
        "  %result = xor i32 %difference, %fixed\n"
        "  ret i32 %result\n"
        "}"
    )
    values = [small(draft, of) for _ in range(3)]
    return draft.assign(of, f"call i32 (i32, ...) {name}({', '.join(map(str, values))})", *values)


def recursion(draft: Draft) -> Value:
    of, name = draft.integer.lane, draft.probe.symbol("recursive")
    opcode = draft.pick(("add", "mul", "sub"))
    draft.probe.items.append(
        f"define internal {of} {name}({of} %count, {of} %last) {{\n"
        f"  %is.done = icmp eq {of} %count, 0\n"
        "  br i1 %is.done, label %done, label %again\n"
        "done:\n"
        f"  ret {of} %last\n"
        "again:\n"
        f"  %fewer = add {of} %count, -1\n"
        f"  %rest = call {of} {name}({of} %fewer, {of} %last)\n"
        f"  %result = {opcode} {draft.pick(WRAPPING)}{of} %rest, %count\n"
        f"  ret {of} %result\n"
        "}"
    )
    count, last = draft.variable(of), small(draft, of)
    return draft.assign(of, f"call {of} {name}({count}, {last})", count, last)


def indirect_call(draft: Draft) -> Value:
    of, names = draft.integer, [draft.probe.symbol("target") for _ in range(2)]
    for name in names:
        callee = Draft(draft.probe, name, draft)
        given, opcode = callee.parameter(of), draft.pick(("add", "xor", "mul"))
        callee.finish(
            callee.assign(of, f"{opcode} {given}, {callee.constant(of).text}"), "internal "
        )
    test, value, address = condition(draft), small(draft, of), draft.fresh()
    draft.do(f"{address} = select {test}, ptr {names[0]}, ptr {names[1]}", test)
    return draft.assign(of, f"call {of} {address}({value})", value)


def address_space(draft: Draft) -> Value:
    pointer, far = small(draft, POINTER), draft.fresh()
    draft.do(f"{far} = addrspacecast {pointer} to ptr addrspace(1)", pointer)
    return draft.assign(POINTER, f"addrspacecast ptr addrspace(1) {far} to ptr")


def aggregate(draft: Draft) -> Value:
    """Members of one type, so that a wrong index still gives valid IR."""
    of = memory.usual(draft)
    type_, paths = draft.pick(
        (
            (f"{{ {of}, {of} }}", ("0", "1")),
            (f"[3 x {of}]", ("0", "1", "2")),
            (f"{{ {of}, [2 x {of}] }}", ("0", "1, 0", "1, 1")),
        )
    )
    whole = draft.pick(("poison", "undef", "zeroinitializer", "zeroinitializer", ""))
    if not whole:
        pointer = memory.place(draft)
        draft.do(f"{(whole := draft.fresh())} = load {type_}, {pointer}, align 1")
    for _ in range(draft.pick((1, 2, 2, 3))):
        member, earlier, whole = leaf(draft, of), whole, draft.fresh()
        draft.do(f"{whole} = insertvalue {type_} {earlier}, {member}, {draft.pick(paths)}", member)
    if draft.chance(0.2):
        draft.do(f"store {type_} {whole}, {memory.place(draft)}, align 1")
    return draft.assign(of, f"extractvalue {type_} {whole}, {draft.pick(paths)}")


def global_address(draft: Draft) -> Value:
    """A weak reference may be null, and a pointer from outside may be any exported variable's."""
    if draft.chance(0.5):
        name = draft.probe.symbol("absent")
        draft.probe.items.append(f"{name} = extern_weak global i32")
        return draft.assign(BOOL, f"icmp {draft.pick(('eq', 'ne'))} ptr {name}, null")
    known, given = memory.variable(draft, ("global",)), draft.parameter(POINTER)
    return draft.assign(BOOL, f"icmp {draft.pick(('eq', 'ne'))} {given}, {known.text}")


RARITIES = (
    *[aggregate] * 5,
    *[landing_pad] * 3,
    *[funclet, computed_jump, recursion] * 2,
    *[variadic, indirect_call, address_space, global_address],
)
