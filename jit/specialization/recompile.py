"""Compiles a loaded function again, for arguments that are known only now.

A small wrapper calls a copy of the function with the assumptions spelled out. The `specialize` pass
carries them down the calls, and O3 does the rest. Both the IR and the code are cached on disk.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from irlink.ir import entities, marks
from irlink.ir.data_layout import X86_64
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.jit.calling.forks import delaying_forks
from irlink.jit.codegen.compiler import resolve
from irlink.jit.codegen.lowering import keep_name_for_traps
from irlink.jit.kernels.contents import behind_aliases
from irlink.jit.loader.image import compile_resolved
from irlink.linker.inputs.input_module import InputModule
from irlink.llvm import codegen, judge
from irlink.support.cache import Cache, key
from irlink.support.demangle import describe
from irlink.support.diagnostics import emit, warning
from irlink.support.options import Options
from irlink.transforms.specialize.call_sites import Specialize
from irlink.transforms.trap_unreachable import TrapUnreachable

from .assumptions import Assumptions
from .extract import extract, free_for_host
from .wrappers import WRAPPER, Watched, wrap_entry_point, wrap_function

if TYPE_CHECKING:
    from irlink.jit.program import Loaded


@delaying_forks()
def _compile(
    loaded: Loaded, name: str, identity: object, wrap: Callable[[entities.Function], Watched]
) -> tuple[int, list[tuple[int, int]]]:
    """The wrapper's address, and the address and size of each variable that `wrap` named."""
    loaded.open_image()
    link = loaded.resolved.link

    def origin(merged_name: str) -> tuple[InputModule, str]:
        local = link.local_origins.get(merged_name)
        return local or (link.resolution.winners[merged_name].unit, merged_name)

    def is_loaded(merged_name: str) -> bool:
        return loaded.address_from(*origin(merged_name)) is not None

    def build() -> bytes:
        module = link.merge()
        symbol = module.symbols[name]
        target = behind_aliases(module, symbol)
        is_same = target and target.header.value_type == symbol.header.value_type
        root = target.name if target and is_same else name
        imports = extract(module, root, is_loaded)
        root = next((new for new, old in imports.items() if old == root), root)
        if module.typed_pointers:
            module.replace_text(judge.reprint(module))
        if not module.datalayout:
            module.set_directive("datalayout", X86_64)
        TrapUnreachable().apply(module)
        for each in module.definitions:
            if marks.TRAP_FUNCTION in each.text:
                merged = imports.get(each.name, each.name)
                local = link.local_origins.get(merged)
                keep_name_for_traps(each, local[1] if local else merged)
        free_for_host(module)
        function = module.function(root)
        assert function
        watched = wrap(function)
        Specialize(odr=True).apply(module)
        return marshal.dumps((bytes(module), imports, watched))

    units = [(unit.digest, unit.is_override) for unit in link.units]
    options = link.options._replace(jobs=None, override=())
    entry = key("specialised", repr((units, options, name, identity, codegen.host())))
    cache = Cache(loaded.use_cache)
    if (built := cache.get(entry)) is None:
        cache.put(entry, built := build())
    text, imports, watched = marshal.loads(built)
    if watched is None:
        reason = "it calls unknown code or follows pointers that are not its arguments"
        emit(warning(f"{describe(name)} is specialised without noalias: {reason}"))
    found = {new: loaded.address_from(*origin(old)) for new, old in imports.items()}
    addresses = {new: address for new, address in found.items() if address}
    source = Module(lexer.decode(text), f"<{name}, specialised>")
    compiled = compile_resolved(resolve([source], Options(cache=loaded.use_cache)), 3)
    spans = [(addresses[each], size) for each, size in (watched or {}).items() if each in addresses]
    return loaded.attach(compiled, addresses).addresses[WRAPPER], spans


def specialized_entry_point(
    loaded: Loaded, name: str, blocks: Sequence[Sequence[int]], is_disjoint: Sequence[bool]
) -> int:
    """The address of an entry point that is made for one dispatch's constants and bindings."""
    wrap = partial(wrap_entry_point, blocks=blocks, is_disjoint=is_disjoint)
    return _compile(loaded, name, (blocks, is_disjoint), wrap)[0]


def specialized_function(
    loaded: Loaded, name: str, assumed: Assumptions
) -> tuple[int, list[tuple[int, int]]]:
    """The address of a function made for these assumptions, and the variables that it uses."""
    return _compile(loaded, name, assumed.identity, partial(wrap_function, assumed=assumed))
