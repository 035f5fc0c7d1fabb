"""Reading references and hypotheses, and finding which hypothesis words belong to which reference."""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Literal, NamedTuple

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.layouts.detection import is_corpus
from wfst_asr.corpus.layouts.folders import Listing
from wfst_asr.corpus.names import name_of, name_prefix
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.results import read_with_corpus
from wfst_asr.corpus.speakers import find_speakers, read_speaker_table
from wfst_asr.corpus.transcripts import files as formats
from wfst_asr.corpus.transcripts.labels import untimed
from wfst_asr.corpus.transcripts.line_formats import has_names, read_text
from wfst_asr.corpus.transcripts.nist import IGNORED
from wfst_asr.corpus.transcripts.transcript import Transcript, by_recording, joined, ticks
from wfst_asr.corpus.utterance import Utterance

log = logging.getLogger(__name__)

_Words = dict[str, tuple[str, ...]]
_Side = tuple[list[Transcript], list[Utterance]]
_SAME_CHANNELS = {"A": "1", "B": "2"}


class Paired(NamedTuple):
    """What `score` takes, each by the name of the utterance."""

    references: _Words
    hypotheses: _Words
    speakers: dict[str, str]


def read_paired(
    reference: StrPath,
    hypothesis: StrPath,
    *,
    subset: str | None = None,
    speakers: StrPath | None = None,
    names: bool | None = None,
    level: Literal["word", "phone"] = "word",
    present: bool = False,
) -> Paired:
    """The words of a corpus or of transcripts in any format, and of the results for them.

    `names` says whether the lines of text files start with the names of utterances, where that can't be seen.
    With `present`, references without a hypothesis are left out. Speakers come from `speakers` (a table or
    an HTK mask), the corpus, the references, or a Kaldi `utt2spk` beside them. Failing those, a speaker is
    the name up to its first `-` or `_`.
    """
    reference, hypothesis = Path(reference), Path(hypothesis)
    said, heard, corpus = _read_both(reference, hypothesis, subset, names)
    if not said:
        raise InputError("there are no transcripts here", reference)
    if level == "phone":
        said, heard = ([_phones(each) for each in side] for side in (said, heard))
    if formats.holds_one_recording(reference) or formats.holds_one_recording(hypothesis):
        recordings = [list(by_recording(side)) for side in (said, heard)]
        if list(map(len, recordings)) == [1, 1] and recordings[0] != recordings[1]:
            heard = [formats.renamed(each, recordings[0][0]) for each in heard]
    references, hypotheses = _match(formats.firsts(said), formats.firsts(heard))
    if (hypotheses or present) and not references.keys() & hypotheses.keys():
        examples = f"{next(iter(hypotheses), 'none')} here, {said[0].name} there"
        raise InputError(f"no utterance has the name of one in {reference} ({examples})", hypothesis)
    words = {name: each.words for name, each in references.items() if name in hypotheses or not present}
    if speakers is not None:
        audio = {utterance.name: utterance.path for utterance in corpus}
        return Paired(words, hypotheses, find_speakers(speakers, {n: audio.get(n, Path(n)) for n in words}))
    known = {each.name: each.turn.speaker for each in references.values() if each.turn}
    known |= {each.name: each.speaker for each in corpus if each.speaker != each.name}
    if reference.name == "text" and reference.with_name("utt2spk").is_file():
        known |= read_speaker_table(reference.with_name("utt2spk"))
    return Paired(words, hypotheses, {name: known.get(name) or name_prefix(name) for name in words})


def _read_both(
    reference: Path, hypothesis: Path, subset: str | None, names: bool | None
) -> tuple[list[Transcript], list[Transcript], list[Utterance]]:
    """The references, the hypotheses and the corpus. Lines without names are paired in order."""
    paths = reference, hypothesis
    texts = [None if subset is not None else _loose_text(reference), _loose_text(hypothesis)]
    sides = [
        read_with_corpus(path, part) if text is None else None
        for path, part, text in zip(paths, (subset, None), texts, strict=True)
    ]
    are_bare = (
        _are_bare(texts, paths, sides) if names is None else [not (names or text is None) for text in texts]
    )
    if all(are_bare):
        log.info("pairing the lines in order, as sentences without names")
        lines = _equally_many(texts[0] or "", texts[1] or "", hypothesis)
        first, second = ([untimed(str(n), line.split()) for n, line in enumerate(own, 1)] for own in lines)
        return first, second, []
    said, heard = (
        side[0] if side else [] if is_bare else read_text(path)
        for path, side, is_bare in zip(paths, sides, are_bare, strict=True)
    )
    said = _named_as(heard, texts[0] or "", reference) if are_bare[0] else said
    heard = _named_as(said, texts[1] or "", hypothesis) if are_bare[1] else heard
    return said, heard, sides[0][1] if sides[0] else []


def _loose_text(path: Path) -> str | None:
    """The text of a file that holds either `name words...` lines or bare sentences."""
    is_text = path.is_file() and not is_corpus(path) and formats.format_of(path) is formats.FORMATS["named"]
    return nfc(files.read_text(path)) if is_text else None


def _first_fields(text: str) -> list[str]:
    return [
        fields[0] for line in text.split("\n") if (fields := line.split(maxsplit=1)) and fields[0].strip("#")
    ]


