"""Beam search over a compiled graph, on given log likelihoods or on Gaussians that it scores as it goes."""

import threading

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.rounded import RoundedMixtures, Rounding
from wfst_asr.acoustic.rounded_scores import SPAN, STRIDE, RoundedScores
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels import simd
from wfst_asr.base.kernels.jit import Record
from wfst_asr.base.units import Beams, Scales
from wfst_asr.graph.graph import Graph
from wfst_asr.graph.lexicon import END
from wfst_asr.search.beam import token_passing, trace
from wfst_asr.search.beam.lm_difference import LmDifference
from wfst_asr.search.beam.lookahead import PHONE_COST, StateLoop, Window, look_ahead, without_look_ahead
from wfst_asr.search.beam.tokens import BEAMS, SearchGraph, Tokens

MAX_TOKENS = 200_000_000
OUTLINE_WEIGHT = 0.85
"""A look-ahead from outlines is less sure than one from true scores, so it counts for less."""
_BLOCK = 4 * simd.WIDTH


NO_PRUNING = Beams(np.inf, max_active=2**31 - 1, lattice=np.inf, look_ahead=0.0, exact_scores=True)


class Decoder:
    """A graph and a model's transitions, ready to search. Threads can share one."""

    def __init__(
        self,
        graph: Graph,
        model: HmmSet,
        scales: Scales,
        loop: StateLoop | None = None,
        difference: LmDifference | None = None,
    ) -> None:
        self.graph, self.scales, self.state_count = graph, scales, model.state_count
        self.loop, self.difference = loop or StateLoop.of(model), difference
        self.search_graph = SearchGraph.of(graph, model, scales)
        self._spare = threading.local()
        self._rounding, self._blank = Rounding(), None
        if model.context.is_ctc:
            self._blank = int(model.hmm_states[model.hmm_named(model.context.silence.phone or ""), 0])

    def search(self, scores: Scores, beams: Beams, *, lattice: bool = False) -> Search:
        """Search a whole utterance. The result is valid until this thread's next search."""
        search = Search(self, beams, lattice=lattice, memory=getattr(self._spare, "memory", None))
        if self._blank is not None and beams.blank < np.inf:
            search.searched_frames, scores = _without_sure_blanks(scores, self._blank, beams.blank)
        # Outlines stand for several frames, which must be few beside those of the look-ahead.
        rough = not beams.exact_scores and beams.look_ahead and self.loop.horizon >= 2 * STRIDE
        if rough and (rounded := self._rounding.of(scores.mixtures)):
            search._score_as_needed(rounded, scores)
        else:
            for first in range(0, scores.frame_count, _BLOCK):
                search.feed(scores.matrix(first, first + _BLOCK))
        search.finish()
        self._spare.memory = search.tokens, search.window
        return search


