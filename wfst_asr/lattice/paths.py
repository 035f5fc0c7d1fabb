"""Forward and backward passes: best paths, pruning, posteriors and statistics.

A lattice's links are sorted by source, and each leads to a higher node. So one pass over the link arrays, in
either direction, is a Viterbi or forward-backward recursion.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot, kernel
from wfst_asr.base.units import Scales
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.lattice.structure import TOTALS_ONLY, AnyLattice, BaseLattice

ROUNDING = 1e-6
"""Scores that differ by less count as equal when they meet a beam."""


def require_acyclic(lattice: BaseLattice) -> None:
    """Raise the error of every operation that needs a best path."""
    if lattice.cyclic:
        raise WfstAsrError(
            "the lattice has cycles, as those merged by HLRescore often do, so it has no best path; "
            "it can still be converted, or restrict a decoder"
        )


def forward(lattice: BaseLattice, scores: np.ndarray, *, summed: bool = False) -> np.ndarray:
    """(nodes,) the best score of the paths from the start to each node, or the log of their sum."""
    return _sweep(lattice, lattice.source, lattice.target, scores, summed, 1)


def backward(lattice: BaseLattice, scores: np.ndarray) -> np.ndarray:
    """(nodes,) the best score of the paths from each node to the end."""
    return _sweep(lattice, lattice.target, lattice.source, scores, False, -1)


def reduced_costs(lattice: BaseLattice) -> np.ndarray:
    """(links,) costs of 0 or more that add up, along a path, to its distance from the best path.

    They stay small however long the utterance is, so pynini's float32 keeps their precision.
    """
    ahead = backward(lattice, lattice.scores)
    return ahead[lattice.source] - (lattice.scores + ahead[lattice.target])


def best_links(lattice: BaseLattice, scores: np.ndarray | None = None) -> np.ndarray:
    """The links of the best path, in order."""
    require_acyclic(lattice)
    scores = lattice.scores if scores is None else scores
    return viterbi(lattice.offsets, lattice.target, _one_each(lattice, scores))


def best(lattice: BaseLattice) -> Transcript:
    """The best path, with times and scores. Pauses and sentence boundaries are silent segments."""
    return transcript(lattice, best_links(lattice))


def best_words(lattice: BaseLattice, grid: Iterable[Scales]) -> list[tuple[str, ...]]:
    """The best word sequence under each of many scales: the quick way to tune them."""
    require_acyclic(lattice)
    parts = np.stack([lattice.acoustic, lattice.lm, lattice.pronunciation, lattice.word != 0])
    text = np.array(lattice.text, object)
    results = []
    for scales in grid:
        weights = np.array([scales.acoustic, scales.lm, scales.pronunciation, scales.word_penalty], float)
        labels = lattice.label[best_links(lattice, weights @ parts)]
        results.append(tuple(text[labels[labels != 0]]))
    return results


def transcript(lattice: BaseLattice, links: Sequence[int] | np.ndarray) -> Transcript:
    """The transcript of a path, given its links. Model marks become each segment's parts."""
    links = np.asarray(links, np.int64)
    columns = [lattice.word, lattice.scores, lattice.acoustic, lattice.lm, lattice.pronunciation]
    columns = [links, *(column[links] for column in [*columns, lattice.variant])]
    columns += [lattice.times[lattice.source[links]], lattice.times[lattice.target[links]]]
    segments, timed = [], lattice.timed
    for link, word, score, acoustic, lm, pronunciation, variant, start, end in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        text = lattice.text[word]
        segments.append(
            Segment(
                text or lattice.words[word],
                start if timed else None,
                end if timed else None,
                score,
                acoustic,
                lm,
                pronunciation,
                variant or None,
                silent=not text,
                parts=_phones(lattice.marks.row(link), start) if lattice.marks else (),
            )
        )
    return Transcript(lattice.name, tuple(segments))


def center_phone(model: str) -> str:
    """The phone of a model's name: `b` for `a-b+c`."""
    return model.split("-", 1)[-1].split("+", 1)[0] or model


