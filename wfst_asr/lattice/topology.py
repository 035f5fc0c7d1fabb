"""The order of a lattice's nodes and links."""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot, kernel


class EmptyLatticeError(WfstAsrError):
    """No path leads from a lattice's start to its end."""


class Order(NamedTuple):
    """The nodes and links that lie on a path, by their old numbers, in their new order."""

    nodes: np.ndarray | slice
    links: np.ndarray | slice
    source: np.ndarray
    """The links' nodes, by their new numbers."""
    target: np.ndarray
    cyclic: bool


def sort(node_count: int, source: np.ndarray, target: np.ndarray, start: int, end: int) -> Order:
    """Put the start first, the end last, and links in order of source. Unless there is a cycle, each
    link then leads to a higher number. Nodes that already have such an order keep it.
    """
    if (start, end) == (0, node_count - 1) and _is_sorted(source, target, np.zeros(node_count, bool)):
        return Order(slice(None), slice(None), source, target, False)
    live = _reached(node_count, source, target, start) & _reached(node_count, target, source, end)
    if start == end or not live[end]:
        raise EmptyLatticeError("no path leads from the start of the lattice to its end")
    nodes, links = np.flatnonzero(live), np.flatnonzero(live[source] & live[target])
    source, target = source[links], target[links]
    cyclic = False
    if not (source < target).all():
        ordered = _topological(node_count, source, target, start)
        cyclic = len(ordered) < len(nodes)
        inner = nodes[(nodes != start) & (nodes != end)]
        nodes = np.concatenate([[start], inner, [end]]) if cyclic else ordered
    rank = np.zeros(node_count, np.int32)
    rank[nodes] = np.arange(len(nodes))
    source, target = rank[source], rank[target]
    order = _counting_sort(node_count, source)
    return Order(nodes, links[order], source[order], target[order], cyclic)


def only_end(node_count: int, near: np.ndarray, far: np.ndarray) -> int:
    """The one node that is in `near` and not in `far`: the start, for sources and targets."""
    nodes = np.flatnonzero(
        (np.bincount(near, minlength=node_count) > 0) & (np.bincount(far, minlength=node_count) == 0)
    )
    if len(nodes) != 1:
        raise ValueError(f"{len(nodes)} nodes could be its start or end; give start= and end=")
    return int(nodes[0])


@hot
def _is_sorted(source: np.ndarray, target: np.ndarray, entered: np.ndarray) -> bool:
    """Whether all is in order and on a path already, as in most lattices that a program has made."""
    node, entered[0] = -1, True
    for link in range(len(source)):
        if not (0 <= source[link] - node <= 1 and entered[source[link]] and source[link] < target[link]):
            return False
        node, entered[target[link]] = source[link], True
    return 0 <= node == len(entered) - 2


@kernel
def _chains(node_count: int, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's first link, and each link's next with the same source; -1 ends a chain."""
    first, following = np.empty(node_count, np.int32), np.empty(len(source), np.int32)
    for node in range(node_count):
        first[node] = -1
    for link in range(len(source) - 1, -1, -1):
        following[link] = first[source[link]]
        first[source[link]] = link
    return first, following


@kernel
def _counting_sort(node_count: int, source: np.ndarray) -> np.ndarray:
    first, following = _chains(node_count, source)
    order, count = np.empty(len(source), np.int32), 0
    for link in first:
        while link >= 0:
            order[count] = link
            count += 1
            link = following[link]
    return order


@kernel
def _reached(node_count: int, source: np.ndarray, target: np.ndarray, start: int) -> np.ndarray:
    first, following = _chains(node_count, source)
    seen, stack = np.zeros(node_count, np.bool_), np.empty(node_count, np.int32)
    seen[start], stack[0], size = True, start, 1
    while size:
        size -= 1
        link = first[stack[size]]
        while link >= 0:
            if not seen[target[link]]:
                seen[target[link]], stack[size] = True, target[link]
                size += 1
            link = following[link]
    return seen


@kernel
def _topological(node_count: int, source: np.ndarray, target: np.ndarray, start: int) -> np.ndarray:
    """Kahn's order, which stops short at a cycle."""
    first, following = _chains(node_count, source)
    waiting, order = np.zeros(node_count, np.int32), np.empty(node_count, np.int32)
    for node in target:
        waiting[node] += 1
    order[0], done, count = start, 0, 0 if waiting[start] else 1
    while done < count:
        link = first[order[done]]
        done += 1
        while link >= 0:
            waiting[target[link]] -= 1
            if not waiting[target[link]]:
                order[count] = target[link]
                count += 1
            link = following[link]
    return order[:count]
