"""Scenes that give a linker something to decide."""

from __future__ import annotations

from dataclasses import replace

from hypothesis import strategies as st

from .body import Body
from .formulas import MASK, Formula, formulas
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
    spread,
)
from .source import BYTES, LOOKALIKES, TYPE_NAMES, WORDS, Source, Symbol, pointer, spell

_RANKED = ("available_externally", "linkonce", "weak", "external")
_ERROR, _OVERRIDE, _APPEND, _APPEND_UNIQUE, _MAX, _MIN = 1, 4, 5, 6, 7, 8
_STRUCTOR = f"{{ i32, {pointer('void ()')}, {BYTES} }}"
_QUALIFIERS = st.sampled_from(("", " dso_local", " hidden", " protected"))


@scenario(links=some(st.tuples(HOMES, SYMBOL_NAMES, formulas(3))), user=HOMES, argument=ARGUMENTS)
def computation(
    builder: ProgramBuilder, links: list[tuple[int, str, Formula]], user: int, argument: int
) -> None:
    """A chain of functions, each of which works on the result of the last."""
    callee, expected = None, argument
    for home, name, formula in links:
        body = Body(builder.source(home), builder.function(name))
        word = body.call(callee, body.parameters[0]) if callee else body.parameters[0]
        body.do(f"ret i64 {formula.write(body, word)}")
        callee, expected = body.symbol, formula.compute(expected)
    assert callee
    act = builder.act(user)
    builder.show(act, "computed", act.call(callee, argument), expected)


@scenario(
    homes=some(HOMES),
    name=SYMBOL_NAMES | st.just(""),
    linkage=st.sampled_from(("internal", "private")),
    text=st.sampled_from(LOOKALIKES),
)
def local_names(
    builder: ProgramBuilder, homes: list[int], name: str, linkage: str, text: str
) -> None:
    """Modules each have their own function of one name, and print a string that looks like IR."""
    for home in homes:
        act, salt = builder.act(home), builder.salt()
        function = returning(local_function(act.source, name, linkage), Formula(), salt)
        builder.show(act, "local", act.call(function, 1), salt + 1)
        act.printf("%s\n", act.source.string(f"@{name} {text}"))
        builder.lines.append(f"@{name} {text}\n")


@scenario(users=spread(st.sampled_from((8, 32, 64))), name=st.sampled_from(TYPE_NAMES))
def type_names(builder: ProgramBuilder, users: list[tuple[int, int]], name: str) -> None:
    """Types of one name differ between modules, at the top or only in a type that they hold."""
    for home, bits in users:
        act, salt = builder.act(home), builder.salt()
        inner = act.source.struct(name, f"{{ i{bits}, i64 }}")
        handle = pointer(act.source.struct("Handle", "opaque" if bits == 8 else "{ i64 }"))
        outer = act.source.struct("Outer", f"{{ {inner}, {handle} }}")
        value = f"{{ {inner} {{ i{bits} 1, i64 {salt} }}, {handle} null }}"
        record = act.source.variable("value", outer, value)
        address = act.field(outer, record.reference, 0, 1)
        builder.show(act, "field", act.value(f"load volatile i64, {WORDS} {address}"), salt)


@scenario(
    rivals=spread(st.tuples(st.sampled_from(("weak", "linkonce", *_RANKED)), _QUALIFIERS)),
    users=some(HOMES),
    name=SYMBOL_NAMES,
    is_odr=st.booleans(),
    is_variable=st.booleans(),
)
def linkages(
    builder: ProgramBuilder,
    rivals: list[tuple[int, tuple[str, str]]],
    users: list[int],
    name: str,
    is_odr: bool,
    is_variable: bool,
) -> None:
    """Several definitions of one name. They differ wherever LLVM lets them, to show which won."""
    symbol, salt = builder.function(name), builder.salt()
    symbol = replace(symbol, parameters=None) if is_variable else symbol
    if all(linkage == "available_externally" for _, (linkage, _) in rivals):
        rivals = [*rivals, (users[0], ("external", ""))]
    held = builder.one_in_each_module(rivals, lambda rival: _RANKED.index(rival[0]))
    winner = max(held, key=lambda source: _RANKED.index(held[source][0]))

    def value_in(source: Source) -> int:
        linkage = held[source][0]
        is_a_copy = is_odr or linkage == "available_externally"
        if is_a_copy and source is not winner:
            return value_in(winner)
        return salt + 10 * _RANKED.index(linkage) + builder.tie_breaker(source, winner)

    for source, (linkage, qualifier) in held.items():
        linkage = "weak" if linkage == "external" and source is not winner else linkage
        linkage += "_odr" * (is_odr and linkage in ("linkonce", "weak"))
        builder.keep(source, symbol, linkage)
        binding = (linkage.removeprefix("external") + qualifier).strip()
        if is_variable:
            unnamed = " local_unnamed_addr" * bool(qualifier)
            source.define(symbol, f"{binding}{unnamed} global i64 {value_in(source)}".strip())
        else:
            returning(Body(source, symbol, binding), Formula(), value_in(source))
    for home in users:
        act = builder.act(home)
        seen = act.load(act.source.use(symbol).reference) if is_variable else act.call(symbol, 0)
        builder.show(act, "winner", seen, value_in(winner))