def _are_bare(texts: list[str | None], paths: Sequence[Path], sides: Sequence[_Side | None]) -> list[bool]:
    """Which of the reference and the hypothesis are sentences without names.

    First fields are names if they look it, if the other side has them as names, or if files nearby are so
    named. Where neither side shows anything, names must be unique, and the same in both.
    """
    first, second = (
        [each.name for each in side[0]] if side else _first_fields(text or "")
        for text, side in zip(texts, sides, strict=True)
    )
    signs = [True if text is None else has_names(text) for text in texts]
    if not all(signs):
        nearby = {name_of(file) for path in paths for file in Listing.of(path.parent).speech} | {
            name_of(paths[0])
        }
        signs = [
            bool(own and nearby >= set(own)) or sign for own, sign in zip((first, second), signs, strict=True)
        ]
    if True in signs:
        is_apart = set(first).isdisjoint(second)
        could_pair = len(set(second)) in (1, len(first))
        return [
            (signs[0] is False and not set(first) >= set(second))
            or (signs[0] is None and is_apart and could_pair),
            signs[1] is False and not set(first) >= set(second),
        ]
    repeat = len(set(first)) < len(first) or len(set(second)) < len(second)
    if False in signs or repeat or (len(first) == len(second) and set(first) != set(second)):
        return [True, True]
    if first == second and first and not first[0].isdigit():
        log.warning(
            "taking each line's first word, such as %s, as its name; if it isn't, give --no-names", first[0]
        )
    return [False, False]


def _equally_many(reference: str, hypothesis: str, path: Path) -> list[list[str]]:
    """An empty line is a sentence in which nothing was said or heard, if the files then have equally many."""
    lines = [text.removesuffix("\n").split("\n") for text in (reference, hypothesis)]
    length = max(len(text.rstrip().split("\n")) for text in (reference, hypothesis))
    filled = [[line for line in own if line.strip()] for own in lines]
    if len(lines[0]) == len(lines[1]) or (
        len(filled[0]) != len(filled[1]) and min(map(len, lines)) >= length
    ):
        return [own[:length] for own in lines]
    if len(filled[0]) == len(filled[1]):
        return filled
    cause = f"lines without names are paired in order, but there are {len(filled[1])} here"
    raise InputError(f"{cause} and {len(filled[0])} in the reference", path)


def _named_as(others: list[Transcript], text: str, path: Path) -> list[Transcript]:
    """Bare sentences under the other side's names: all for its one utterance, or else a line for each."""
    names = list(formats.firsts(others))
    lines = [text] if len(names) == 1 else [line for line in text.split("\n") if line.strip()]
    if len(lines) != len(names):
        cause = (
            f"these seem to be {len(lines)} sentences without names, but there are {len(names)} utterances"
        )
        raise InputError(cause, path)
    log.info("%s has no names, so its lines are taken in the order of the utterances", path)
    return [untimed(name, line.split()) for name, line in zip(names, lines, strict=True)]


def _phones(transcript: Transcript) -> Transcript:
    """The level below the words, pauses included, as HResults reads it. Labels of one level stay."""
    return untimed(
        transcript.name, (part.label for word in transcript.segments for part in word.parts or [word])
    )


def _match(
    references: dict[str, Transcript], hypotheses: dict[str, Transcript]
) -> tuple[dict[str, Transcript], _Words]:
    """Pair by name, and then by recording.

    Timed words go to the turns of their recording. Words without times are compared with all those turns in
    a row, which then count as one utterance.
    """
    words = {name: each.words for name, each in hypotheses.items()}
    others = [each for name, each in hypotheses.items() if name not in references]
    turns = by_recording(references.values()) if others else {}
    for each in references.values() if others else ():
        turns.setdefault(f"{each.place.recording}-{each.place.channel}", []).append(each)
    for hypothesis in sorted(others, key=lambda each: each.place.start):
        if not (candidates := _candidates(hypothesis, turns.get(hypothesis.place.recording, []))):
            continue
        del words[hypothesis.name]
        if all(segment.end is not None for segment in hypothesis.segments):
            for name, own in _by_time(hypothesis, candidates).items():
                words[name] = (*words.get(name, ()), *own)
        else:
            scored = [
                each for each in candidates if references.pop(each.name, None) and each.words != (IGNORED,)
            ]
            references[hypothesis.name] = joined(hypothesis.name, scored or candidates)
            words[hypothesis.name] = hypothesis.words
    for name in [name for name, each in references.items() if each.turn and each.words == (IGNORED,)]:
        del references[name]
        words.pop(name, None)
    return references, words


def _candidates(hypothesis: Transcript, turns: list[Transcript]) -> list[Transcript]:
    """The turns of the hypothesis's channel, and of its speaker if the references know that one."""
    if (turn := hypothesis.turn) is None:
        return turns
    if len({each.place.channel for each in turns}) > 1:
        turns = [each for each in turns if _channel(each) == _channel(hypothesis)]
    return [each for each in turns if turn.speaker and each.place.speaker == turn.speaker] or turns


def _channel(transcript: Transcript) -> str:
    return _SAME_CHANNELS.get(transcript.place.channel.upper(), transcript.place.channel.upper())


def _by_time(hypothesis: Transcript, turns: list[Transcript]) -> dict[str, list[str]]:
    """As in sclite, a word goes to the first turn that ends after its middle, or else to the last one."""
    turns = sorted(turns, key=lambda each: each.place.start)
    ends = list(accumulate((ticks(min(each.place.end or 1e9, 1e9)) for each in turns), max))
    words: dict[str, list[str]] = {each.name: [] for each in turns}
    place = 0
    for word in hypothesis.segments_in_recording():
        if not word.silent:
            place = max(
                place, bisect_right(ends, ((word.start or 0) + (word.end or 0)) / 2, hi=len(ends) - 1)
            )
            words[turns[place].name].append(word.label)
    return words
