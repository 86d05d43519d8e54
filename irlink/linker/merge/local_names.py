"""Renames the local symbols whose names another input has taken."""

from __future__ import annotations

from itertools import count

from irlink.ir.syntax import lexer

from .plan import Planner


def renamed_locals(planner: Planner) -> list[dict[str, str]]:
    """For each input, the new name of each local symbol that needs one."""
    shared, taken, unnamed = planner.resolution.entries, set[str](), count()
    all_renames = []
    for unit, plan in planner.plans.items():
        renames = {}
        for symbol in planner.resolution.unshared[unit]:
            name = symbol.name
            if name in plan.unneeded:
                continue
            if name[0] == lexer.UNNAMED:
                renames[name] = f"{lexer.UNNAMED}{next(unnamed)}"
            elif name in taken or name in shared or planner.is_made_up(name):
                renames[name] = planner.fresh_name(plan, name)
                while renames[name] in taken:
                    renames[name] = planner.fresh_name(plan, name)
            else:
                taken.add(name)
        all_renames.append({old: new for old, new in renames.items() if old != new})
    return all_renames
