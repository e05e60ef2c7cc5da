"""`einsum` multiplies in a cheap order."""

import math
import re
import string

import numpy as np
import pytest

import wengert as wg
from wengert.compiler.frontend.arrays.contraction_order import contraction_order


def work(terms, out, lengths):
    """The multiplications that the chosen order makes."""

    def labels_in(tree):
        return set(terms[tree]) if isinstance(tree, int) else labels_in(tree[0]) | labels_in(tree[1])

    def count(tree, needed):
        if isinstance(tree, int):
            return 0
        a, b = map(labels_in, tree)
        own = math.prod(lengths[label] for label in (a & b) | ((a | b) & needed))
        return own + count(tree[0], needed | b) + count(tree[1], needed | a)

    return count(contraction_order(terms, out, lengths), set(out))


def chain(sides):
    letters = string.ascii_letters[: len(sides)]
    terms = [letters[k : k + 2] for k in range(len(sides) - 1)]
    return terms, letters[0] + letters[-1], dict(zip(letters, sides, strict=True))


def test_the_textbook_chain_gets_its_least_work():
    assert work(*chain([30, 35, 15, 5, 10, 20, 25])) == 15125


@pytest.mark.parametrize("count", [4, 8, 30])
def test_a_chain_that_ends_in_a_vector_makes_no_matrix(count):
    assert work(*chain([100] * count + [1])) == (count - 1) * 100**2


def test_a_small_outer_product_is_not_taken_for_its_size():
    terms, lengths = ["i", "j", "ijk"], {"i": 2, "j": 50, "k": 1000}
    assert work(terms, "k", lengths) <= 102_000
    assert work(["i", "ia", "ab", "bj", "j"], "", {"i": 3, "j": 3, "a": 100, "b": 100}) < 11_000


def test_the_compiled_chain_holds_no_large_matrix():
    def product(a, b, c):
        return np.einsum("ij,jk,kl->il", a, b, c)

    random = np.random.default_rng(0)
    a, b, c = (random.normal(size=shape) for shape in ((300, 20), (20, 400), (400, 30)))
    np.testing.assert_allclose(wg.jit(product)(a, b, c), a @ b @ c, atol=1e-10)
    shapes = re.findall(r"tensor<(\d+)x(\d+)x", wg.jit(product).ir(a, b, c, stage="parsed"))
    assert max(int(rows) * int(columns) for rows, columns in shapes) == c.size
