"""One function's body, turned into steps once so that it can run on many inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from irlink.ir import Argument, Block, Constant, Function, Instruction, Value
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.types import opaque

from . import operations, promises
from .promises import Contract
from .run import Exit, OutOfSteps, Run, Unwind
from .values import Action, Address, Datum, Mark, Undefined, Unsupported

if TYPE_CHECKING:
    from .program import Program


_NOWHERE = -1  # the last of a call's values is spare


class _Step(NamedTuple):
    action: Action
    result: int  # this and the operands are places in a call's list of values
    operands: list[int]


class _Code(NamedTuple):
    """A block. The last step is its terminator's, which gives the next block or the result."""

    entries: dict[Block, list[_Step]]  # what the phis do, for each predecessor
    steps: list[_Step]
    on_unwind: Block | None


def keeping(
    contract: Contract, run: Run, values: Sequence[Datum], body: Callable[[list[Datum]], Datum]
) -> Datum:
    """Run a call's body, and hold it to a contract."""
    arguments, scope = contract.enter(run, values)
    if scope:
        run.scopes.append(scope)
    try:
        result = body(arguments)
    except (Exit, Unwind) as ending:
        contract.check_ending("exit" if isinstance(ending, Exit) else "unwind")
        raise
    finally:
        if scope:
            run.scopes.pop()
    if scope and type(result) is Address:
        scope.check_escape(result)
    elif scope and run.is_source and type(result) is Mark and contract.returns_a_pointer:
        scope.check_unknown_escape()
    return contract.leave(run, arguments, result)


def _same(_: Run, value: Datum = None) -> Datum:
    return value


def _unwind(*_: Datum) -> None:
    raise Unwind


def _unreachable(_: Run) -> None:
    raise Undefined("it reaches 'unreachable'")


def _branch(run: Run, condition: Datum, taken: Block, other: Block) -> Block:
    return taken if (run.decide(condition, 2) if type(condition) is Mark else condition) else other


