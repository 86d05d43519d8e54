"""Keeps an AMDGPU module's code object version, which says where its hidden arguments are.

Each LLVM has a default of its own, so the version is always spelled out. Version 6 has the hidden
arguments of 5, and 4 has others.
"""

from __future__ import annotations

from collections.abc import Sequence

from irlink.ir.entities import Function
from irlink.ir.metadata import Node
from irlink.ir.upgrades import CODE_OBJECT_FLAG, Behaviour, current_flag_name, flag_name_in

from .draft import Draft
from .editing import FLAGS, as_module, extend_list, flag_number, flag_references, set_flag

_DEFAULT = 600  # LLVM 22's
# The first LLVM that makes each version when the module asks for it.
_FIRST_TO_MAKE = {500: 17, 600: 19}
_HIDDEN_ARGUMENTS = "llvm.amdgcn.implicitarg.ptr"


def _may_read_hidden_arguments(function: Function) -> bool:
    """A device library's function reads them by the version that the module was compiled for."""
    is_external = not (function.is_definition or function.name.startswith("llvm."))
    return is_external or function.name == _HIDDEN_ARGUMENTS


def keep_code_object_version(draft: Draft, _: Sequence[str]) -> None:
    if draft.target.architecture != "amdgcn" or "amdhsa" not in draft[draft.setting("triple")]:
        return
    with as_module(draft) as module:
        flags = {current_flag_name(name): node for name, node in flag_references(module).items()}
        flag = flags.get(CODE_OBJECT_FLAG)
        version = (flag and flag_number(module, flag)) or _DEFAULT
        if version == 600 and draft.version < _FIRST_TO_MAKE[600]:
            version = 500
        if version == 500 and draft.version < _FIRST_TO_MAKE[500]:
            version = 400
            for function in filter(_may_read_hidden_arguments, module.functions):
                reason = (
                    f"'{function.name}' may read hidden arguments, and LLVM {draft.version} "
                    "lays those out for version 4: compile with -mcode-object-version=4"
                )
                if module.users(function.name) not in ([], [function]):
                    draft.refuse(function.offset, CODE_OBJECT_FLAG, reason, _FIRST_TO_MAKE[500])
        if not flag:
            flag = module.metadata.add(Node("", (f"i32 {Behaviour.ERROR:d}",)))
            extend_list(module, FLAGS, [flag])
        set_flag(module, flag, flag_name_in(draft.version, CODE_OBJECT_FLAG), version)
