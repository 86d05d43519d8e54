"""Scenes that give the passes something to do: device calls, callables and kernels."""

from __future__ import annotations

from typing import NamedTuple

from hypothesis import strategies as st

from .body import Body
from .formulas import MASK, Formula
from .program_builder import (
    ARGUMENTS,
    HOMES,
    SMALL_FORMULAS,
    SYMBOL_NAMES,
    ProgramBuilder,
    local_function,
    returning,
    scenario,
    some,
)
from .source import BYTES, WORDS, Source, Symbol, pointer, spell

# How a word goes into a result of each type, and how it comes out again.
_RESULTS = {
    "i64": ("add i64 {}, 0", "add i64 {}, 0"),
    "double": ("bitcast i64 {} to double", "bitcast double {} to i64"),
    BYTES: (f"inttoptr i64 {{}} to {BYTES}", f"ptrtoint {BYTES} {{}} to i64"),
    "{ i8, i64 }": (
        "insertvalue {{ i8, i64 }} zeroinitializer, i64 {}, 1",
        "extractvalue {{ i8, i64 }} {}, 1",
    ),
    "<2 x i32>": ("bitcast i64 {} to <2 x i32>", "bitcast <2 x i32> {} to i64"),
}
_MARKS = st.sampled_from(("attribute", "call", "annotation", "id"))
_PAIR = f"{{ {BYTES}, {BYTES} }}"
_MEMREF = f"{{ {WORDS}, {WORDS}, i64, [1 x i64], [1 x i64] }}"
_BUFFER_WORDS = 12


def call_device(builder: ProgramBuilder, body: Body, name: str, callee: Symbol, mark: str) -> str:
    """Call a function, and mark it as a device function in one of the four ways."""
    source, given_id = body.source, sum(name.encode()) * 1000 + len(name)
    if mark == "attribute":
        source.mark(callee, '"device-call"')
    elif mark == "id":
        source.mark(callee, f'"cudaq-fnid"="{given_id}"')
    elif mark == "annotation":
        label = source.string("device-call")
        row = f"{{ {callee.cast()}, {label}, {source.string('file.c')}, i32 1, {BYTES} null }}"
        source.append(
            "llvm.global.annotations", f"{{ {BYTES}, {BYTES}, {BYTES}, i32, {BYTES} }}", row
        )
    builder.device_calls[source][callee.reference] = given_id if mark == "id" else None
    return body.call(callee, 3, attributes=['"device-call"'] * (mark == "call"))


@scenario(
    users=some(HOMES),
    home=HOMES,
    name=SYMBOL_NAMES,
    mark=_MARKS,
    result=st.sampled_from(list(_RESULTS)),
    linkage=st.sampled_from(("", "weak", "linkonce", "weak_odr", "linkonce_odr")),
)
def device_call(
    builder: ProgramBuilder,
    users: list[int],
    home: int,
    name: str,
    mark: str,
    result: str,
    linkage: str,
) -> None:
    name, salt, (wrap, unwrap) = builder.name(name), builder.salt(), _RESULTS[result]
    body = Body(builder.source(home), Symbol(spell("@", name), result, ("i64",)), linkage)
    word = body.value(f"add i64 {body.parameters[0]}, {salt}")
    body.do(f"ret {result} {body.value(wrap.format(word))}")
    builder.keep(body.source, body.symbol, linkage)
    for user in users:
        act = builder.act(user)
        returned = call_device(builder, act, name, body.symbol, mark)
        builder.show(act, "device", act.value(unwrap.format(returned)), salt + 3)


@scenario(
    users=some(HOMES), name=SYMBOL_NAMES, mark=_MARKS, result=st.sampled_from(["void", *_RESULTS])
)
def missing_device(
    builder: ProgramBuilder, users: list[int], name: str, mark: str, result: str
) -> None:
    """A device function that nothing defines, on a path that is never taken."""
    name = builder.name(name)
    builder.options["insert_trap"] = True
    for user in users:
        act = builder.act(user)
        with act.loop(act.hidden(0)):
            call_device(builder, act, name, Symbol(spell("@", name), result, ("i64",)), mark)


@scenario(user=HOMES, space=st.integers(0, 1), offset=st.integers(0, 1))
def device_pointer(builder: ProgramBuilder, user: int, space: int, offset: int) -> None:
    act, salt, descriptor = builder.act(user), builder.salt(), "{ i64, i64, i64 }"
    data = act.source.variable("value", "[2 x i64]", f"[i64 {salt}, i64 {salt + 1}]")
    handle, slot = act.value(f"ptrtoint {data.address} to i64"), act.alloca(descriptor)
    on_host = f"insertvalue {descriptor} {{ i64 0, i64 16, i64 -1 }}, i64 {handle}, 0"
    act.store(act.value(on_host), slot, descriptor)
    result = pointer("i64", space)
    resolve = Symbol(
        f"@__irlink_resolve_device_ptr{'_as1' * space}", result, (pointer(descriptor),)
    )
    address = act.value(f"getelementptr i64, {result} {act.call(resolve, slot)}, i64 {offset}")
    builder.show(act, "resolved", act.value(f"load i64, {result} {address}"), salt + offset)


