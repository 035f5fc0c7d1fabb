"""A stored sequence of passes, run on new audio a group of speakers at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import pairwise
from typing import NamedTuple

from wfst_asr.acoustic.gaussian.transform import Transform, check_speakers
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.base.storage import Tree, require
from wfst_asr.corpus.utterance import Utterance, by_speaker
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.interface import Audio, Output, Pass
from wfst_asr.recognizer.passes.tags_and_slots import Interpreter
from wfst_asr.recognizer.recognizer import FORMAT_VERSION, Recognizer, Result
from wfst_asr.recognizer.recordings import Piece, can_cut, cut_all, join

PASS_TYPES = {
    "decode": ("decoding", "Decode"),
    "adapt": ("adaptive", "Adapt"),
    "incremental": ("incremental", "IncrementalDecode"),
    "group-decode": ("groups", "GroupDecode"),
    "rescore": ("lattice_passes", "Rescore"),
    "consensus": ("lattice_passes", "Consensus"),
    "acoustic-rescore": ("acoustic_rescoring", "AcousticRescore"),
    "mark": ("given_lattices", "AddMarks"),
}
"""Each stored kind's module and class. They are imported when needed, for a quick start."""

_GROUP_UTTERANCES = 500
_GROUP_PIECES = 20
"""About six minutes of a long recording go through the passes together, which is plenty to adapt on."""


class Step(NamedTuple):
    name: str
    work: Pass
    inputs: tuple[str, ...] = ()
    """The names of earlier steps."""


