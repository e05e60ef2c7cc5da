"""The minimum cut, against SciPy's maximum flow."""

from collections import defaultdict

import numpy as np
from scipy.sparse import csgraph, csr_array

from wengert.passes.analysis import min_cut


def test_the_cut_is_the_least_and_the_nearest():
    random = np.random.default_rng(0)
    for size in random.integers(6, 40, 100):
        room = random.integers(1, 9, (size, size), np.int32) * (random.random((size, size)) < 3 / size)
        room[0], room[:, 0], room[-1] = 0, 0, 0
        room[0, 1:4] = 10**6
        nodes = [*range(size - 1), min_cut._FIXED]
        network = defaultdict(dict, {a: dict(zip(nodes, room[a].tolist(), strict=True)) for a in range(1, size - 1)})
        left = room - csgraph.maximum_flow(csr_array(room), 0, size - 1).flow.toarray()
        reached = csgraph.breadth_first_order(csr_array(left > 0), 0, return_predecessors=False)
        assert min_cut._minimum_cut(network, [1, 2, 3]) == set(reached) - {0}
