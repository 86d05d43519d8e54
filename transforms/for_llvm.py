"""`--for-llvm N`: the same module, in text that an older LLVM reads."""

from __future__ import annotations

import re

from irlink.ir import lexer
from irlink.ir.module import Module

_NEWER = (
    r"[ \t]++(?:(?:memory|captures|range|nofpclass|initializes)\((?:[^()]|\([^()]*\))*+\)"
    r"|(?:dead_on_unwind|dead_on_return|writable|nocreateundeforpoison|nneg|disjoint|samesign|nusw)"
    r"(?![-\w$.:]))"
    r"|(?:(?<= trunc)|(?<=getelementptr)|(?<=inbounds))(?: n[us]w| nusw)++"
    r"|#dbg_.*"
)


def downgrade(module: Module, version: int) -> Module:
    """A copy of `module` that LLVM `version` accepts."""
    text = lexer.substitute(re.compile(_NEWER), lambda _: "", str(module))
    text = re.sub(r"(declare void @llvm\.lifetime\.\w+\.p0\()ptr", r"\1i64, ptr", text)
    text = re.sub(r"(call void @llvm\.lifetime\.\w+\.p0\()ptr", r"\1i64 -1, ptr", text)
    text = re.sub(r"(attributes #\d+ = \{)\s*\}", r'\1 "irlink" }', text)
    text = re.sub(r"splat \((\w+ [^()]*)\)", r"splat(\1)", text)
    text = re.sub(
        r"<(\d+) x (\w+)> splat\((.*?)\)",
        lambda m: f"<{m[1]} x {m[2]}> <{', '.join([m[3]] * int(m[1]))}>",
        text,
    )
    return Module(text.replace("-i128:128", "") if version < 18 else text, module.name)
