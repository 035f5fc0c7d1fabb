"""Systems that decode within a user's lattices, or put model marks on their own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from wfst_asr.acoustic.gaussian.scoring import speaker_scores
from wfst_asr.acoustic.kinds import AnyModel
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.lattice.formats import files as formats
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.recognizer.passes.acoustic_rescoring import AcousticRescore, lattice_beams
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.interface import Audio, Output, Pass
from wfst_asr.recognizer.passes.lattice_passes import NO_LATTICE, Consensus, refine
from wfst_asr.recognizer.recognizer import Result
from wfst_asr.recognizer.system import Step, System
from wfst_asr.search.lattice.marking import Marker

_GIVEN, _MARKS = "(given lattices)", "(marks)"


def within(system: System, lattices: Mapping[str, Lattice] | Sequence[StrPath]) -> System:
    """The system with each search of a whole graph restricted to the lattice of the utterance's name.

    `lattices` may be paths of files, archives, folders and lists. Their LM scores replace the graph's.
    """
    loaders: dict[str, Callable[[], Lattice]]
    if isinstance(lattices, Mapping):
        loaders = {name: partial(lattices.__getitem__, name) for name in lattices}
    else:
        loaders = {}
        for source in formats.find(lattices):
            if not source.path.exists():
                source.load()  # Says why.
            if loaders.setdefault(source.name, source.load) is not source.load:
                raise InputError(f"two lattices have the name {source.name}", source.path)
    steps = [Step(_GIVEN, _Given(loaders))]
    for step in system.steps:
        if isinstance(step.work, Decode):
            if type(step.work) is not Decode:
                raise WfstAsrError("a pass that adapts as it goes can't be restricted to lattices")
            recognizer = step.work.recognizer
            beams = replace(lattice_beams(recognizer.model.defaults), lattice=recognizer.beams.lattice)
            work = AcousticRescore(recognizer.model, recognizer.lexicon, recognizer.scales, beams)
            step = Step(step.name, work, (_GIVEN, *(step.inputs or [_GIVEN])))
        steps.append(step)
    return System(tuple(steps))


def marked(system: System) -> System:
    """The system with model alignments on its lattices, by the model that scored them last."""
    steps, step = {step.name: step for step in system.steps}, system.steps[-1]
    while not isinstance(step.work, Decode | AcousticRescore):
        if not step.inputs or (isinstance(step.work, Consensus) and len(step.inputs) > 1):
            raise WfstAsrError("lattices that combine several models' scores can't be marked by one")
        step = steps[step.inputs[0]]
    source = step.work.recognizer if isinstance(step.work, Decode) else step.work
    last = Step(_MARKS, AddMarks(source.model, source.lexicon), (system.steps[-1].name, step.name))
    return System((*system.steps, last))


@dataclass(frozen=True)
class AddMarks(Pass):
    """Puts model marks on its first input's lattices, with the speaker transforms of its last."""

    kind = "mark"
    model: AnyModel
    lexicon: Lexicon

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        marker, features = Marker(self.model.hmms, self.lexicon), self.model.features(audio)
        scores = speaker_scores(features, self.model, inputs[-1].transforms)

        def work(name: str) -> Result:
            lattice = marker.mark(inputs[0].lattices[name], scores(name), trailing_pauses=False)
            return Result(inputs[0].transcripts[name], lattice)

        return refine(audio, inputs[:1], work, lattices=lattices, progress="marking")


@dataclass(frozen=True)
class _Given(Pass):
    kind = "given"
    loaders: Mapping[str, Callable[[], Lattice]]

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        transcripts, found = {}, {}
        for name in (utterance.name for utterance in audio.utterances):
            try:
                if name not in self.loaders:
                    raise WfstAsrError(NO_LATTICE)
                transcripts[name], found[name] = Transcript(name), self.loaders[name]()
            except WfstAsrError as error:
                transcripts[name] = Transcript(name, problem=str(error))
        return Output(transcripts, found, inputs[0].transforms)

    def to_tree(self) -> NoReturn:
        raise WfstAsrError("a system that decodes within given lattices can't be stored")