def shortfalls(lattice: BaseLattice) -> np.ndarray:
    """(links,) how far the best path through each link lies below the best of all."""
    behind, ahead = forward(lattice, lattice.scores), backward(lattice, lattice.scores)
    return ahead[0] - (behind[lattice.source] + lattice.scores + ahead[lattice.target])


def prune(
    lattice: AnyLattice,
    beam: float | None = None,
    *,
    density: float | None = None,
    max_links: int | None = None,
) -> AnyLattice:
    """Keep the links that lie on a path within `beam` of the best, in units of the total score.

    `density` (links a second) and `max_links` tighten the beam as far as they need.
    The best path always stays.
    """
    if not all(limit is None or limit >= 0 for limit in (beam, density, max_links)):
        raise WfstAsrError("a beam, density or number of links must be 0 or more")
    limit = math.inf if max_links is None else max_links
    if density is not None:
        if lattice.seconds <= 0:
            raise WfstAsrError("the lattice has no times, so it can't be pruned to a density")
        limit = min(limit, density * lattice.seconds)
    gaps = shortfalls(lattice)
    threshold = math.inf if beam is None else beam + ROUNDING
    if limit < lattice.link_count:
        threshold = min(threshold, np.partition(gaps, int(limit))[int(limit)] - ROUNDING)
    kept = gaps <= threshold
    if kept.all():
        return lattice
    kept[best_links(lattice)] = True
    return lattice.select(kept)


def posterior_scale(lattice: BaseLattice, scale: float | None = None) -> float:
    """The factor that turns total scores into log probabilities: by default 1 / LM scale.

    A CTC network's scores are log probabilities as they are, so an LM scale below theirs doesn't count.
    """
    if scale is None:
        largest = max(lattice.scales.lm, lattice.scales.acoustic)
        return 1 / largest if largest > 1e-6 else 1.0
    if not 0 <= scale <= 1e6:
        raise WfstAsrError(f"the posterior scale must lie between 0 and a million, not {scale}")
    return scale


def has_posteriors(lattice: BaseLattice, scale: float | None = None) -> bool:
    """Whether the factor that turns the lattice's scores into log probabilities is known or given."""
    return scale is not None or not TOTALS_ONLY.items() <= lattice.header.items()


def log_total(lattice: BaseLattice, *, scale: float | None = None) -> float:
    """log sum over paths of exp(scale x total score). `scale` defaults to 1 / LM scale."""
    return float(forward(lattice, posterior_scale(lattice, scale) * lattice.scores, summed=True)[-1])


def posteriors(lattice: BaseLattice, *, scale: float | None = None) -> np.ndarray:
    """(links,) the probability of passing each link, where a path's is in proportion to
    exp(scale x total score). `scale` defaults to 1 / LM scale.
    """
    return link_posteriors(lattice, posterior_scale(lattice, scale) * lattice.scores)[0]


def with_posteriors(lattice: AnyLattice, *, scale: float | None = None) -> AnyLattice:
    """The lattice with its `posteriors` as the link field `p`."""
    return lattice.replace(link_fields={**lattice.link_fields, "p": posteriors(lattice, scale=scale)})


