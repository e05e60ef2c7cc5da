"""A star colouring: neighbours differ, and no path of four vertices has only two colours.

The edges between any two colours then form stars. So each entry of a symmetric matrix is the only one of its colour in
its row, or else its mirror image is.
"""

import numpy as np

from wengert.library.support.types import Array


def greedy_stars(indptr: Array, indices: Array, order: Array, most: int) -> tuple[Array, Array, bool]:
    """The colours, the entries that share theirs with another of their row, and whether `most` colours were enough.

    Each vertex keeps three sets of colours as bits: those that its neighbours have, those that two of them have, and
    those of the neighbours that are the hubs of stars in which it is a leaf. An empty row gets -1.
    """
    count, words, one = len(order), most // 64 + 1, np.int64(1)
    colours, fits = np.full(count, -1), True
    met, twice, hubs = (
        np.zeros((count, words), np.int64),
        np.zeros((count, words), np.int64),
        np.zeros((count, words), np.int64),
    )
    for v in order:
        own, word = -1, 0
        while own < 0 and word < words:
            taken = met[v, word]
            for w in indices[indptr[v] : indptr[v + 1]]:
                if (c := colours[w]) >= 0:
                    taken |= met[w, word] if (twice[v, c >> 6] >> (c & 63)) & 1 else hubs[w, word]
            own = -1 if taken == -1 else 64 * word + int(np.bitwise_count(taken & ~(taken + 1)))
            word += 1
        if not 0 <= own < most:
            fits = False
            break
        word, bit = own >> 6, one << (own & 63)
        for w in indices[indptr[v] : indptr[v + 1]]:
            if w == v:
                continue
            if (c := colours[w]) >= 0:
                if (twice[v, c >> 6] >> (c & 63)) & 1:
                    hubs[w, word] |= bit
                if met[w, word] & bit:
                    hubs[v, c >> 6] |= one << (c & 63)
                    for x in indices[indptr[w] : indptr[w] if twice[w, word] & bit else indptr[w + 1]]:
                        if colours[x] == own:
                            hubs[x, c >> 6] |= one << (c & 63)
            twice[w, word] |= met[w, word] & bit
            met[w, word] |= bit
        colours[v] = own if indptr[v] < indptr[v + 1] else -1
    is_shared = np.zeros(len(indices), bool)
    for v in range(count if fits else 0):
        for k in range(indptr[v], indptr[v + 1]):
            c = colours[indices[k]]
            is_shared[k] = (twice[v, c >> 6] >> (c & 63)) & 1
    return colours, is_shared, fits
