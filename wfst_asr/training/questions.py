"""Questions for the decision trees, clustered from the data."""

import numpy as np

from wfst_asr.acoustic.questions import Question
from wfst_asr.statistics.accumulator import pool
from wfst_asr.training.contexts import PHONE, SLOT, ContextStatistics, log_likelihood


def cluster_questions(
    statistics: ContextStatistics, phones: tuple[str, ...], floor: np.ndarray
) -> list[Question]:
    """Each phone alone, and each set that bottom-up clustering of the phones passes through.

    Phones are clustered by how they start, by how they end, and as wholes, since it is mostly the
    near end of a phone that affects its neighbour.
    """
    phone, slot = statistics.keys[:, PHONE], statistics.keys[:, SLOT]
    last = np.zeros(len(phones), int)
    np.maximum.at(last, phone, slot)
    thirds = [slot == 0, slot == last[phone] // 2, slot == last[phone]]
    parts = np.stack([pool(statistics.moments[rows], phone[rows], len(phones)) for rows in thirds], axis=1)
    sets: set[tuple[int, ...]] = {(number,) for number in range(len(phones))}
    for view in ([0], [1], [2], [0, 1, 2]):
        sets.update(_merges(parts[:, view], floor))
    members = [tuple(phones[number] for number in numbers) for numbers in sorted(sets)]
    return [
        Question(f"{side}_{number}", side, names)
        for side in ("left", "right")
        for number, names in enumerate(members)
    ]


def _merges(moments: np.ndarray, floor: np.ndarray) -> list[tuple[int, ...]]:
    """The clusters made by always merging the two that lose the least likelihood."""
    # Equal counts keep rare phones from being merged with just anything.
    moments = moments / np.maximum(moments[..., :1], 1e-10)
    clusters: list[tuple[int, ...]] = [
        (number,) for number in np.flatnonzero(moments[:, 0, 0] > 0.5).tolist()
    ]
    moments, merges = moments[[cluster[0] for cluster in clusters]], []
    while len(clusters) > 2:
        alone = log_likelihood(moments, floor).sum(axis=-1)
        loss = alone[:, None] + alone - log_likelihood(moments[:, None] + moments, floor).sum(axis=-1)
        np.fill_diagonal(loss, np.inf)
        kept, gone = sorted(divmod(int(loss.argmin()), len(clusters)))
        clusters[kept] = tuple(sorted(clusters[kept] + clusters.pop(gone)))
        moments[kept] += moments[gone]
        moments = np.delete(moments, gone, axis=0)
        merges.append(clusters[kept])
    return merges