@scenario(user=HOMES, home=st.none() | HOMES, name=SYMBOL_NAMES)
def weak_reference(builder: ProgramBuilder, user: int, home: int | None, name: str) -> None:
    symbol, salt, act = builder.function(name), builder.salt(), builder.act(user)
    if home is not None:
        returning(Body(builder.source(home), symbol), Formula(), salt)
    exists = act.value(f"icmp ne {symbol.address}, null")
    seen = act.choose(exists, lambda: act.call(replace(symbol, is_weak=True), 0), lambda: "0")
    builder.show(act, "weak", seen, 0 if home is None else salt)


@scenario(rivals=spread(st.sampled_from((1, 3, 40))), name=SYMBOL_NAMES)
def commons(builder: ProgramBuilder, rivals: list[tuple[int, int]], name: str) -> None:
    """Each module fills as much as it asked for. Too little room shows in the next variable."""
    reference, salt, earlier = spell("@", builder.name(name)), builder.salt(), 0
    sizes = builder.one_in_each_module(rivals, int)
    for source, size in sizes.items():
        value = f"common global [{size} x i64] zeroinitializer, align {8 if size > 1 else 32}"
        source.define(Symbol(reference, f"[{size} x i64]"), value)
    neighbour = Symbol(spell("@", builder.name("neighbour")), "i64")
    builder.source(rivals[0][0]).define(neighbour, "common global i64 0, align 8")
    for home, size in rivals:
        act = builder.act(home)
        words = act.field(f"[{sizes[act.source]} x i64]", reference, 0)
        builder.show(act, "common", act.load(words), earlier)
        earlier += salt
        with act.loop(size) as index:
            act.store(earlier, act.element(words, index))
        builder.show(act, "neighbour", act.load(act.source.use(neighbour).reference), 0)


def _add_structor(source: Source, array: str, priority: int, key: str = f"{BYTES} null") -> Body:
    body = Body(source, Symbol(source.local("init"), "void", ()), "internal")
    source.append(array, _STRUCTOR, f"{{ i32 {priority}, {body.symbol.address}, {key} }}")
    return body


@scenario(
    copies=spread(st.integers(1, 5), least=2),
    selection=st.sampled_from(("any", "largest") * 2 + ("samesize", "exactmatch")),
    linkage=st.sampled_from(("weak", "linkonce")),
    user=HOMES,
    name=SYMBOL_NAMES,
)
def comdats(
    builder: ProgramBuilder,
    copies: list[tuple[int, int]],
    selection: str,
    linkage: str,
    user: int,
    name: str,
) -> None:
    """A variable and a function that stand or fall together, and a constructor that runs once."""
    name, reader, salt = builder.name(name), builder.function("member"), builder.salt()
    group, selection = spell("$", name), selection if "comdat-kinds" in builder.features else "any"
    sizes = builder.one_in_each_module(
        [(h, n if selection == "largest" else 1) for h, n in copies], int
    )
    winner = max(sizes, key=sizes.__getitem__)
    values = {
        source: salt + 10 * size + builder.tie_breaker(source, winner) * (selection != "exactmatch")
        for source, size in sizes.items()
    }
    for source, size in sizes.items():
        source.comdats[group] = selection
        key = Symbol(spell("@", name), f"[{size} x i64]")
        words = ", ".join([f"i64 {values[source]}"] * size)
        source.define(key, f"{linkage} global {key.type} [{words}], comdat")
        body = Body(source, reader, linkage, f"comdat({group})")
        first = body.load(body.field(key.type, key.reference, 0))
        body.do(f"ret i64 {body.value(f'add i64 {first}, {values[source]}')}")
        builder.keep(source, reader, linkage)
        if selection == "any":
            setup = _add_structor(source, "llvm.global_ctors", 65535, key.cast())
            address = setup.field(key.type, key.reference, 0)
            setup.store(setup.value(f"add i64 {setup.load(address)}, 500"), address)
            setup.do("ret void")
    act = builder.act(user)
    builder.show(
        act, "comdat", act.call(reader, 0), 2 * values[winner] + 500 * (selection == "any")
    )


