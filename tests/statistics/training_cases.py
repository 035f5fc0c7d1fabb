"""Tiny random training sets, and their criteria by enumeration of paths."""

from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from tests.acoustic.htk_reference import state_scores
from tests.lattice.cases import routes
from tests.search.marked_cases import FRONT_END, LEXICON, TICKS, hmm_score, marked_spans, word_lattice
from wfst_asr.base.parallel import workers
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.htk_file import HtkFeatures, write_htk
from wfst_asr.features.parameter_kind import ParameterKind
from wfst_asr.statistics.lattice_store import LatticeStore
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.lattices import make_lattices


class Case(NamedTuple):
    speech: Speech
    lattices: LatticeStore


def training_set(folder, model, count=2, seed=0):
    """Noise for speech. Each reference is one random sentence, in all its variants."""
    utterances, rng = [], np.random.default_rng(seed)
    for number in range(count):
        path = folder / f"{number}.fbk"
        write_htk(path, HtkFeatures(rng.normal(size=(16, 4)), ParameterKind.parse("FBANK"), TICKS))
        utterances.append(Utterance(str(number), path, f"speaker{number % 2}"))

    def numerator(utterance, _):
        one = word_lattice(seed + int(utterance.name) + 100, extra=0)
        links = np.append(
            np.arange(one.link_count),
            np.flatnonzero(np.isin(one.word, np.flatnonzero(np.isin(one.words, ["B", "C"])))),
        )
        variant = np.append(one.variant, 3 - one.variant[links[one.link_count :]])
        return one.expand(
            np.arange(one.node_count), links, one.source[links], one.target[links], variant=variant
        )

    with workers(1):
        speech = Speech(FeatureSet.extract(utterances, FRONT_END, folder / "features"), LEXICON)
        store = make_lattices(
            speech,
            model,
            folder / "lattices",
            lambda one, _: word_lattice(seed + int(one.name)),
            numerators=numerator,
        )
    return Case(speech, store)


def enumerated(case, model, criterion):
    """The criterion's sum over the utterances."""
    total = 0
    for utterance, lattice in zip(case.speech.utterances, case.lattices, strict=True):
        transform = case.speech.transforms.get(utterance.speaker)
        total += _value(
            lattice,
            transform.apply(model) if transform else model,
            case.speech.features.load(utterance),
            criterion,
        )
    return total


def _value(lattice, model, features, criterion):
    scores = np.column_stack([state_scores(model, state, features) for state in range(model.state_count)])
    spans = [marked_spans(model, lattice, link) for link in range(lattice.link_count)]
    acoustic = [sum(hmm_score(model, scores, *span) for span in row) for row in spans]
    flags, every = lattice.link_fields["reference"], routes(lattice.replace(acoustic=acoustic))
    if criterion.level == "word":
        ends = lattice.times[[lattice.source, lattice.target]].T // TICKS
        units = [[(lattice.text[word], *span)] for word, span in zip(lattice.word, ends, strict=True)]
    else:
        units = [[("pqr"[hmm // 3] if hmm < 9 else "", *times) for hmm, *times in row] for row in spans]
    truth = next(route for route in routes(lattice) if flags[route.links[0]])
    truth = [unit for link in truth.links for unit in units[link]]
    allowed = [unit for link in np.flatnonzero(flags) for unit in units[link]]
    paths = [[unit for link in route.links for unit in units[link]] for route in every]
    accuracies = np.array([_accuracy(path, truth, allowed, criterion) for path in paths])
    logs = np.array([route.score for route in every]) * (criterion.scale or 1 / lattice.scales.lm)
    logs -= (criterion.boost or 0) * accuracies
    posteriors = np.exp(logs - np.logaddexp.reduce(logs))
    if criterion.kind in ("mpe", "mwe"):
        return posteriors @ accuracies
    return np.log(posteriors @ [flags[route.links[0]] for route in every])


def _accuracy(path, truth, allowed, criterion):
    if criterion.error == "exact":
        ours, right = ([label for label, *_ in units if label] for units in (path, truth))
        return len(right) - Levenshtein.distance(ours, right)
    if criterion.error == "frame":
        ours, right = (
            [label for label, first, last in units for _ in range(first, last)] for units in (path, truth)
        )
        return sum(a == b for a, b in zip(ours, right, strict=True))

    def match(unit, other):
        share = max(min(unit[2], other[2]) - max(unit[1], other[1]), 0) / max(other[2] - other[1], 1)
        return share * (unit[0] == other[0]) + criterion.insertion * (1 - share)

    return sum(max(match(unit, other) for other in allowed) for unit in path if unit[0])
