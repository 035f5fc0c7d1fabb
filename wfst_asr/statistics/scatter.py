"""Weighted sums of outer products, which are most of the cost of estimating a linear transform.

Every row of a transform needs the same outer products under different weights. So a kernel lays out the
distinct products of a block of vectors as a (pairs, vectors) matrix, and one matrix product with the
(vectors, rows) weights then sums them for all the rows.
"""

import numpy as np

from wfst_asr.base.kernels.jit import hot

_BLOCK = 192
"""Vectors whose products are held at once. They should fit a core's second-level cache."""


def weighted_scatter(weights: np.ndarray, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
    """(K, D, D): for each column k of the (N, K) weights, the sum over n of `weights[n, k] x_n x_n'`.

    `left` holds the (N, D) vectors. With `right`, the symmetric part of `x_n y_n'` is summed instead.
    Each block is one single-precision matrix product over the upper triangle; blocks add in double.
    """
    weights, left = np.ascontiguousarray(weights, np.float32), np.ascontiguousarray(left, np.float32)
    right = left if right is None else np.ascontiguousarray(right, np.float32)
    size = left.shape[1]
    rows, columns = np.triu_indices(size)
    products, turned = np.empty((len(rows), _BLOCK), np.float32), np.zeros((2, size, _BLOCK), np.float32)
    totals = np.zeros((len(rows), weights.shape[1]))
    for first in range(0, len(left), _BLOCK):
        run = slice(first, first + _BLOCK)
        _pair_products(left[run], right[run], turned, products)
        totals += products[:, : len(weights[run])] @ weights[run]
    scatter = np.empty((weights.shape[1], size, size))
    scatter[:, rows, columns] = scatter[:, columns, rows] = totals.T / 2
    return scatter


def extended(vectors: np.ndarray) -> np.ndarray:
    """(N, D + 1) the vectors with a 1 appended, so that [A b] maps them."""
    return np.column_stack([vectors, np.ones(len(vectors), vectors.dtype)])


@hot
def _pair_products(left: np.ndarray, right: np.ndarray, turned: np.ndarray, products: np.ndarray) -> None:
    """Fill `products` with x_a y_b + y_a x_b, for each pair of dimensions a <= b and each vector.

    The vectors are first transposed into `turned`, so that the innermost loop runs over them and vectorizes.
    """
    count, size = left.shape
    for n in range(count):
        for a in range(size):
            turned[0, a, n], turned[1, a, n] = left[n, a], right[n, a]
    pair = 0
    for a in range(size):
        for b in range(a, size):
            x_a, x_b, y_a, y_b, out = turned[0, a], turned[0, b], turned[1, a], turned[1, b], products[pair]
            for n in range(len(out)):
                out[n] = x_a[n] * y_b[n] + y_a[n] * x_b[n]
            pair += 1
