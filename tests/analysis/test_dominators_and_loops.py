"""Dominators and loops against LLVM's own, on real code and on random control flow."""

import random
import re

import pytest

import irlink
from helpers import workloads
from helpers.tools import run_tool
from irlink.analysis import dominators, loops


def function_of(*targets):
    """A function whose block `n` branches to the blocks in `targets[n]`."""
    blocks = []
    for number, (first, *others) in enumerate(labels or [None] for labels in targets):
        cases = " ".join(f"i32 {case}, label %b{label}" for case, label in enumerate(others))
        end = "ret void" if first is None else f"switch i32 %k, label %b{first} [{cases}]"
        blocks.append(f"b{number}: {end}\n")
    return f"(i32 %k) {{\n{''.join(blocks)}}}\n"


def parsed(*targets):
    return irlink.parse("define void @f" + function_of(*targets)).function("f")


@pytest.fixture(scope="module", params=["random", "lua", "googletest"])
def code(request, tmp_path_factory):
    """A file and its module. Random graphs have dead blocks and cycles with several entries."""
    path = tmp_path_factory.mktemp("flow") / "a.ll"
    if request.param == "random":
        pick, text = random.Random(1), ""
        for number in range(300):
            size = pick.randint(2, 30)
            targets = (pick.choices(range(1, size), k=pick.randint(0, 3)) for _ in range(size))
            text += f"define void @f{number}{function_of(*targets)}"
        path.write_text(text)
    else:
        name = {"lua": "lvm.ll", "googletest": "gtest-port.ll"}[request.param]
        (source,) = (p for p in getattr(workloads, request.param)("O2") if p.name == name)
        run_tool("opt-22", "-S", "-passes=instnamer", source, "-o", path)
    return path, irlink.read(path)


def printed(code, analysis, heading):
    """Each function, with the lines that LLVM prints for it."""
    path, module = code
    done = run_tool("opt-22", "-disable-output", f"-passes=print<{analysis}>", path)
    _, *reports = (done.stdout + done.stderr).split(heading)
    return zip(module.definitions, (report.splitlines()[1:] for report in reports), strict=True)


def labels(blocks):
    return {block.label for block in blocks}


def test_the_tree_is_llvms(code):
    for function, lines in printed(code, "domtree", "DominatorTree for function"):
        expected, path = {}, [None]
        for depth, label in re.findall(r"\[(\d+)\] (%\S+)", "\n".join(lines)):
            path[int(depth) :] = [label]
            expected[label] = path[-2]
        tree = dominators(function)
        assert {b.label: tree.parent(b) and tree.parent(b).label for b in tree} == expected


def test_the_frontiers_are_llvms(code):
    for function, lines in printed(code, "domfrontier", "DominanceFrontier for function"):
        rows = (re.findall(r"%\S+", line) for line in lines)
        tree = dominators(function)
        found = {block.label: labels(tree.frontier(block)) for block in tree}
        assert found == {block: set(frontier) for block, *frontier in rows}


def test_the_loops_are_llvms(code):
    count = 0
    for function, lines in printed(code, "loops", "Loop info for function"):
        expected = {}
        for depth, text in re.findall(r"Loop at depth (\d+) containing: (.*)", "\n".join(lines)):
            blocks = re.findall(r"(%[^,<]+)([^,]*)", text)
            expected[blocks[0][0]] = (
                int(depth),
                {label for label, _ in blocks},
                {label for label, marks in blocks if "latch" in marks},
                {label for label, marks in blocks if "exiting" in marks},
            )
        found = {}
        for loop in loops(function):
            parts = map(labels, (loop.blocks, loop.latches, loop.exiting))
            found[loop.header.label] = (loop.depth, *parts)
            assert labels(b for b in function.blocks if b in loop) == labels(loop.blocks)
        assert found == expected
        count += len(found)
    assert count > 5


def test_dominance_is_ancestry_in_the_tree(code):
    for function in code[1].definitions[:60]:
        tree = dominators(function)
        for block in list(tree)[-30:]:
            above = [block]
            while tree.parent(above[-1]):
                above.append(tree.parent(above[-1]))
            assert {b for b in function.blocks if tree.dominates(b, block)} == set(above)