def link_posteriors(lattice: BaseLattice, scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Each link's posterior under these scores, and the log of the sum over paths of exp(score)."""
    require_acyclic(lattice)
    chances = np.array(_one_each(lattice, scores))
    return chances, to_posteriors(lattice.offsets, lattice.target, chances, np.zeros(lattice.node_count))


def info(lattice: BaseLattice) -> dict[str, Any]:
    """Sizes and statistics. `depth` is the mean number of links that cross an instant."""
    seconds = lattice.seconds
    spanned = float((lattice.times[lattice.target] - lattice.times[lattice.source]).sum())
    figures = {
        "name": lattice.name,
        "seconds": seconds,
        "nodes": lattice.node_count,
        "links": lattice.link_count,
        "words": len(lattice.words) - 1,
        "links_per_second": lattice.link_count / seconds if seconds > 0 else None,
        "max_in_degree": int(np.bincount(lattice.target).max()),
        "max_out_degree": int(np.diff(lattice.offsets).max()),
        "marked": lattice.marks is not None,
        "cyclic": lattice.cyclic,
    }
    if not lattice.cyclic:
        figures["depth"] = spanned / float(lattice.times[-1] - lattice.times[0]) if seconds > 0 else None
        figures["log10_paths"] = log_total(lattice, scale=0) / math.log(10)
        figures["best_score"] = float(forward(lattice, lattice.scores)[-1])
    return figures


def total_info(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The sizes of several lattices together, given the `info` of each."""
    totals = {key: sum(row[key] for row in rows) for key in ("seconds", "nodes", "links")}
    return totals | {
        "links_per_second": totals["links"] / totals["seconds"] if totals["seconds"] > 0 else None
    }


def _phones(marks: list[tuple[str, int, float]], start: int) -> tuple[Segment, ...]:
    phones = []
    for model, duration, score in marks:
        known = None if math.isnan(score) else score
        phones.append(Segment(center_phone(model), start, start + duration, known, known, model=model))
        start += duration
    return tuple(phones)


def _one_each(lattice: BaseLattice, scores: np.ndarray) -> np.ndarray:
    """The scores, checked, and as one array type, so that each kernel compiles once."""
    if scores.shape != lattice.source.shape:
        raise WfstAsrError("there must be one score for each link")
    view = np.ascontiguousarray(scores, np.float64).view()
    view.setflags(write=False)
    return view


def _sweep(
    lattice: BaseLattice, origin: np.ndarray, goal: np.ndarray, scores: np.ndarray, summed: bool, step: int
) -> np.ndarray:
    require_acyclic(lattice)
    totals = np.full(lattice.node_count, -np.inf)
    totals[0 if step > 0 else -1] = 0
    _relax(origin, goal, _one_each(lattice, scores), summed, step, totals)
    return totals


@hot
def _relax(
    origin: np.ndarray, goal: np.ndarray, scores: np.ndarray, summed: bool, step: int, totals: np.ndarray
) -> None:
    for count in range(len(scores)):
        link = count if step > 0 else len(scores) - 1 - count
        new, old = totals[origin[link]] + scores[link], totals[goal[link]]
        total = max(new, old)
        if summed and abs(new - old) < 37:  # Beyond that, the smaller is lost in rounding.
            total += math.log1p(math.exp(-abs(new - old)))
        totals[goal[link]] = total


@hot
def to_posteriors(offsets: np.ndarray, target: np.ndarray, links: np.ndarray, nodes: np.ndarray) -> float:
    """Turn the links' scores into their probabilities given their sources, and then into posteriors.

    `nodes` first holds the log sums of the paths ahead, and then the nodes' posteriors.
    """
    for node in range(len(nodes) - 2, -1, -1):
        peak, total = -np.inf, 0.0
        for link in range(offsets[node], offsets[node + 1]):
            links[link] += nodes[target[link]]
            peak = max(peak, links[link])
        for link in range(offsets[node], offsets[node + 1]):
            links[link] = math.exp(links[link] - peak) if links[link] < peak else 1.0
            total += links[link]
        for link in range(offsets[node], offsets[node + 1]):
            links[link] /= total
        nodes[node] = peak + math.log(total) if total > 1 else peak
    log_sum = nodes[0]
    for node in range(len(nodes)):
        nodes[node] = node == 0
    for node in range(len(nodes) - 1):
        for link in range(offsets[node], offsets[node + 1]):
            links[link] *= min(nodes[node], 1.0)
            nodes[target[link]] += links[link]
    return log_sum


@kernel
def viterbi(offsets: np.ndarray, target: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`best_links` on a lattice's arrays."""
    end = len(offsets) - 2
    ahead, choice = np.empty(end + 1), np.empty(end + 1, np.int32)
    ahead[end] = 0
    for node in range(end - 1, -1, -1):
        top, chosen = -np.inf, offsets[node]
        for link in range(offsets[node], offsets[node + 1]):
            total = scores[link] + ahead[target[link]]
            if total > top:
                top, chosen = total, link
        ahead[node], choice[node] = top, chosen
    node, count = 0, 0
    while node != end:  # The path overwrites choices that it has left behind.
        choice[count] = choice[node]
        node = target[choice[count]]
        count += 1
    return choice[:count]