def _pair_taker(source: Source, reference: str) -> Symbol:
    """A kernel that calls its `{ function, closure }` with 7."""
    body = Body(source, Symbol(reference, "i64", (_PAIR,)))
    (pair,), thunk = body.parameters, Symbol("", "i64", (_PAIR, "i64"))
    code = body.value(f"extractvalue {_PAIR} {pair}, 0")
    code = body.value(f"bitcast {BYTES} {code} to {pointer(thunk.value_type)}")
    body.do(f"ret i64 {body.call(Symbol(code, 'i64', thunk.parameters), pair, 7)}")
    return body.symbol


def _pair(act: Body, formula: Formula, captured: int, is_constant: bool) -> str:
    """A callable that gives `formula + captured`."""
    source = act.source
    thunk = Body(source, Symbol(source.local("thunk"), "i64", (_PAIR, "i64")), "internal")
    closure = thunk.value(f"extractvalue {_PAIR} {thunk.parameters[0]}, 1")
    word = thunk.load(thunk.value(f"bitcast {BYTES} {closure} to {WORDS}"))
    result = thunk.value(f"add i64 {formula.write(thunk, thunk.parameters[1])}, {word}")
    thunk.do(f"ret i64 {result}")
    if is_constant:
        return f"{{ {thunk.symbol.cast()}, {source.variable('', 'i64', str(captured)).cast()} }}"
    slot = act.alloca("i64")
    act.store(captured, slot)
    closure = act.value(f"bitcast {WORDS} {slot} to {BYTES}")
    partial = f"{{ {thunk.symbol.cast()}, {BYTES} undef }}"
    return act.value(f"insertvalue {_PAIR} {partial}, {BYTES} {closure}, 1")


@scenario(
    home=HOMES, name=SYMBOL_NAMES, sites=some(st.tuples(HOMES, SMALL_FORMULAS, st.booleans()))
)
def callable_pair(
    builder: ProgramBuilder, home: int, name: str, sites: list[tuple[int, Formula, bool]]
) -> None:
    kernel = _pair_taker(builder.source(home), spell("@", builder.name(name)))
    for user, formula, is_constant in sites:
        act, salt = builder.act(user), builder.salt()
        seen = act.call(kernel, _pair(act, formula, salt, is_constant))
        builder.show(act, "callable", seen, formula.compute(7) + salt)


def _std_function(act: Body, formula: Formula, captured: int) -> str:
    """libstdc++'s `std::function<long (long)>`: two words of state, a manager and an invoker."""
    source = act.source
    invoker = Body(source, Symbol(source.local("invoke"), "i64", (WORDS, WORDS)), "internal")
    state, argument = map(invoker.load, invoker.parameters)
    invoker.do(f"ret i64 {invoker.value(f'add i64 {formula.write(invoker, argument)}, {state}')}")
    type_, code = f"{{ i64, i64, {BYTES}, {BYTES} }}", invoker.symbol.cast()
    slot = act.alloca(type_)
    act.store(f"{{ i64 {captured}, i64 0, {code}, {code} }}", slot, type_)
    return act.value(f"bitcast {pointer(type_)} {slot} to {BYTES}")


@scenario(home=HOMES, user=HOMES, formula=SMALL_FORMULAS, is_object=st.booleans())
def bridged_callable(
    builder: ProgramBuilder, home: int, user: int, formula: Formula, is_object: bool
) -> None:
    """C++ passes a `std::function` or a function pointer, where the kernel takes a pair."""
    name, act, salt = builder.name("kernel"), builder.act(user), builder.salt()
    mangled = f"@_Z{len(name)}{name}{'RKSt8functionIFllEE' if is_object else 'PFllE'}"
    kernel = _pair_taker(builder.source(home), mangled)
    if act.source is builder.source(home):
        seen = act.call(kernel, _pair(act, formula, salt, is_constant=True))
    else:
        builder.options["bridge_callables"] = True
        if is_object:
            argument = _std_function(act, formula, salt)
        else:
            function = returning(local_function(act.source, "helper"), formula, salt)
            argument = act.value(f"bitcast {function.address} to {BYTES}")
        seen = act.call(Symbol(mangled, "i64", (BYTES,)), argument)
    builder.show(act, "bridged", seen, formula.compute(7) + salt)


