"""Drops definitions, and what their headers say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from irlink.analysis import direct_callee
from irlink.ir import Alias, Constant, Function, Module, Variable
from irlink.ir.entities import Symbol
from irlink.ir.items import Directive, Item, NamedMetadata
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, attribute_key
from irlink.ir.syntax.headers import Binding
from irlink.ir.syntax.lexer import referenced_names

_PLAIN_FIELDS: dict[str, Any] = {
    "comdat": None,
    "binding": Binding(),
    "section": None,
    "partition": None,
    "align": 0,
    "personality": "",
    "gc": None,
    "prefix": "",
    "prologue": "",
    "result_attributes": NO_ATTRIBUTES,
    "attributes": NO_ATTRIBUTES,
    "metadata": (),
}


def definitions(module: Module) -> list[Symbol]:
    """Variables come last, since most lose their users with the functions."""
    symbols: list[Symbol] = [*module.functions, *module.aliases, *module.variables]
    return [symbol for symbol in symbols if symbol.is_definition]


def drop_definitions(module: Module, symbols: Sequence[Symbol]) -> None:
    """Each becomes a declaration, and goes altogether if nothing uses it."""
    # An alias, and the address of a block, can't name a declaration.
    tables = (variable for variable in module.variables if "blockaddress" in variable.text)
    users: list[Symbol] = [*module.aliases, *tables]
    dependants: defaultdict[str, list[Symbol]] = defaultdict(list)
    for user in users:
        for name in user.references:
            dependants[name].append(user)
    chosen, pending = set(symbols), list(symbols)
    while pending:
        fresh = set(dependants.pop(pending.pop().name, ())) - chosen
        chosen |= fresh
        pending += fresh
    used = referenced_names("\n".join(item.text for item in module.items if item not in chosen))
    in_order = [symbol for symbol in module.symbols.values() if symbol in chosen]
    still_used = [symbol for symbol in in_order if symbol.name in used]
    declarations = [str(symbol.header.declaration()) for symbol in still_used]
    module.remove(*chosen)
    if declarations:
        module.add("\n".join(declarations))


def unused_declarations(module: Module) -> list[Item]:
    declarations = (symbol for symbol in module.symbols.values() if not symbol.is_definition)
    return [symbol for symbol in declarations if not module.users(symbol.name)]


def directives(module: Module) -> list[Item]:
    return [*module.items_of(NamedMetadata), *module.items_of(Directive)]


def drop_items(module: Module, items: Sequence[Item]) -> None:
    module.remove(*items)


def _zero_of(variable: Variable) -> Constant:
    return Constant.zero(variable.module.spelled_out(variable.header.value_type))


def initialized(module: Module) -> list[Variable]:
    variables = (variable for variable in module.variables if variable.is_definition)
    return [variable for variable in variables if variable.initializer != _zero_of(variable)]


def drop_initializers(module: Module, variables: Sequence[Variable]) -> None:
    for variable in variables:
        variable.update(initializer=str(_zero_of(variable)))


def header_fields(module: Module) -> list[tuple[Symbol, str]]:
    symbols = [symbol for symbol in module.symbols.values() if not isinstance(symbol, Alias)]
    return [
        (symbol, name)
        for name, plain in _PLAIN_FIELDS.items()
        for symbol in symbols
        if getattr(symbol.header, name, plain) != plain
    ]


def drop_header_fields(module: Module, fields: Sequence[tuple[Symbol, str]]) -> None:
    for symbol, name in fields:
        symbol.update(**{name: _PLAIN_FIELDS[name]})


def function_attributes(module: Module) -> list[tuple[Function, str]]:
    functions = module.functions
    return [(f, attribute_key(spelling)) for f in functions for spelling in f.attributes]


def drop_function_attributes(module: Module, attributes: Sequence[tuple[Function, str]]) -> None:
    for function, key in attributes:
        function.remove_attributes(key)


def annotated_parameters(module: Module) -> list[tuple[Function, int]]:
    return [(f, a.index) for f in module.functions for a in f.arguments if a.attributes]


def drop_parameter_attributes(module: Module, places: Sequence[tuple[Function, int]]) -> None:
    for function, index in places:
        parameters = list(function.header.parameters)
        parameters[index] = parameters[index]._replace(attributes=NO_ATTRIBUTES)
        function.update(parameters=tuple(parameters))


def _is_only_called(function: Function) -> bool:
    """Whether it is enough to edit its calls when its type changes."""
    if function.name.startswith("llvm.") or function.header.variadic:
        return False
    if not all(isinstance(user, Function) for user in function.module.users(function.name)):
        return False
    return all(
        user.is_call and direct_callee(user) is function and function not in user.arguments
        for user in function.users
    )


def unused_parameters(module: Module) -> list[tuple[Function, int]]:
    functions = filter(_is_only_called, module.functions)
    return [
        (f, argument.index) for f in functions for argument in f.arguments if not argument.users
    ]


def drop_parameters(module: Module, places: Sequence[tuple[Function, int]]) -> None:
    indices = defaultdict(set)
    for function, index in places:
        indices[function].add(index)
    for function, dropped in indices.items():
        if function.is_definition:
            function.name_values()  # an argument with no name would pass its place to the next
        for user in function.users:
            kept = (a for index, a in enumerate(user.call.arguments) if index not in dropped)
            user.call = user.call._replace(arguments=tuple(kept), type=function.header.result)
        parameters = enumerate(function.header.parameters)
        function.update(parameters=tuple(p for index, p in parameters if index not in dropped))
