"""Exact alignment of a lattice to a reference, at word or phone level, and oracle paths."""

import logging
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pynini

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.ragged import gather_runs
from wfst_asr.corpus.normalize import fold
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.lattice import determinization, paths
from wfst_asr.lattice.risk import edits
from wfst_asr.lattice.structure import AnyLattice, BaseLattice
from wfst_asr.lattice.transducers import bounded_determinize, unfold
from wfst_asr.lattice.vocabulary import is_silent

log = logging.getLogger(__name__)

PAUSES = ("sil", "sp")
"""The phones that count for nothing by default."""

_WORK = 500_000
"""About how many arcs of the composition one try at determinizing may follow."""
_KEPT_SHARE = 0.6

Reference = Transcript | Sequence[str]
Level = Literal["word", "phone"]


class AlignedLattice[L: BaseLattice](NamedTuple):
    """A lattice in which the `errors` along each path add up to its edit distance from the reference."""

    lattice: L
    errors: np.ndarray
    """(links,) int32, 0 or more"""
    length: int
    """The number of words or phones in the reference."""

    def expected_errors(self, *, scale: float | None = None) -> float:
        """The mean edit distance under the posterior; see `Lattice.posteriors`."""
        return float(paths.posteriors(self.lattice, scale=scale) @ self.errors)


class Oracle(NamedTuple):
    """The path closest to the reference."""

    transcript: Transcript
    errors: int
    length: int
    """The number of words or phones in the reference."""


def align(
    lattice: AnyLattice,
    reference: Reference,
    *,
    level: Level = "word",
    lexicon: Lexicon | None = None,
    pauses: Collection[str] = PAUSES,
    beam: float | None = None,
    determinize: bool = True,
    max_states: int | None = None,
) -> AlignedLattice[AnyLattice]:
    """Give each link an error count, so that each path's sum is its exact edit distance.

    The lattice is pruned to `beam` and, unless you say otherwise, determinized, so that each word
    sequence appears once. Nodes are then split where errors depend on the path. Paths with hardly a
    word right can need very many splits. So if it takes more than `max_states` nodes (by default, a
    fixed amount of work), the less likely links are pruned, with a warning. The best path and the
    oracle path always stay.

    Words match in either letter case, as in scoring.
    At phone level, a link's phones are those of its model marks without their contexts, or else of
    its variant in `lexicon`; silent words and `pauses` have none. `reference` is then a sequence
    of phones, or a transcript whose words have phones as parts or are in the lexicon.
    """
    if determinize:
        lattice = determinization.determinize(lattice, beam)
    elif beam is not None:
        lattice = paths.prune(lattice, beam)
    whole = lattice
    while True:
        problem = _problem(lattice, reference, level, lexicon, pauses)
        if (fst := _determinized(problem, max_states)) is not None:
            break
        gaps = paths.shortfalls(lattice)
        safe = np.zeros(lattice.link_count, bool)
        safe[paths.best_links(lattice)] = safe[_oracle_links(lattice, problem)[0]] = True
        if safe.all():
            raise WfstAsrError("not even the best and oracle paths can be aligned; raise the limit on states")
        lattice = lattice.select(safe | (gaps < np.quantile(gaps[~safe], _KEPT_SHARE) - paths.ROUNDING))
    if lattice is not whole:
        share = 100 * np.exp(paths.log_total(lattice) - paths.log_total(whole))
        log.warning("%s: pruned to %.2f%% of its probability to be aligned", lattice.name, share)
    return _with_errors(lattice, fst, len(problem.reference))


def oracle(
    lattice: BaseLattice,
    reference: Reference,
    *,
    level: Level = "word",
    lexicon: Lexicon | None = None,
    pauses: Collection[str] = PAUSES,
) -> Oracle:
    """The path with the fewest errors; among those, the one that scores best. Options are `align`'s."""
    problem = _problem(lattice, reference, level, lexicon, pauses)
    links, errors = _oracle_links(lattice, problem)
    return Oracle(paths.transcript(lattice, links), errors, len(problem.reference))


def exact_risk(
    lattice: BaseLattice, labels: np.ndarray, hypothesis: Sequence[int], scale: float | None
) -> float | None:
    """The expected edit distance from the links' labels to a hypothesis; None if that is too much work."""
    arrays = np.append(0, np.cumsum(labels != 0)), labels[labels != 0], np.array(hypothesis)
    fst = _determinized(
        edits.EditProblem.of(lattice.node_count, lattice.source, lattice.target, *arrays), None
    )
    return None if fst is None else _with_errors(lattice, fst, len(hypothesis)).expected_errors(scale=scale)


