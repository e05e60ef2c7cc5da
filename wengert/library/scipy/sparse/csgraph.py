"""`scipy.sparse.csgraph`."""

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.scipy.sparse import entries
from wengert.library.scipy.sparse.entries import Entries
from wengert.library.scipy.sparse.formats import Operand, entries_of, is_sparse


@implements("scipy.sparse.csgraph.laplacian")
def laplacian(
    csgraph: Operand, normed: bool = False, return_diag: bool = False, use_out_degree: bool = False
) -> Operand:
    graph = entries_of(csgraph)
    if graph.height != graph.width:
        raise ValueError("csgraph must be a square matrix or array")
    edges, nodes = graph.where(graph.rows != graph.columns), np.arange(graph.height)
    weights = edges.values.astype(float) if normed and edges.values.dtype.kind in "biu" else edges.values
    degrees = diagonal = entries.sums(edges.rows if use_out_degree else edges.columns, weights, graph.height)
    if normed:
        is_linked = stop_gradient(degrees) != 0
        degrees, diagonal = np.sqrt(np.where(is_linked, degrees, 1)), is_linked.astype(weights.dtype)
        weights = weights / degrees[edges.rows] / degrees[edges.columns]
    parts = [edges.holding(-weights), Entries(nodes, nodes, diagonal, graph.shape)]
    whole = entries.joined(parts, [(0, 0), (0, 0)], graph.shape)
    result = csgraph._like(whole, "coo") if is_sparse(csgraph) else whole.as_dense()
    return (result, degrees) if return_diag else result
