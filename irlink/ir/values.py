"""Local values: telling them from types, which share the `%` sigil, and renaming them."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

from irlink.ir.syntax.cursor import starts_type
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.lexer import CLOSERS, OPENERS, TOKEN, UNNAMED, name_of, references, spell
from irlink.ir.syntax.operations import BINARY_OPCODES
from irlink.ir.syntax.types import VOID

from .entities import Function
from .instruction import Instruction

_NO_RESULT = frozenset(
    """store fence ret br switch indirectbr resume catchret cleanupret unreachable
    uselistorder""".split()  # noqa: SIM905
)
_BEFORE_A_TYPE = frozenset(("(", "{", "<", "x", "to", "catch", "filter"))
_BEFORE_A_VALUE = frozenset(("within", "from", "label"))


def value_offsets(instruction: Instruction) -> set[int]:
    """The offsets of the `%` tokens that are values, judged by the token before each."""
    opcode, text = instruction.opcode, instruction.text
    offsets = set()
    previous, brackets, seen_type = "", list[str](), False
    for found in TOKEN.finditer(text, len(instruction.result)):
        token = found[1]
        if token[:1] == "%":
            if previous in (",", "["):
                is_pair = opcode in BINARY_OPCODES or opcode in ("icmp", "fcmp")
                is_value = (is_pair and not brackets) or (opcode == "phi" and brackets == ["["])
            elif previous in _BEFORE_A_VALUE:
                is_value = True
            else:
                is_value = previous not in _BEFORE_A_TYPE and bool(seen_type or brackets)
            if is_value:
                offsets.add(found.start(1))
        seen_type = seen_type or (not brackets and starts_type(token))
        if token in OPENERS:
            brackets.append(token)
        elif token in CLOSERS and brackets:
            brackets.pop()
        previous = token
    return offsets


def _uses(instruction: Instruction, type_names: Container[str]) -> Iterator[tuple[str, int]]:
    skip = len(instruction.result)
    mentions = [(name, at) for name, at in references(instruction.text, "%") if at >= skip]
    if any(name in type_names for name, _ in mentions):
        values = value_offsets(instruction)
        mentions = [(name, at) for name, at in mentions if name not in type_names or at in values]
    yield from mentions


def uses(instruction: Instruction) -> list[str]:
    """The local values and labels that an instruction uses, in order, spelled as `%x`."""
    return [spell("%", name) for name, _ in _uses(instruction, instruction.function.module.types)]


def canonical(local: str) -> str:
    """One spelling for a local, so that `%"x"` and `%x` compare equal."""
    return spell("%", name_of(local))


def replace_uses(instruction: Instruction, replacements: Mapping[str, str]) -> None:
    """Put `replacements["%x"]`, a value's text, wherever the instruction uses `%x`."""
    text = instruction.text
    pieces, position = [], 0
    for name, offset in _uses(instruction, instruction.function.module.types):
        replacement = replacements.get(spell("%", name))
        token = TOKEN.match(text, offset)
        if replacement is not None and token:
            pieces += [text[position:offset], replacement]
            position = token.end()
    if pieces:
        instruction.text = "".join(pieces) + text[position:]


def has_result(instruction: Instruction) -> bool:
    """Whether it makes a value. One with no `%x =` before it still takes a number."""
    if instruction.result:
        return True
    if instruction.is_call:
        return instruction.call.function_type.result != VOID
    return not instruction.is_debug_record and instruction.opcode not in _NO_RESULT


def local_names(function: Function) -> set[str]:
    """Every parameter, label and result that the text spells out."""
    spelled = [parameter.value for parameter in function.header.parameters]
    for block in function.blocks:
        spelled += [block.label, *(instruction.result for instruction in block.instructions)]
    return {canonical(local) for local in spelled if local}


def fresh_local(taken: set[str], wanted: str) -> str:
    """A local such as `%wanted` or `%wanted.1` that is not in `taken`, to which it is added."""
    local, number = spell("%", wanted), 0
    while local in taken:
        number = number + 1 if number < 9 else max(number + 1, len(taken))  # never a long search
        local = spell("%", f"{wanted}.{number}")
    taken.add(local)
    return local


def rename_locals(function: Function, names: Mapping[str, str]) -> None:
    """Rename parameters, labels and results, with their uses inside the function."""

    def renamed(local: str) -> str:
        return names.get(canonical(local), local) if local else local

    parameters = function.header.parameters
    function.update(parameters=tuple(p._replace(value=renamed(p.value)) for p in parameters))
    for block in function.blocks:
        block.label = renamed(block.label)
        for instruction in block.instructions:
            replace_uses(instruction, names)
            if (result := renamed(instruction.result)) != instruction.result:
                instruction.text = result + instruction.text[len(instruction.result) :]


def numbered_parameters(function: Function) -> Iterator[Parameter]:
    """A definition's parameters, with the numbers that the text leaves out."""
    number = -1
    for each in function.header.parameters:
        if not each.value or each.value[1:].isdigit():
            number = int(each.value[1:]) if each.value else number + 1
            each = each._replace(value=f"%{number}")
        yield each


def name_values(function: Function) -> None:
    """Give each numbered or nameless local a name, so that code can be moved, added and removed.

    Not for a function whose numbered blocks a `blockaddress` takes.
    """
    taken = local_names(function)
    names: dict[str, str] = {}
    next_number = 0

    def numbered(local: str) -> str:
        nonlocal next_number
        name = name_of(local) if local else UNNAMED + str(next_number)
        if name.startswith(UNNAMED):
            next_number = int(name[1:]) + 1
            names[spell("%", name)] = fresh_local(taken, "v" + name[1:])
        return local or spell("%", name)

    parameters = function.header.parameters
    function.update(parameters=tuple(p._replace(value=numbered(p.value)) for p in parameters))
    for block in function.blocks:
        block.leading = block.leading if block.label else "\n"
        block.label = numbered(block.label)
        for instruction in block.instructions:
            if instruction.result:
                numbered(instruction.result)
            elif has_result(instruction):
                instruction.text = f"{numbered('')} = {instruction.text}"
    rename_locals(function, names)
