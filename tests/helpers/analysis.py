"""Small functions for the analyses to look at."""

import irlink


def function_of(body, others=""):
    """`@f(ptr %p, ptr %other, i1 %c, i64 %n)` with this body, which LLVM has found valid."""
    module = irlink.parse(
        f"{others}\ndefine void @f(ptr %p, ptr %other, i1 %c, i64 %n) {{\n"
        f"entry:\n{body}\nret void\n}}"
    )
    module.verify()
    return module.function("f")


def named(function, name):
    (value,) = (v for v in (*function.arguments, *function.instructions()) if v.name == name)
    return value
