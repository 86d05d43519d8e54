"""irlink opt program.ll -p examples/count_accesses.py:CountAccesses"""

from dataclasses import dataclass
from typing import ClassVar

from irlink.ir import Builder, Constant, Module
from irlink.transforms import Pass


@dataclass(frozen=True)
class CountAccesses(Pass):
    """Call `void on_access(void *address, uint64_t bytes, bool is_write)` before each access."""

    name: ClassVar[str] = "count-accesses"
    hook: str = "on_access"

    def apply(self, module: Module) -> None:
        hook = module.declare(f"declare void @{self.hook}(ptr, i64, i1 zeroext)")
        for function in module.definitions:
            if function is hook:
                continue
            for access in function.instructions("load", "store", "atomicrmw", "cmpxchg"):
                is_write = access.opcode != "load"
                moved = access.value if is_write else access
                size = Constant.integer(module.layout.store_size(moved.type), 64)
                Builder.before(access).call(hook, access.pointer, size, is_write)
