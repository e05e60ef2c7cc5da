"""A fill-reducing order, and its supernodes. Python runs this module.

It works on the graph of *nodes*, which are sets of unknowns that all occur in the same residuals, as a pose's do.
"""

from typing import NamedTuple

import numpy as np

from wengert.library.solvers.superlu import SparseMatrix
from wengert.library.support.types import Array

SCATTER_COST, UPDATE_COST = 8, 1500
"""In floating-point operations: of putting an entry of an update in its place, for each of the two that it stands for,
and of starting an update."""


class Supernodes(NamedTuple):
    """In the order of elimination."""

    members: list[list[int]]
    below: list[list[int]]
    """The later nodes at which each has rows."""


def supernodes(graph: SparseMatrix, sizes: Array) -> Supernodes:
    """For a symmetric pattern of nodes, with so many unknowns in each."""
    from scipy.sparse import csr_array, triu
    from scipy.sparse.csgraph import depth_first_order

    order, count = _minimum_degree(graph), len(sizes)
    later = triu(graph[order][:, order], 1, "csr")
    members, below = _eliminate(later.indptr.tolist(), later.indices.tolist(), sizes[order].tolist())
    owner = np.full(count + 1, count)
    owner[[node for nodes in members.values() for node in nodes]] = [k for k, nodes in members.items() for _ in nodes]
    parents = owner[[min(below[top], default=count) for top in members]]
    tree = csr_array((np.ones(len(members)), (parents, list(members))), (count + 1, count + 1))
    tops = depth_first_order(tree, count, return_predecessors=False)[:0:-1].tolist()  # a subtree then stays in cache
    names = order.tolist()
    return Supernodes(*([[names[node] for node in nodes[top]] for top in tops] for nodes in (members, below)))


def _minimum_degree(graph: SparseMatrix) -> Array:
    """SuperLU's order, from a factorisation that drops all its entries. Hubs come last, since they would slow it."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import spilu

    is_hub = np.diff(graph.indptr) > max(10 * graph.shape[0] ** 0.5, 16)
    rest = np.flatnonzero(~is_hub)
    if len(rest):
        matrix = graph[rest][:, rest].astype(bool) + diags_array(np.full(len(rest), 4.0 * len(rest)))
        options = {"permc_spec": "MMD_AT_PLUS_A", "relax": 1, "options": {"SymmetricMode": True}}
        rest = rest[np.argsort(spilu(matrix.tocsc(), 1, 1, diag_pivot_thresh=0, **options).perm_c)]
    return np.concatenate([rest, np.flatnonzero(is_hub)])


def _eliminate(
    starts: list[int], neighbours: list[int], sizes: list[int]
) -> tuple[dict[int, list[int]], dict[int, set[int]]]:
    """The members of each supernode and the nodes below it, by its last member.

    A node takes in a child if the zeros that this stores cost less than an update from that child would.
    """
    members, below, shapes = dict[int, list[int]](), dict[int, set[int]](), dict[int, tuple[int, int]]()
    children: list[list[int]] = [[] for _ in sizes]
    for node, width in enumerate(sizes):
        rows = set(neighbours[starts[node] : starts[node + 1]]).union(*(below[child] for child in children[node]))
        rows.discard(node)
        own, height = [node], sum(map(sizes.__getitem__, rows))
        for child in sorted(children[node], key=shapes.__getitem__, reverse=True):
            its_height, its_width = shapes[child]
            added = width + height - its_height
            if its_width * added * (added + 2 * its_height + its_width) <= SCATTER_COST * its_height**2 + UPDATE_COST:
                members[child] += own
                own, width = members.pop(child), width + its_width
                del below[child], shapes[child]
        members[node], below[node], shapes[node] = own, rows, (height, width)
        if rows:
            children[min(rows)].append(node)
    return members, below
