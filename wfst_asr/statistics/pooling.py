"""Summing statistics over whatever shares a parameter."""

import numpy as np


def pool(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The sum of the rows of `values` in each of `count` groups."""
    from scipy.sparse import csr_array  # Late, since adaptive decoding imports this module.

    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups)))
    return members @ values
