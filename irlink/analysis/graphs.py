"""Walks of a graph that is given as a function from a node to its neighbours. None recurses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def closure(seeds: Iterable[T], step: Callable[[T], Iterable[T]]) -> list[T]:
    """The seeds and all that they lead to, each once, nearest first."""
    found = list(dict.fromkeys(seeds))
    seen = set(found)
    for node in found:  # the list grows as it is read
        for neighbour in step(node):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found


def components(seeds: Iterable[T], step: Callable[[T], Iterable[T]]) -> Iterator[list[T]]:
    """The strongly connected components that the seeds lead to, each after those it leads to.

    This is Gabow's path-based algorithm.
    """
    open_nodes: list[T] = []
    places: dict[T, int] = {}  # in `open_nodes`; -1 once the node's component is finished
    starts: list[int] = []  # where each unfinished component begins in `open_nodes`
    path = [(-1, iter(seeds))]
    while path:
        for node in path[-1][1]:
            if node not in places:
                places[node] = len(open_nodes)
                starts.append(len(open_nodes))
                path.append((len(open_nodes), iter(step(node))))
                open_nodes.append(node)
                break
            while 0 <= places[node] < starts[-1]:
                starts.pop()
        else:
            place, _ = path.pop()
            if starts and starts[-1] == place:
                component = open_nodes[starts.pop() :]
                del open_nodes[place:]
                places.update(dict.fromkeys(component, -1))
                yield component
