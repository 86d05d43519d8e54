"""The call graph against LLVM's own, and where it sees further: through casts and aliases."""

import re

import pytest

import irlink
from helpers import workloads
from helpers.tools import run_tool
from irlink.analysis import call_graph


def names(symbols):
    return [symbol.name for symbol in symbols]


@pytest.fixture(scope="module", params=["lparser.ll", "ldo.ll"])
def real(request):
    (path,) = (path for path in workloads.lua("O2") if path.name == request.param)
    return path, irlink.read(path)


def test_the_edges_are_llvms(real):
    path, module = real
    report = run_tool("opt-22", "-disable-output", "-passes=print-callgraph", path).stderr
    nodes = dict(re.findall(r"for function: '(.*?)'(.*?)\n\n", report, re.DOTALL))
    graph = call_graph(module)
    for function in module.definitions:
        called = re.findall(r"calls function '(.*?)'", nodes[function.name])
        assert names(graph.callees(function)) == list(dict.fromkeys(called))
        assert len(graph.indirect_calls(function)) == nodes[function.name].count("external node")
    for function in module.functions:
        edge = f"calls function '{function.name}'"
        assert len(graph.call_sites(function)) == sum(text.count(edge) for text in nodes.values())
        assert set(names(graph.callers(function))) == {n for n in nodes if edge in nodes[n]}


def test_the_cycles_are_llvms_and_callees_come_first(real):
    path, module = real
    report = run_tool("opt-22", "-disable-output", "-passes=print-callgraph-sccs", path).stderr
    groups = [line.split(", ") for line in re.findall(r"SCC #\d+: (.*?)(?: \(Has.*)?\n", report)]
    graph, seen = call_graph(module), set()
    found = graph.bottom_up()
    assert {frozenset(names(group)) for group in found if len(group) > 1} == {
        frozenset(group) for group in groups if len(group) > 1
    }
    for group in found:
        seen.update(group)
        assert all(seen.issuperset(graph.callees(function)) for function in group)
    assert seen == set(module.functions)


def test_casts_aliases_and_tables():
    module = irlink.parse("""
    @inner = alias void (), void ()* @leaf
    @outer = alias void (), void ()* @inner
    @table = constant void ()* @listed
    define void @leaf() { call void @outer()  ret void }
    define void @listed() { ret void }
    define void @unused() { ret void }
    define void @main() {
      call void bitcast (void ()* @outer to void (i32)*)(i32 1)
      %p = load void ()*, void ()** @table
      call void %p()
      ret void
    }""")
    leaf, listed, _, main = module.functions
    graph = call_graph(module)
    assert graph.callees(main) == [leaf] and graph.callers(leaf) == [leaf, main]
    assert [graph.target(call) for call in main.calls()] == [leaf, None]
    assert graph.function_behind(module.symbols["outer"]) is leaf
    assert graph.callers(listed) == []
    assert set(names(graph.reachable(main))) == set(module.symbols) - {"unused"}
    assert graph.is_recursive(leaf) and not graph.is_recursive(main)
    assert call_graph(module) is graph
    main.calls()[0].remove()
    assert call_graph(module).callers(leaf) == [leaf]


def test_a_cycle_of_thousands():
    count = 2000
    text = "define void @f{}() {{ call void @f{}()  ret void }}\n"
    module = irlink.parse("".join(text.format(n, (n + 1) % count) for n in range(count)))
    graph = call_graph(module)
    assert [len(group) for group in graph.bottom_up()] == [count]
    assert all(map(graph.is_recursive, module.functions))