class Search:
    """The search of one utterance: `feed` it, `finish` it, and read `best_path` or `links`."""

    def __init__(
        self,
        decoder: Decoder,
        beams: Beams,
        *,
        lattice: bool = False,
        memory: tuple[Tokens, Window] | None = None,
    ) -> None:
        self.decoder = decoder
        self.tokens, self.window = memory or (
            Tokens.new(len(decoder.graph.arcs), histories=decoder.difference is not None),
            Window.of(decoder.loop),
        )
        self.complete = False
        """Whether a path reached the end of the graph."""
        self.beams, self.keeps_lattice = beams, lattice
        self.lattice_beam = beams.lattice
        limits = beams.beam, beams.word_end, beams.back_off, beams.lattice if lattice else 0
        self._beams = np.array([(*limits, decoder.scales.lm, min(beams.max_active, 2**31 - 1))], BEAMS)[0]
        self._progress = self.tokens.progress[0]
        self.tokens.progress[:] = 0
        self._progress["arrivals"], self._progress["expanded"], self._progress["records"] = 1, -1, 1
        self._progress["beam"] = beams.beam
        self.tokens.arrivals[0], self.tokens.records[0] = 0, (0, -1, 0, 0)
        if decoder.difference is not None:
            self.tokens.arrivals["history"][0] = decoder.difference.start
        self.searched_frames: np.ndarray | None = None
        """If frames were skipped: the number of each frame that was not, and last the count of all."""
        self._waiting = 0
        self._rounded: RoundedScores | None = None
        self._end: int | None = None
        self._best: trace.Links | None = None

    @property
    def frame_count(self) -> int:
        """How many frames have been searched."""
        return int(self._progress["frame"])

    @property
    def visited(self) -> int:
        """The number of active HMMs, summed over the frames."""
        return int(self._progress["visited"])

    def feed(self, log_likelihoods: np.ndarray) -> None:
        """Take (frames, states) scores. The last few frames wait for those that they look ahead to."""
        self._check_frames(log_likelihoods.shape[1:])
        if not self.beams.look_ahead:
            for first in range(0, len(log_likelihoods), simd.WIDTH):
                block = np.ascontiguousarray(log_likelihoods[first : first + simd.WIDTH], np.float32)
                without_look_ahead(block, self.window.costs)
                self._run(len(block), self._beams)
            return
        window = self.window.scores[:, : simd.WIDTH + self.decoder.loop.horizon]
        while len(log_likelihoods):
            count = min(window.shape[1] - self._waiting, len(log_likelihoods))
            window[:, self._waiting : self._waiting + count] = log_likelihoods[:count].T
            self._waiting, log_likelihoods = self._waiting + count, log_likelihoods[count:]
            if self._waiting == window.shape[1]:
                self.catch_up()

    def catch_up(self) -> None:
        """Search every frame whose look-ahead is in."""
        window, horizon = self.window, self.decoder.loop.horizon
        count = self._waiting - horizon
        if count > 0:
            self._look_ahead(count, 1)
            self._run(count, self._beams)
            window.scores[:, :horizon] = window.scores[:, count : self._waiting]
            self._waiting = horizon

    def flush(self) -> None:
        """Search the waiting frames too, as if no more would come."""
        if self._waiting:
            self.feed(np.zeros((self.decoder.loop.horizon, self.decoder.state_count), np.float32))
            self.catch_up()
            self._waiting = 0

    def finish(self) -> None:
        """Search the waiting frames, and let the tokens reach the end of the graph."""
        self.flush()
        beams = self._beams.copy()
        beams["main"] = beams["word_end"] = beams["back_off"] = self._progress["beam"] = np.inf
        beams["max_active"] = 0  # This spares the search a look at every chain out of each node.
        self._end = self._leader()
        # The tokens must still cross the arcs that take no frame. An extra frame in which every state is
        # impossible makes them do that, and leaves them at the nodes that they reach.
        self.window.costs[0] = np.inf
        if self._rounded:
            self._rounded.rule_out(self.frame_count)
        self._run(1, beams)
        self._progress["frame"] -= 1
        self._make_room(2 * self._progress["arrived"] + 2)
        arrivals = self.tokens.arrivals[: self._progress["arrived"]]
        arcs = self.decoder.graph.arcs[arrivals["node"]]
        places = np.flatnonzero((arcs["label"] >> 1 == END) & np.isinf(arcs["weight"]))
        ended = arrivals[places[arrivals["cost"][places].argsort(kind="stable")]]
        self.complete = len(ended) > 0
        if self.complete:
            self._end = token_passing.finish(self.tokens, beams, ended)

    def best_path(self) -> trace.Links:
        """The best path's finished words: so far, or in the end."""
        if self._end is None:
            return self._links(self._leader(), 0.0)
        self._best = self._best or self._links(self._end, 0.0)
        return self._best

    def links(self) -> trace.Links:
        """After `finish`, the raw lattice: a word sequence may be on several of its paths.

        Where it would not fit in memory, `lattice_beam` is halved until it does.
        """
        while True:
            try:
                return self._links(self._end or 0, float(self._beams["lattice"]))
            except trace.TooManyLinksError:
                records = self.tokens.records[: self._progress["records"]]
                widest = float(records["cost"][records["tag"] >= 0].max())
                if (beam := min(self.lattice_beam, widest) / 2) < 1:
                    raise
                self.narrow_lattice(beam)

    def narrow_lattice(self, beam: float) -> None:
        """Let `links` give only what lies within this beam, if it is the narrower."""
        self.lattice_beam = self._beams["lattice"] = min(beam, self.lattice_beam)

    def _links(self, root: int, beam: float) -> trace.Links:
        records = self.tokens.records[: self._progress["records"]]
        if beam == 0:
            records = trace.best_records(records, root)
            excess: np.ndarray = np.zeros(len(records), np.float32)
        else:
            (self._end,), excess = self._collect(np.array([root]))
        links = trace.read_links(records[: len(excess)], excess, self.tokens.offsets, beam)
        return (
            links
            if self.searched_frames is None
            else links._replace(frames=self.searched_frames[links.frames])
        )

    def _leader(self) -> int:
        """The last record of the best token."""
        held = self.tokens.held[: self._progress["active"]].ravel()
        return int(held["record"][held["cost"].argmin()]) if len(held) else 0

    def _score_as_needed(self, rounded: RoundedMixtures, scores: Scores) -> None:
        """In place of `feed`, take a whole utterance, and score only the states that tokens reach."""
        self._check_frames((scores.state_count,))
        self._rounded = RoundedScores.of(rounded, scores)
        for first in range(0, scores.frame_count, SPAN):
            count = min(SPAN, scores.frame_count - first)
            self._rounded.load(rounded, scores, first, self.window.scores)
            self._look_ahead(-(-count // STRIDE), STRIDE)
            self._run(count, self._beams)

    def _check_frames(self, shape: tuple[int, ...]) -> None:
        if shape != (self.decoder.state_count,):
            raise WfstAsrError(f"the search needs scores for {self.decoder.state_count} states in each frame")

    def _look_ahead(self, count: int, stride: int) -> None:
        weight = self.beams.look_ahead * (OUTLINE_WEIGHT if self._rounded else 1.0)
        phone_cost = float(PHONE_COST * self.decoder.scales.lm)
        look_ahead(self.decoder.loop, self.window, weight, phone_cost, count, stride)

    def _run(self, count: int, beams: Record) -> None:
        """Search so many frames, whose costs the window holds for each frame or stride."""
        first = self.frame_count
        while first + count >= len(self.tokens.offsets):
            self.tokens = self.tokens._replace(offsets=_doubled(self.tokens.offsets))
        graph, difference, costs = self.decoder.search_graph, self.decoder.difference, self.window.costs
        while not token_passing.search(
            graph, difference, self._rounded, self.tokens, beams, costs, first, count
        ):
            self._make_room(0)

    def _make_room(self, records: int) -> None:
        """Enlarge the arrays that the next step could half fill, after dropping records that are dead."""
        progress = self._progress
        moves, chains = int(progress["moves"]), int(progress["active"] + progress["moves"]) + 1
        needs = dict.fromkeys(("moves", "entries", "crossings"), moves)
        needs |= dict.fromkeys(("active", "held", "exits"), chains)
        needs["arrivals"] = chains + int(max(progress["arrivals"], progress["arrived"]))
        records += 8 * chains
        if progress["records"] + records > len(self.tokens.records):
            self._drop_dead_records()
            needs["records"] = int(progress["records"]) + records
        for name, size in needs.items():
            if size > MAX_TOKENS:
                raise WfstAsrError("the search has grown too large; narrow its beams")
            while 2 * size > len(getattr(self.tokens, name)):
                self.tokens = self.tokens._replace(**{name: _doubled(getattr(self.tokens, name))})

    def _drop_dead_records(self) -> None:
        """Keep what leads to a token, and point the tokens to their records' new places."""
        progress = self._progress
        # After the last frame, the tokens that matter are those that it left at nodes.
        finishing = progress["expanded"] < 0 and self._end is not None
        held = self.tokens.held[: progress["active"]].ravel()
        arrivals = self.tokens.arrivals[: progress["arrived" if finishing else "arrivals"]]
        roots, _ = self._collect(np.concatenate([held["record"], arrivals["record"], [self._end or 0]]))
        held["record"], arrivals["record"] = np.split(roots[:-1], [len(held)])
        if self._end is not None:
            self._end = int(roots[-1])

    def _collect(self, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, roots, excess = trace.collect(
            self.tokens.records, self._progress["records"], roots, float(self._beams["lattice"])
        )
        self._progress["records"] = count
        return roots, excess


def _without_sure_blanks(scores: Scores, blank: int, lead: float) -> tuple[np.ndarray, Scores]:
    """Keep only the first of each run of sure blanks, which takes on the others' scores.

    This is the phone-synchronous decoding of Chen and others (2016). One blank stays, to part equal units.
    """
    matrix = scores.features
    sure = matrix[:, blank] > -np.log1p(np.exp(-lead))
    skipped = sure & np.append(False, sure[:-1])
    frames = np.flatnonzero(~skipped)
    kept = matrix[frames]
    if len(frames):
        kept += np.add.reduceat(matrix[:, blank] * skipped, frames)[:, None]
    return np.append(frames, len(matrix)), scores.over(kept)


def _doubled(array: np.ndarray) -> np.ndarray:
    return np.concatenate([array, np.zeros_like(array)])