@scenario(
    home=HOMES,
    user=HOMES,
    rival=st.none() | HOMES,
    names=st.tuples(SYMBOL_NAMES, SYMBOL_NAMES),
    formula=SMALL_FORMULAS,
)
def aliases(
    builder: ProgramBuilder,
    home: int,
    user: int,
    rival: int | None,
    names: tuple[str, str],
    formula: Formula,
) -> None:
    """An alias of a local function, which may be weak and lose, and one into an array."""
    source, alias, salt = builder.source(home), builder.function(names[0]), builder.salt()
    target = returning(local_function(source, names[1]), formula, salt)
    linkage = "" if rival is None else "weak "
    source.define(alias, f"{linkage}alias {alias.value_type}, {target.address}")
    if rival is not None:
        salt += 1
        returning(Body(builder.source(rival), alias), formula, salt)
    table = source.variable(names[1], "[2 x i64]", f"[i64 0, i64 {salt}]")
    second = Symbol(spell("@", builder.name("second")), "i64")
    source.define(second, f"alias i64, getelementptr ([2 x i64], {table.address}, i64 0, i64 1)")
    act = builder.act(user)
    builder.show(act, "alias", act.call(alias, 5), formula.compute(5) + salt)
    builder.show(act, "element", act.load(act.source.use(second).reference), salt)


@scenario(entries=some(st.tuples(HOMES, st.integers(101, 110), st.booleans())))
def constructors(builder: ProgramBuilder, entries: list[tuple[int, int, bool]]) -> None:
    """No two share a priority, since LLVM leaves their order open."""
    for home, priority, is_destructor in entries:
        array, lines = ("dtors", builder.after) if is_destructor else ("ctors", builder.before)
        while priority in lines:
            priority += 1
        lines[priority] = f"{array} {priority}\n"
        body = _add_structor(builder.source(home), f"llvm.global_{array}", priority)
        body.printf(lines[priority])
        body.do("ret void")


@scenario(users=some(HOMES), home=HOMES, name=SYMBOL_NAMES)
def thread_local(builder: ProgramBuilder, users: list[int], home: int, name: str) -> None:
    symbol, count = (
        Symbol(spell("@", builder.name(name)), "i64", is_thread_local=True),
        builder.salt(),
    )
    builder.source(home).define(symbol, f"thread_local global i64 {count}")
    for user in users:
        act = builder.act(user)
        seen = act.load(act.source.use(symbol).reference)
        builder.show(act, "thread-local", seen, count)
        act.store(act.value(f"mul i64 {seen}, 3"), symbol.reference)
        count = count * 3 & MASK


def _flag(source: Source, behaviour: int, number: int, is_first: bool) -> tuple[int, str]:
    if behaviour in (_APPEND, _APPEND_UNIQUE):
        return behaviour, source.node(f'!{{!"item {number % 2}", !{source.remark()}}}')
    if behaviour == _OVERRIDE and is_first:
        return _OVERRIDE, "i32 9"
    return (_ERROR, "i32 1") if behaviour == _OVERRIDE else (behaviour, f"i32 {number}")


@scenario(
    behaviours=some(st.sampled_from((_MAX, _MIN, _APPEND, _APPEND_UNIQUE, _OVERRIDE))),
    numbers=spread(st.integers(1, 9), least=2),
)
def module_flags(
    builder: ProgramBuilder, behaviours: list[int], numbers: list[tuple[int, int]]
) -> None:
    """Flags that merge without conflict, and named metadata that refers to a local symbol."""
    prefix = f"flag{builder.salt()}"
    for index, (home, number) in enumerate(numbers):
        source = builder.source(home)
        for behaviour in behaviours:
            if not (behaviour == _MIN and source.style.typed_pointers):  # it came with LLVM 15
                kind, value = _flag(source, behaviour, number, is_first=not index)
                name = f"{prefix}.{behaviour}"
                source.flags.setdefault(name, f'i32 {kind}, !"{name}", {value}')
        subject = source.variable("value", "i64", str(number))
        source.pin(subject)
        node = source.node(f"!{{{subject.address}, !{source.remark()}}}")
        source.named_metadata.setdefault("notes", []).append(node)