@dataclass(frozen=True)
class System:
    """Passes in order. The last one's output is the result."""

    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        names = [step.name for step in self.steps]
        ordered = all(set(step.inputs) <= set(names[:place]) for place, step in enumerate(self.steps))
        require(
            names and ordered and len(set(names)) == len(names), "each step must follow those that it reads"
        )

    @classmethod
    def of(cls, recognizer: Recognizer) -> "System":
        """The system of one pass."""
        return cls((Step("decode", Decode(recognizer)),))

    @property
    def first_model(self) -> AcousticModel:
        """The model of the first pass, which `transforms` adapt."""
        return next(iter(self.recognizers.values())).model

    @property
    def recognizers(self) -> dict[str, Recognizer]:
        """Those of the steps that search a whole graph, by name."""
        return {step.name: step.work.recognizer for step in self.steps if isinstance(step.work, Decode)}

    def rejecting(self, threshold: float | None) -> "System":
        """The system in which the last search of a whole graph rejects what fits badly; None for never."""
        if not self.recognizers:
            raise WfstAsrError("rejection needs a search of the whole grammar, and not only of lattices")
        name, recognizer = self.recognizers.popitem()
        return System(
            tuple(
                step._replace(work=replace(step.work, recognizer=replace(recognizer, reject=threshold)))
                if step.name == name and isinstance(step.work, Decode)
                else step
                for step in self.steps
            )
        )

    def with_settings(
        self,
        *,
        lm_scale: float | None = None,
        word_penalty: float | None = None,
        pron_scale: float | None = None,
        **beams: float | None,
    ) -> "System":
        """The system with these scales in every pass, and these fields of `Beams` in every decoding pass."""

        def changed(work: Pass) -> Pass:
            work = work.with_beams(**{name: value for name, value in beams.items() if value is not None})
            if work.scales is None:
                return work
            return work.with_scales(
                work.scales.changed(lm=lm_scale, word_penalty=word_penalty, pronunciation=pron_scale)
            )

        return System(tuple(step._replace(work=changed(step.work)) for step in self.steps))

    def decode(
        self,
        utterances: Iterable[Utterance],
        *,
        transforms: Mapping[str, Transform] | None = None,
        lattices: bool = False,
    ) -> Iterator[Result]:
        """A result for each utterance, in the order given within each group of speakers.

        `transforms` adapt the steps that read no other. An utterance that fails has a `problem`.
        A long recording comes last, and is decoded in pieces unless a grammar or a given lattice spans it.
        """
        given, recognizers = list(utterances), self.recognizers.values()
        check_speakers(transforms, (utterance.speaker for utterance in given))
        if recognizers and all(can_cut(recognizer.language) for recognizer in recognizers):
            wholes = cut_all(given, self.first_model.front_end)
            for each in given:
                if each.speaker == each.name and each.speaker not in (transforms or {}):
                    wholes[each.name] = [piece.as_own_speaker() for piece in wholes[each.name]]
        else:
            wholes = {utterance.name: [Piece(utterance, 0)] for utterance in given}
        with scratch_folder() as folder:
            audio = Audio((piece.utterance for each in given for piece in wholes[each.name]), folder)

            def results(group: list[Utterance]) -> Iterator[Result]:
                output = self.run(audio.subset(group), transforms=transforms, lattices=lattices)
                for name in (utterance.name for utterance in group):
                    yield Result(output.transcripts[name], output.lattices.get(name) if lattices else None)

            for group in speaker_groups(tuple(each for each in given if len(wholes[each.name]) == 1)):
                yield from results(group)
            for name, pieces in wholes.items():
                if len(pieces) > 1:
                    count = -(-len(pieces) // _GROUP_PIECES)
                    edges = [len(pieces) * part // count for part in range(count + 1)]
                    groups = ([piece.utterance for piece in pieces[a:b]] for a, b in pairwise(edges))
                    done = [result for group in groups for result in results(group)]
                    yield join(name, [piece.offset for piece in pieces], done)

    def run(
        self, audio: Audio, *, transforms: Mapping[str, Transform] | None = None, lattices: bool = False
    ) -> Output:
        """Run every pass over all the audio."""
        wanted = {name for step in self.steps if step.work.reads_lattices for name in step.inputs}
        outputs: dict[str, Output] = {}
        for step in self.steps:
            inputs = [outputs[name] for name in step.inputs] or [Output({}, transforms=transforms or {})]
            keep = lattices if step is self.steps[-1] else step.name in wanted
            outputs[step.name] = step.work.run(audio, inputs, lattices=keep)
        return self._interpreted(outputs)

    def _interpreted(self, outputs: dict[str, Output]) -> Output:
        """The last output, with what the last search of a whole graph knows and lattices don't hold."""
        names, last = list(outputs), outputs[self.steps[-1].name]
        name, recognizer = self.recognizers.popitem() if self.recognizers else (names[-1], None)
        if recognizer is None or name == names[-1]:
            return last
        grammar = recognizer.language if isinstance(recognizer.language, Grammar) else None
        interpreter = Interpreter(grammar, recognizer.lexicon)
        later = [outputs[each] for each in names[: names.index(name) : -1]]
        transcripts = {
            key: interpreter.interpret(
                outputs[name].transcripts[key],
                (
                    (each.transcripts[key], each.lattices.get(key))
                    for each in later
                    if key in each.transcripts
                ),
            )
            for key in last.transcripts
        }
        return replace(last, transcripts=transcripts)

    def save(self, path: StrPath) -> None:
        """A system that only decodes is stored as its recognizer."""
        if len(self.steps) == 1 and isinstance(self.steps[0].work, Decode):
            self.steps[0].work.recognizer.save(path)
            return
        steps = [{"name": name, "inputs": inputs, **pass_to_tree(work)} for name, work, inputs in self.steps]
        storage.save(path, "system", FORMAT_VERSION, {"steps": steps})

    @classmethod
    def load(cls, path: StrPath) -> "System":
        """Open a system, or a recognizer as the system of one pass."""
        if storage.kind_of(path) != "system":
            return cls.of(Recognizer.load(path))

        def build(tree: Tree) -> System:
            return cls(
                tuple(
                    Step(step["name"], pass_from_tree(step), tuple(step["inputs"])) for step in tree["steps"]
                )
            )

        return storage.load(path, "system", FORMAT_VERSION, build)


def pass_to_tree(work: Pass) -> Tree:
    return {"kind": work.kind, "pass": work.to_tree()}


def pass_from_tree(tree: Tree) -> Pass:
    module, name = PASS_TYPES[tree["kind"]]
    return getattr(import_module(f"wfst_asr.recognizer.passes.{module}"), name).from_tree(tree["pass"])


def speaker_groups(utterances: tuple[Utterance, ...]) -> Iterator[list[Utterance]]:
    """Whole speakers, a few hundred utterances at a time, so that the lattices in memory stay few."""
    places = {utterance.name: place for place, utterance in enumerate(utterances)}
    group: list[Utterance] = []
    for own in by_speaker(utterances).values():
        for first in range(0, len(own), 2 * _GROUP_UTTERANCES):
            group += own[first : first + 2 * _GROUP_UTTERANCES]
            if len(group) >= _GROUP_UTTERANCES:
                yield sorted(group, key=lambda utterance: places[utterance.name])
                group = []
    if group:
        yield sorted(group, key=lambda utterance: places[utterance.name])