def test_every_operand_of_valid_code_is_available(code):
    for function in code[1].definitions:
        tree = dominators(function)
        for user in function.instructions():
            if user.opcode != "phi":
                assert all(tree.is_available(operand, user) for operand in user.operands)


def test_a_value_is_not_available_too_early():
    function = irlink.parse("""declare i32 @g()
    define i32 @f(i1 %c) personality ptr null {
    entry: %a = invoke i32 @g() to label %next unwind label %pad
    next: %b = add i32 %a, 1  br i1 %c, label %again, label %join
    again: %d = invoke i32 @g() to label %join unwind label %pad
    join: ret i32 %b
    pad: %e = landingpad i32 cleanup  ret i32 0
    }""").function("f")
    a, b, branch, d, returns, _, unwound = function.instructions()
    tree = dominators(function)
    assert tree.is_available(a, b) and tree.is_available(b, branch)
    assert not tree.is_available(b, b) and not tree.is_available(d, returns)
    assert tree.dominates(a, unwound) and not tree.is_available(a, unwound)
    assert tree.dominates(b.block, b) and not tree.dominates(b, b.block)
    assert tree.common_dominator(d.block, returns.block) is b.block
    assert tree.common_dominator(d.block, returns.block, unwound.block) is a.block


def test_the_parts_of_a_loop():
    function = parsed([1], [2], [3, 4], [3, 2], [1, 5], [])
    entry, first, second, third, latch, end = function.blocks
    nest = loops(function)
    outer, middle, inner = nest
    assert nest.top_level == [outer] and outer.children == [middle] and inner.parent is middle
    assert [loop.preheader for loop in nest] == [entry, first, None]
    assert [loop.exits for loop in nest] == [[end], [latch], [second]]
    assert [nest.depth(block) for block in function.blocks] == [0, 1, 2, 3, 1, 0]
    assert third.terminator in outer and function.arguments[0] not in outer


def test_a_cycle_with_two_entries_is_no_loop_but_repeats():
    function = parsed([1, 2], [2], [1, 3], [])
    nest = loops(function)
    assert not nest and list(map(nest.may_repeat, function.blocks)) == [False, True, True, False]


def test_results_last_until_an_edit():
    function = parsed([1], [1, 2], [])
    tree, nest = dominators(function), loops(function)
    assert dominators(function) is tree and loops(function) is nest
    latch = function.split_edge(function.blocks[1], function.blocks[1])
    assert latch in dominators(function) and latch in loops(function).top_level[0]
    with pytest.raises(ValueError, match="not in the function"):
        tree.dominates(latch, latch)


def test_loops_may_nest_thousands_deep():
    depth = 2000
    down = [[number + 1] for number in range(depth + 1)]
    up = [[depth - number, depth + number + 2] for number in range(depth)]
    function = parsed(*down, *up, [])
    assert loops(function).depth(function.blocks[depth]) == depth
    assert dominators(function).dominates(function.blocks[1], function.blocks[-1])


def test_only_an_edit_of_the_control_flow_builds_them_again():
    function = parsed([1], [1, 2], [])
    entry, loop, end = function.blocks
    tree, nest = dominators(function), loops(function)
    first = loop.terminator.insert_before("%x = add i32 %k, 1")
    assert tree.dominates(first, loop.terminator)
    second = first.insert_before("%y = add i32 %k, 2")
    assert tree.dominates(second, first) and not tree.dominates(first, second)
    first.move_before(second)
    function.arguments[0].name = "key"
    assert tree.dominates(first, second) and not tree.dominates(second, first)
    assert dominators(function) is tree and loops(function) is nest

    between = function.split_edge(entry, loop)
    assert dominators(function).parent(loop) is between
    loop.terminator.operands[1] = end
    assert not loops(function)
    loop.replace_all_uses_with(end)
    assert loop not in dominators(function)
    between.terminator.text = f"br label {loop}"
    assert dominators(function).parent(end) is loop
