"""Cuts one function, and all that it may call, out of a loaded program, to be compiled again.

The copy must be the same program: it shares every variable, and every address that code could
compare. So a symbol in it is one of three things. A function that is only called is a private copy.
A constant, or a function whose address is taken, is `available_externally`: its contents may be
folded in, but its address is the loaded one. Anything else is only declared.
"""

from __future__ import annotations

from collections.abc import Callable

from irlink.ir import marks
from irlink.ir.entities import Function, Symbol, Variable
from irlink.ir.fast_edits import named_as_values
from irlink.ir.items import Comdat, MetadataBlock, NamedMetadata
from irlink.ir.metadata import node_references
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Binding
from irlink.ir.syntax.types import Type, Vector, opaque
from irlink.llvm import codegen
from irlink.transforms.specialize.call_sites import obstacle

_HINDRANCES = ("optnone", "noinline", "optsize", "minsize", '"frame-pointer"')
_TARGET = ('"target-cpu"', '"tune-cpu"', '"target-features"')
# The optimiser leaves these on the loops that it has finished with.
_FINISHED_LOOP = ("llvm.loop.isvectorized", "llvm.loop.unroll.disable")


def _has_useful_contents(symbol: Symbol) -> bool:
    if isinstance(symbol, Variable):
        header = symbol.header
        is_fixed = header.is_constant and not header.externally_initialized
        has_labels = "blockaddress" in header.initializer
        return is_fixed and symbol.is_definition and not (header.binding.thread_local or has_labels)
    return (
        isinstance(symbol, Function)
        and symbol.is_definition
        and symbol.linkage != "available_externally"
        and not symbol.attributes.only((marks.STUB, "naked"))
        and obstacle(symbol) is None
    )


def _reached(module: Module, root: str, is_loaded: Callable[[str], bool]) -> dict[str, bool]:
    """The symbols that are needed, and whether the contents of each are."""
    found, pending = {}, [root]
    while pending:
        if (name := pending.pop()) not in found:
            symbol = module.symbols[name]
            found[name] = _has_useful_contents(symbol)
            if found[name]:
                pending += sorted(symbol.references)
            elif symbol.binding.is_local and not is_loaded(name):
                return {root: False}  # it can be neither copied nor called, so nothing is copied
    return found


def extract(module: Module, root: str, is_loaded: Callable[[str], bool]) -> dict[str, str]:
    """Reduce a merged program to `root`. Gives the old name of each symbol to be imported."""
    reached = _reached(module, root, is_loaded)
    taken = named_as_values(
        "\n".join(module.symbols[name].text for name in reached if reached[name])
    )
    for item in module.items:
        if isinstance(item, (MetadataBlock, NamedMetadata)):
            reached = dict.fromkeys(sorted(lexer.referenced_names(item.text)), False) | reached
    module.remove(
        *(symbol for name, symbol in module.symbols.items() if name not in reached),
        *module.items_of(Comdat),
        *module.directives("asm"),
        *module.directives("uselistorder"),
    )
    imports: dict[str, str] = {}
    for name, has_contents in reached.items():
        symbol = module.symbols[name]
        binding = symbol.binding
        is_copy = isinstance(symbol, Function) and name not in taken
        if has_contents and (is_copy or not is_loaded(name)):
            symbol.update(binding=binding.with_linkage("internal"), comdat=None)
            continue
        # A local's name may be that of something else in the process.
        imports[f"irlink.import.{len(imports)}" if binding.is_local else name] = name
        if has_contents:
            symbol.update(binding=Binding("available_externally"), comdat=None)
        elif symbol.is_definition:
            symbol.text = str(symbol.header.declaration())
    module.rename({old: new for new, old in imports.items() if old != new})
    module.replace_text(str(module))  # an alias that is now declared is another kind of entity
    return imports


def _is_wide(module: Module, type_: Type) -> bool:
    """Whether the way in which it is passed depends on the CPU's features."""
    found = False

    def visit(each: Type) -> Type:
        nonlocal found
        each = module.resolve(each)
        found = found or (isinstance(each, Vector) and module.layout.bits(each) > 128)
        return each.map(visit)

    visit(opaque(type_))
    return found


def _may_retarget(module: Module) -> bool:
    calls = (each.call for f in module.definitions for each in f.calls() if "<" in each.text)
    types = [f.header.value_type for f in module.definitions]
    types += [call.function_type for call in calls if not call.callee.startswith("@llvm.")]
    return not any(_is_wide(module, each) for each in types)


def _reopen_loops(function: Function) -> None:
    """With constant bounds, a loop that was only the remainder of another is worth another look."""
    metadata = function.module.metadata
    for branch in function.instructions("br"):
        if loop := branch.attachment("!llvm.loop"):
            for hint in node_references(metadata.text(loop)):
                if any(mark in metadata.text(hint) for mark in _FINISHED_LOOP):
                    metadata[hint] = '!{!"irlink.reopened"}'


def free_for_host(module: Module) -> None:
    """Take away what would keep O3 from making the best code for this CPU."""
    may_retarget, host = _may_retarget(module), codegen.host()
    for function in module.definitions:
        attributes = function.attributes
        # A function that tests the CPU before it is called may need more than this one has.
        needed = (attributes.value('"target-features"') or "").split(",")
        fits = not {"-" + each[1:] for each in needed if each[:1] == "+"} & set(
            host.features.split(",")
        )
        function.remove_attributes(*_HINDRANCES, *_TARGET * (may_retarget and fits))
        _reopen_loops(function)
