"""How well `align` keeps the right words, finds the wrong ones, and reads numbers.

python benchmarks/alignment.py CORPUS [--subset NAME] [--every N] [--tests NAME...] [--work DIR]

- exact, noisy: the corpus as it is, and with synthetic noise 10 dB below each recording.
- added, cut: two or three of a speaker's sentences are joined, and one of them is missing from the audio or
  from the transcript. An added sentence is found if most of its words are unspoken, and a cut one if over
  half of its speech is untranscribed.
- replaced: one word of four letters or more in each transcript is replaced by another from the corpus.
- digits: the sentences of the whole corpus that have numbers, with those spelled out and in digits.
- long: all the sentences in one file. Its words should have the times that they have in their sentences.
"""

import argparse
import resource
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import soundfile
from pauses import RATE, noise

from wfst_asr.acoustic import CtcModel, read_units
from wfst_asr.base.parallel import workers
from wfst_asr.corpus import Segment, Transcript, Utterance, by_speaker, read_corpus
from wfst_asr.corpus.transcripts.transcript import ticks
from wfst_asr.features import read_audio
from wfst_asr.language.written.digits import with_digits
from wfst_asr.recognizer import Bundle, align, transcript_lexicon

TESTS = ["exact", "noisy", "added", "cut", "replaced", "digits", "long"]
Align = Callable[[list[Utterance]], list[Transcript]]


def aligner(arguments: argparse.Namespace) -> Align:
    bundle = Bundle(arguments.bundle) if arguments.bundle else Bundle.english()

    def run(utterances: list[Utterance]) -> list[Transcript]:
        if arguments.scores:
            units = read_units(arguments.scores.parent / "units.txt")
            results = align(utterances, CtcModel(units, ticks(arguments.frame_ms / 1000)))
        else:
            lexicon = transcript_lexicon(utterances, bundle.model, bundle=bundle)
            results = align(utterances, bundle.model, lexicon, aligning_model=bundle.aligning_model)
        by_name = {each.name: each for each in results}
        return [by_name[each.name] for each in utterances]

    return run


def joined(parts: list[Utterance], path: Path, frame_ms: float) -> tuple[Utterance, list[int]]:
    """One recording or matrix of them all, and the ticks at which each starts and the last ends."""
    if parts[0].path.suffix == ".npy":
        matrices, path = [np.load(each.path) for each in parts], path.with_suffix(".npy")
        np.save(path, np.concatenate(matrices))
        edges = np.cumsum([0, *map(len, matrices)]) * frame_ms / 1000
    else:
        with soundfile.SoundFile(path := path.with_suffix(".wav"), "w", RATE, 1) as sound:
            edges = [0]
            for each in parts:
                sound.write(read_audio(each.path)[0].clip(-1, 1))
                edges.append(sound.frames / RATE)
    words = tuple(word for each in parts for word in each.words)
    return Utterance(path.stem, path, parts[0].speaker, words), [ticks(edge) for edge in edges]


def with_noise(utterance: Utterance, folder: Path, random: np.random.Generator) -> Utterance:
    samples, path = read_audio(utterance.path)[0], folder / f"noisy-{utterance.name}.wav"
    sound = noise(len(samples), random)
    soundfile.write(path, samples + sound * samples.std() / sound.std() / 10**0.5, RATE, "FLOAT")
    return replace(utterance, path=path)


def words_of(transcript: Transcript) -> list[Segment]:
    return [each for each in transcript.segments if not each.silent or each.flag == "unspoken"]


def share(count: int, total: int) -> str:
    return f"{count} / {total} ({100 * count / max(total, 1):.2f}%)"


def kept_words(utterances: list[Utterance], results: list[Transcript]) -> str:
    total = sum(len(each.words) for each in utterances)
    dropped = total - sum(len(each.words) for each in results)
    doubtful = sum(word.flag == "doubtful" for each in results for word in each.segments)
    flagged = share(sum(bool(each.problem) for each in results), len(results))
    return f"dropped {share(dropped, total)}, doubtful {share(doubtful, total)}, flagged {flagged}"


def triples(sentences: list[Utterance]) -> Iterator[list[Utterance]]:
    for own in by_speaker(sentences).values():
        yield from (own[first : first + 3] for first in range(0, len(own) - 2, 3))


def wrong_sentences(run: Align, sentences: list[Utterance], join: Callable, *, added: bool) -> str:
    """The wrong sentence is the first, the middle and the last in turn."""
    cases, places = [], []
    for number, three in enumerate(triples(sentences)):
        wrong = number % 3
        others = three[:wrong] + three[wrong + 1 :]
        case, edges = join(others if added else three, f"{'added' if added else 'cut'}-{number}")
        cases.append(
            replace(case, words=tuple(w for each in (three if added else others) for w in each.words))
        )
        first = sum(len(each.words) for each in three[:wrong])
        places.append((first, first + len(three[wrong].words)) if added else edges[wrong : wrong + 2])
    found = dropped = total = 0
    for (first, last), result in zip(places, run(cases), strict=True):
        unspoken = [word.flag == "unspoken" for word in words_of(result)]
        if added:
            found += 2 * sum(unspoken[first:last]) > last - first
            del unspoken[first:last]
        else:  # Sentences have about a second of silence in all at their ends.
            spans = [(s.start, s.end) for s in result.segments if s.flag == "untranscribed"]
            covered = sum(max(min(end, last) - max(start, first), 0) for start, end in spans)
            found += 2 * covered > max(last - first - ticks(1), 0)
        dropped, total = dropped + sum(unspoken), total + len(unspoken)
    return f"found {share(found, len(cases))}, right words dropped {share(dropped, total)}"