def _switch(run: Run, value: Datum, default: Block, *cases: Datum) -> Datum:
    if type(value) is Mark:
        return (default, *cases[1::2])[run.decide(value, len(cases) // 2 + 1)]
    return dict(zip(cases[::2], cases[1::2], strict=True)).get(value, default)


class Routine:
    def __init__(self, program: Program, function: Function) -> None:
        self._program, self._function = program, function
        self._places: dict[Value, int] = {a: a.index for a in function.arguments}
        self._parameters = len(self._places)
        self._values: list[Datum] = [None] * self._parameters
        self._has_undef = False
        self._copied = [
            (argument.index, program.layout.size(parse_type(type_)))
            for argument in function.arguments
            if (type_ := argument.attributes.value("byval"))
        ]
        self._entry = function.blocks[0]
        self._code = {block: self._block(block) for block in function.blocks}

    def _place(self, value: Value) -> int:
        if value not in self._places:
            self._places[value] = len(self._values)
            if isinstance(value, Instruction | Argument | Block):
                self._values.append(value if isinstance(value, Block) else None)
            else:
                self._has_undef |= isinstance(value, Constant) and "undef" in value.text
                self._values.append(self._program.constant(value))
        return self._places[value]

    def _block(self, block: Block) -> _Code:
        entries: dict[Block, list[_Step]] = {}
        steps, on_unwind = [], None
        for instruction in block.instructions:
            if instruction.opcode == "phi":
                flags = instruction.flags
                action = operations.flagged_value(instruction.type, flags) if flags else _same
                for value, source in instruction.incoming:
                    step = _Step(action, self._place(instruction), [self._place(value)])
                    entries.setdefault(source, []).append(step)
            elif instruction.is_call:
                steps.append(self._call(instruction))
                if instruction.is_terminator:
                    normal, *others = block.successors
                    steps.append(_Step(_same, _NOWHERE, [self._place(normal)]))
                    on_unwind = others[0] if instruction.opcode == "invoke" else None
            elif not instruction.is_debug:
                places = [self._place(operand) for operand in instruction.operands]
                steps.append(_Step(self._action(instruction), self._place(instruction), places))
        return _Code(entries, steps, on_unwind)

    def _action(self, instruction: Instruction) -> Action:
        if instruction.is_terminator:
            return self._terminator(instruction)
        plain, operation = self._program.plain, instruction.operation
        if operation.orderings and 'syncscope("singlethread")' in instruction.text:
            operation = operation._replace(flags=operation.flags | {"singlethread"})
        types = [plain(operand.type) for operand in operation.operands if operand.type]
        result = plain(instruction.type)
        action = operations.action_of(operation, types, result, self._program.layout)
        if check := promises.of_value(promises.of_metadata(instruction), result):
            return lambda run, *values: check(run, action(run, *values))
        return action

    def _terminator(self, instruction: Instruction) -> Action:
        def jump(_: Run, address: Datum, *targets: Block) -> Block:
            label = self._program.labels.get(address.number) if type(address) is Address else None
            for target in targets:
                if str(target) == label:
                    return target
            raise Undefined("an indirectbr goes to none of its targets")

        successors = instruction.block.successors
        match instruction.opcode:
            case "ret":
                return _same
            case "br" if len(successors) == 2:
                return _branch
            case "switch":
                return _switch
            case "indirectbr":
                return jump
            case "unreachable":
                return _unreachable
        # Every handler catches every exception, so the pads and their returns only go on.
        return (lambda *_: successors[0]) if successors else _unwind

    def _call(self, instruction: Instruction) -> _Step:
        program, call, callee = self._program, instruction.call, instruction.callee
        parameters = [(program.plain(each.type), each.attributes) for each in call.arguments]
        result = program.plain(instruction.type)
        promised = call.result_attributes.adding(*promises.of_metadata(instruction))
        contract = Contract(instruction.attributes, parameters, (result, promised))
        places = [self._place(argument) for argument in instruction.arguments]
        if isinstance(callee, Constant) and callee.opcode == "asm":
            if '"", ' not in callee.text or instruction.has_result:
                raise Unsupported("inline assembly")
            return _Step(_same, self._place(instruction), [])
        if isinstance(callee, Function) and callee.name.startswith("llvm."):
            types = [type_ for type_, _ in parameters]
            action = operations.intrinsic(callee.name, types, result, instruction.flags)

            def intrinsic(run: Run, *values: Datum) -> Datum:
                return keeping(contract, run, values, lambda given: action(run, *given))

            return _Step(intrinsic, self._place(instruction), places)
        signature = opaque(instruction.function_type)
        is_tail = call.tail in ("tail", "musttail")
        is_tail &= not any(attributes.has("byval") for _, attributes in parameters)
        flagged = operations.flagged_value(result, instruction.flags) if call.flags else _same

        def ordinary(run: Run, address: Datum, *values: Datum) -> Datum:
            function = program.function_at(address)
            if function.header.convention != call.convention:
                raise Undefined("a call and its callee have different conventions")
            if function.header.value_type != signature:
                raise Undefined("a call and its callee have different types")
            # A tail call may not touch its caller's stack.
            hidden = {s for s in run.stack if is_tail and s.depth == len(run.callers)} - run.dead
            run.dead |= hidden
            made = keeping(contract, run, values, lambda given: program.call(run, function, given))
            run.dead -= hidden
            return flagged(run, made)

        return _Step(ordinary, self._place(instruction), [self._place(callee), *places])

    def execute(self, run: Run, arguments: Sequence[Datum]) -> Datum:
        values = [*self._values, None]
        values[: self._parameters] = arguments[: self._parameters]
        height = len(run.stack)
        run.has_undef |= self._has_undef and run.is_source
        run.callers.append(self._function.name)
        run.variadic.append(arguments[self._parameters :])
        try:
            for index, size in self._copied:
                original, values[index] = values[index], run.allocate(size, 16)
                run.write(values[index], run.read_for_callee(original, size))
            return self._follow(run, values)
        finally:
            run.callers.pop()
            run.variadic.pop()
            run.dead.update(run.stack[height:])
            del run.stack[height:]

    def _follow(self, run: Run, values: list[Datum]) -> Datum:
        block = previous = self._entry
        while True:
            entries, steps, on_unwind = self._code[block]
            run.steps -= len(steps)
            if run.steps < 0:
                raise OutOfSteps
            if entries:
                phis = entries[previous]
                made = [action(run, values[operands[0]]) for action, _, operands in phis]
                for phi, value in zip(phis, made, strict=True):
                    values[phi.result] = value
            for step in steps:
                action, result, operands = step
                try:
                    values[result] = last = action(run, *[values[place] for place in operands])
                except Unwind:
                    if on_unwind is None or step is not steps[-2]:
                        raise
                    last = on_unwind
                    break
            if type(last) is not Block:
                return last
            previous, block = block, last
