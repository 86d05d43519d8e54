"""The attributes that change how an argument or a result travels. All others are hints."""

from __future__ import annotations

from .attributes import Attributes

EXTENSIONS = ("zeroext", "signext")
# Each names the type of the memory that the pointer stands for.
IN_MEMORY = ("byval", "sret", "inalloca", "preallocated", "byref")
# Each has a register of its own.
ROLES = ("nest", "swiftself", "swifterror", "swiftasync")
# Those that name no type.
FLAGS = frozenset((*EXTENSIONS, *ROLES, "inreg", "alignstack"))
# The argument must be a stack slot that was made for it, so no plain pointer can be passed.
NEEDING_OWN_SLOT = ("swifterror", "inalloca", "preallocated")

_RELEVANT = FLAGS.union(IN_MEMORY)


def relevant(attributes: Attributes) -> Attributes:
    return attributes.only(_RELEVANT) if attributes else attributes


def travelling(attributes: Attributes) -> Attributes:
    """As `relevant`, with the `align` of a `byval`, which places the copy on the stack."""
    kept = relevant(attributes)
    return Attributes((*kept, *attributes.only(["align"]))) if kept.has("byval") else kept