def replaced_words(run: Align, sentences: list[Utterance]) -> str:
    random, cases, places = Random(0), [], []
    vocabulary = sorted({word for each in sentences for word in each.words if len(word) > 3})
    for each in sentences:
        if choices := [place for place, word in enumerate(each.words) if len(word) > 3]:
            place = random.choice(choices)
            other = random.choice([word for word in vocabulary if word != each.words[place]])
            cases.append(replace(each, words=(*each.words[:place], other, *each.words[place + 1 :])))
            places.append(place)
    flags = [[w.flag for w in words_of(r)][p : p + 1] for r, p in zip(run(cases), places, strict=True)]
    return ", ".join(f"{flag} {share(flags.count([flag]), len(flags))}" for flag in ("doubtful", "unspoken"))


def close(found: list[Segment], expected: list[Segment]) -> list[bool]:
    """For each word, whether its start and its end are both within 30 ms."""
    return [
        not a.silent and max(abs(a.start - b.start), abs(a.end - b.end)) <= ticks(0.03)
        for a, b in zip(found, expected, strict=True)
    ]


def digits(run: Align, corpus: list[Utterance]) -> str:
    def has_number(words: tuple[str, ...]) -> bool:
        return with_digits(Transcript("", tuple(Segment(word, 0, 0) for word in words))).words != words

    spelled = [each for each in corpus if has_number(each.words)]
    pairs = [(u, with_digits(t)) for u, t in zip(spelled, run(spelled), strict=True) if not t.problem]
    results = run([replace(utterance, words=truth.words) for utterance, truth in pairs])
    near, numbers = [], []
    for result, (_, truth) in zip(results, pairs, strict=True):
        own = close(words_of(result), words_of(truth))
        near += own
        numbers += [ok for ok, word in zip(own, truth.words, strict=True) if any(map(str.isdigit, word))]
    return f"within 30 ms: words {share(sum(near), len(near))}, numbers {share(sum(numbers), len(numbers))}"


def long_recording(run: Align, sentences: list[Utterance], exact: list[Transcript], join: Callable) -> str:
    whole, edges = join(sentences, "long")
    (result,) = run([whole])
    near = close(
        words_of(result), [w.shifted(at) for t, at in zip(exact, edges, strict=False) for w in words_of(t)]
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return (
        f"{edges[-1] / ticks(60):.0f} minutes, {kept_words([whole], [result])}, "
        f"within 30 ms {share(sum(near), len(near))}, peak {peak} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path, help="transcribed speech at 16 kHz, such as test-other-1h")
    parser.add_argument("--subset", help="such as AN4's test")
    parser.add_argument("--every", type=int, default=1, help="take only each Nth speaker")
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=TESTS)
    parser.add_argument("--bundle", type=Path, help="in place of the English one")
    parser.add_argument("--scores", type=Path, help="a folder of a CTC network's NAME.npy, beside units.txt")
    parser.add_argument("--frame-ms", type=float, default=20, help="the period of those scores")
    parser.add_argument("--work", type=Path, default=Path("exp/alignment"))
    arguments = parser.parse_args()
    corpus, work, run = (
        read_corpus(arguments.corpus, subset=arguments.subset),
        arguments.work,
        aligner(arguments),
    )
    if arguments.scores:
        corpus = [replace(u, path=p) for u in corpus if (p := arguments.scores / f"{u.name}.npy").exists()]
    sentences = [each for own in list(by_speaker(corpus).values())[:: arguments.every] for each in own]
    work.mkdir(parents=True, exist_ok=True)

    def join(parts: list[Utterance], name: str) -> tuple[Utterance, list[int]]:
        return joined(parts, work / name, arguments.frame_ms)

    noisy = map(partial(with_noise, folder=work, random=np.random.default_rng(0)), sentences)
    with workers(1):
        exact = run(sentences) if {"exact", "long"} & set(arguments.tests) else []
        tests = {
            "exact": lambda: kept_words(sentences, exact),
            "noisy": lambda: kept_words(sentences, run(list(noisy))),
            "added": lambda: wrong_sentences(run, sentences, join, added=True),
            "cut": lambda: wrong_sentences(run, sentences, join, added=False),
            "replaced": lambda: replaced_words(run, sentences),
            "digits": lambda: digits(run, corpus),
            "long": lambda: long_recording(run, sentences, exact, join),
        }
        for name in arguments.tests:
            print(f"{name}: {tests[name]()}", flush=True)


if __name__ == "__main__":
    main()
