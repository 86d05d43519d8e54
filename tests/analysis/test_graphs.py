import random

from irlink.analysis.graphs import closure, components


def test_components_are_the_nodes_that_lead_to_each_other_and_come_last_first():
    choose = random.Random(1)
    for _ in range(200):
        graph = {node: choose.sample(range(9), choose.randrange(3)) for node in range(9)}
        reached = {node: set(closure([node], graph.get)) for node in graph}
        done = set()
        for component in components(graph, graph.get):
            first = component[0]
            assert set(component) == {node for node in reached[first] if first in reached[node]}
            assert done.isdisjoint(component)
            done.update(component)
            assert reached[first] <= done
        assert done == set(graph)


def test_a_long_chain_needs_no_recursion():
    def step(node):
        return [node + 1] if node < 20_000 else []

    assert closure([0], step) == list(range(20_001))
    assert next(components([0], step)) == [20_000]
