"""Questions about code that a pass may ask.

Each analysis of a function or a module is kept until that is edited, so ask again after an edit.
Each says whether it means *may* or *must*, and what it answers if it gives up.
"""

from .cached import until_edited
from .call_graph import CallGraph, call_graph
from .calls import call_attributes, callee_name, calls_any, direct_callee
from .dominators import DominatorTree, dominators
from .effects import Access, Effects, Use, effects
from .loops import Loop, LoopNest, loops
from .order import Order, order
from .pointer_flow import ELSEWHERE, Node, PointerFlow, pointer_flow
from .stack_slots import Merge, StackSlots, stack_slots
from .trail import Trail, trail
from .uses import dependencies, dependents

__all__ = [
    "ELSEWHERE",
    "Access",
    "CallGraph",
    "DominatorTree",
    "Effects",
    "Loop",
    "LoopNest",
    "Merge",
    "Node",
    "Order",
    "PointerFlow",
    "StackSlots",
    "Trail",
    "Use",
    "call_attributes",
    "call_graph",
    "callee_name",
    "calls_any",
    "dependencies",
    "dependents",
    "direct_callee",
    "dominators",
    "effects",
    "loops",
    "order",
    "pointer_flow",
    "stack_slots",
    "trail",
    "until_edited",
]
