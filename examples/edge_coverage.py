"""irlink opt program.ll -p examples/edge_coverage.py:EdgeCoverage"""

from dataclasses import dataclass
from typing import ClassVar

from irlink.ir import Builder, Module
from irlink.transforms import Pass


@dataclass(frozen=True)
class EdgeCoverage(Pass):
    """Call `void on_edge(uint32_t number)` on each edge of the control-flow graph."""

    name: ClassVar[str] = "edge-coverage"
    hook: str = "on_edge"

    def apply(self, module: Module) -> None:
        hook = module.declare(f"declare void @{self.hook}(i32)")
        edges = [
            (source, target)
            for function in module.definitions
            if function is not hook
            for source in function.blocks
            for target in dict.fromkeys(source.successors)
            # No block can go before the pad of a Windows exception handler.
            if target.pad is None or target.pad.opcode == "landingpad"
        ]
        for number, (source, target) in enumerate(edges):
            between = source.function.split_edge(source, target)
            Builder.at_end(between).call(hook, number)