class _Site(NamedTuple):
    length: int
    stride: int
    reads: int  # which buffer
    writes: int
    is_known: bool  # whether the length is a constant


def _write_kernel(body: Body, formula: Formula, salt: int) -> None:
    """`out[i] = formula(in[i * stride]) + in[0]`, which goes wrong under a false `noalias`."""
    if len(body.parameters) == 2:
        view, out = body.parameters
        words = body.load(body.field(_MEMREF, view, 1), WORDS)
        count, stride = (body.load(body.field(_MEMREF, view, index, 0)) for index in (3, 4))
    else:
        words, count, stride, out = body.parameters
    with body.loop(count) as index:
        word = body.load(body.element(words, body.value(f"mul i64 {index}, {stride}")))
        total = body.value(f"add i64 {formula.write(body, word)}, {body.load(words)}")
        body.store(body.value(f"add i64 {total}, {salt}"), body.element(out, index))
    body.do(f"ret i64 {body.value(f'add i64 {body.load(words)}, {count}')}")


def _buffers(act: Body, contents: str) -> list[str]:
    type_ = f"[{_BUFFER_WORDS} x i64]"
    places = [act.alloca(type_), act.source.variable("value", type_, contents).reference]
    act.store(contents, places[0], type_)
    return [act.field(type_, place, 0) for place in places]


@scenario(
    home=st.none() | HOMES,
    user=HOMES,
    formula=SMALL_FORMULAS,
    sites=some(st.builds(_Site, *map(st.integers, (1, 0, 0, 0), (4, 3, 1, 1)), st.booleans())),
    takes_memref=st.booleans(),
    has_weak_twin=st.booleans(),
)
def kernel(
    builder: ProgramBuilder,
    home: int | None,
    user: int,
    formula: Formula,
    sites: list[_Site],
    takes_memref: bool,
    has_weak_twin: bool,
) -> None:
    """A kernel with several call sites, whose shapes differ and whose buffers may be the same."""
    act, salt = builder.act(user), builder.salt()
    parameters = (pointer(_MEMREF), WORDS) if takes_memref else (WORDS, "i64", "i64", WORDS)
    reference = act.source.local("kernel") if home is None else spell("@", builder.name("kernel"))
    symbol = Symbol(reference, "i64", parameters)
    if has_weak_twin and home is not None:
        _write_kernel(Body(act.source, symbol, "weak"), Formula(), 0)
    definer = act.source if home is None else builder.source(home)
    _write_kernel(Body(definer, symbol, "internal" * (home is None)), formula, salt)

    memory = [list(range(1, _BUFFER_WORDS + 1)) for _ in range(2)]
    buffers = _buffers(act, f"[{', '.join(f'i64 {word}' for word in memory[0])}]")
    view = act.alloca(_MEMREF) if takes_memref else ""
    for count, stride, reads, writes, is_known in sites:
        shape = [buffers[reads], count if is_known else act.hidden(count), stride]
        if takes_memref:
            act.store(shape[0], act.field(_MEMREF, view, 1), WORDS)
            act.store(shape[1], act.field(_MEMREF, view, 3, 0))
            act.store(shape[2], act.field(_MEMREF, view, 4, 0))
        seen = act.call(symbol, *([view] if takes_memref else shape), buffers[writes])
        given, out = memory[reads], memory[writes]
        for index in range(count):
            out[index] = (formula.compute(given[index * stride]) + given[0] + salt) & MASK
        builder.show(act, "kernel", seen, given[0] + count)
        builder.show(act, "last", act.load(act.element(buffers[writes], count - 1)), out[count - 1])


@scenario(user=HOMES, depths=some(ARGUMENTS), formula=SMALL_FORMULAS)
def recursion(builder: ProgramBuilder, user: int, depths: list[int], formula: Formula) -> None:
    """A function that passes itself a constant function, and a new count at each level."""
    act, salt = builder.act(user), builder.salt()
    step = returning(local_function(act.source, "helper"), formula, salt)
    symbol = Symbol(act.source.local("repeat"), "i64", ("i64", pointer(step.value_type)))
    body = Body(act.source, symbol, "internal")
    depth, function = body.parameters

    def deeper() -> str:
        below = body.call(symbol, body.value(f"sub i64 {depth}, 1"), function)
        return body.call(Symbol(function, "i64", ("i64",)), below)

    body.do(f"ret i64 {body.choose(body.value(f'icmp ne i64 {depth}, 0'), deeper, lambda: '1')}")
    for count in depths:
        expected = 1
        for _ in range(count):
            expected = (formula.compute(expected) + salt) & MASK
        builder.show(act, "repeated", act.call(symbol, count, step.reference), expected)