def _with_errors(lattice: AnyLattice, fst: ArrayFst, length: int) -> AlignedLattice[AnyLattice]:
    """The lattice of the determinized composition, whose weights are the links' errors."""
    copies, errors = unfold(lattice, fst)
    aligned = lattice.expand(*copies, link_fields={"errors": errors.astype(np.int32)})
    return AlignedLattice(aligned, aligned.link_fields["errors"], length)


def _oracle_links(lattice: BaseLattice, problem: edits.EditProblem) -> tuple[np.ndarray, int]:
    behind, ahead = edits.least_errors(problem)
    errors = int(ahead[0, 0])
    product = edits.edit_acceptor(problem, behind + ahead == errors)
    if product is None:
        raise WfstAsrError("the lattice is too large to find its oracle path; prune it")
    fst, cells = product
    so_far = behind.ravel()[cells]
    tight = so_far[fst.sources()] + fst.weight == so_far[fst.target]
    costs = np.where(tight, paths.reduced_costs(lattice)[fst.ilabel - 1], np.inf)
    path = pynini.shortestpath(fst._replace(weight=costs).to_pynini()).topsort()
    return ArrayFst.from_pynini(path).ilabel - 1, errors


def _determinized(problem: edits.EditProblem, limit: int | None) -> ArrayFst | None:
    """The composition, determinized over links; None if it passes the limit."""
    product = edits.edit_acceptor(problem, edits.useful_cells(problem))
    if product is None:
        return None
    if limit is None:  # A state takes time in proportion to the arcs that leave its node's cells.
        limit = 3 * problem.node_count + min(_WORK * problem.node_count // product[0].arc_count, 20_000)
    fst = bounded_determinize(product[0].to_pynini().connect(), limit + 1, delta=1)
    return ArrayFst.from_pynini(fst) if fst.num_states() <= limit else None


def _problem(
    lattice: BaseLattice, reference: Reference, level: Level, lexicon: Lexicon | None, pauses: Collection[str]
) -> edits.EditProblem:
    paths.require_acyclic(lattice)
    reference = reference.split() if isinstance(reference, str) else reference
    if level == "word":
        words = reference.words if isinstance(reference, Transcript) else reference
        wanted = [fold(word) for word in words if not is_silent(word)]
        names = tuple(map(fold, lattice.text))
        symbols, links = lattice.word, np.arange(lattice.link_count)
    elif level == "phone":
        wanted = [phone for phone in _reference_phones(reference, lexicon) if phone not in pauses]
        phones, symbols, links = _link_phones(lattice, lexicon)
        names = tuple("" if phone in pauses else phone for phone in phones)
    else:
        raise WfstAsrError(f"the level must be word or phone, not {level!r}")
    numbers = {"": 0}
    sought = np.array([numbers.setdefault(symbol, len(numbers)) for symbol in wanted], np.int32)
    symbols = np.array([numbers.get(name, -1) for name in names], np.int32)[symbols]
    counted = (symbols != 0) & (lattice.label[links] != 0)
    offsets = np.append(0, np.cumsum(np.bincount(links[counted], minlength=lattice.link_count)))
    return edits.EditProblem.of(
        lattice.node_count, lattice.source, lattice.target, offsets, symbols[counted], sought
    )


def _reference_phones(reference: Reference, lexicon: Lexicon | None) -> list[str]:
    if not isinstance(reference, Transcript):
        return [paths.center_phone(phone) for phone in reference]
    phones: list[str] = []
    for word in reference.segments:
        if not word.silent and not is_silent(word.label):
            phones += [part.label for part in word.parts] or _spelled(word.label, word.variant or 1, lexicon)
    return phones


def _link_phones(lattice: BaseLattice, lexicon: Lexicon | None) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names of phones, and for each phone of each link in turn: its name's number, and the link."""
    if lattice.marks is not None:
        used, symbols = np.unique(lattice.marks.model, return_inverse=True)
        names = [paths.center_phone(lattice.marks.names[model]) for model in used.tolist()]
        return names, symbols, lattice.marks.links()
    keys, entries = np.unique(lattice.label.astype(np.int64) << 32 | lattice.variant, return_inverse=True)
    spellings = [
        _spelled(lattice.words[word], variant or 1, lexicon) if word else ()
        for word, variant in (divmod(key, 1 << 32) for key in keys.tolist())
    ]
    offsets, symbols = gather_runs(np.cumsum([0, *map(len, spellings)]), entries)
    names = [phone for spelling in spellings for phone in spelling]
    return names, symbols, np.repeat(np.arange(lattice.link_count), np.diff(offsets))


def _spelled(word: str, variant: int, lexicon: Lexicon | None) -> tuple[str, ...]:
    if lexicon is None:
        raise WfstAsrError(f"the phones of {word} are unknown: give a dictionary, or model marks")
    if not 1 <= variant <= len(lexicon.get(word, ())):
        raise WfstAsrError(f"the dictionary has no pronunciation {variant} of {word}")
    return lexicon[word][variant - 1].phones
