"""A first recipe for a user's own recordings, with stages and sizes that fit the amount of speech."""

import logging
import math
import shlex
from pathlib import Path
from typing import Any

import jinja2

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath, write_text
from wfst_asr.corpus.normalize import fold, normalize, respell, split_characters
from wfst_asr.experiment.catalogue import toml_value
from wfst_asr.experiment.spelling import spelled_lexicon
from wfst_asr.experiment.starter.survey import Survey, survey
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.language.lexicon.dictionary import read_dictionary
from wfst_asr.language.lexicon.lexicon import Lexicon

log = logging.getLogger(__name__)

HOURS_NEEDED = {"tri": 0.08, "lda": 0.25, "sat": 0.25, "mpe": 1.0, "network": 0.5}
"""The least training speech for each stage."""
MAX_CONTEXT_PHONES = 200
"""The table of triphones grows with the cube of the number of phones."""

_SPEAKER_SECONDS, _FEWEST_SPEAKERS = 15, 4
_WORDS_FOR_ORDER = {3: 2000, 4: 200_000}
_FIRST_PASS_NGRAMS = 1_000_000
_FEWEST_G2P_WORDS = 50
_LDA_HOURS = 15


def write_recipe(
    corpus: StrPath,
    path: StrPath,
    *,
    dictionary: StrPath | None = None,
    transcripts: StrPath | None = None,
    speakers: str | None = None,
    force: bool = False,
) -> None:
    """Write a commented recipe that `run` takes as it is, from any folder.

    Without a `dictionary`, letters are the phones. A different file at `path` stays, unless `force`.
    """
    root, path = Path(corpus).resolve(), Path(path)
    if speakers and Path(speakers).exists():
        speakers = str(Path(speakers).resolve())
    dictionary = Path(dictionary).resolve() if dictionary else None
    lexicon = read_dictionary(dictionary) if dictionary else Lexicon()
    found = survey(
        root,
        transcripts=str(Path(transcripts).resolve()) if transcripts else None,
        speakers=speakers,
        has_words=any(len(split_characters([word])) > 1 for word in lexicon),
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["toml"] = toml_value
    sets = {name: _described(found, name) for name in ("train", "dev", "test") if getattr(found.sets, name)}
    choices = _choices(found, dictionary, lexicon)
    text = environment.get_template("starter.toml.jinja").render(
        choices, corpus=root, dictionary=dictionary, found=found, sets=sets
    )
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError("a recipe can't hold a file name that isn't UTF-8; rename the file", root)
    if path.is_file() and not force and path.read_bytes() != text.encode():
        raise InputError("this file is already there; give another name, or --force to replace it", path)
    write_text(path, text)
    for name, description in sets.items():
        log.info("%s: %s", name, description)
    if "network" in choices["stages"]:
        log.info("there is enough speech for a neural network: the recipe says how to turn it on")
    log.info("next: wfst-asr run %s", shlex.quote(str(path)))


def model_sizes(hours: float) -> dict[str, int]:
    """The Gaussians of the monophones, and the tied states and Gaussians of the largest model."""
    return {
        "mono_gaussians": _rounded(min(1500 * hours**0.6, 1000)),
        "states": _rounded(min(700 * hours**0.6, 6000)),
        "gaussians": _rounded(min(3800 * hours**0.8, 100_000)),
    }


def _choices(found: Survey, dictionary: Path | None, lexicon: Lexicon) -> dict[str, Any]:
    hours, train = found.hours("train"), found.sets.train
    spoken = [word for each in respell(train, lexicon) for word in each.words or ()]
    missing = {fold(word): word for word in spoken if word not in lexicon}
    if dictionary and not any(word in lexicon for word in spoken):
        raise InputError("this dictionary has none of the words of the transcripts", dictionary)
    if numbers := sorted(word for word in missing.values() if any(map(str.isdigit, word))):
        log.warning(
            "%d words, such as %s, hold digits; write numbers as they are said", len(numbers), numbers[0]
        )
    phones = len((lexicon if dictionary else spelled_lexicon(missing.values())).phones)
    if not phones:
        raise InputError("the transcripts have no words with letters")
    if phones > MAX_CONTEXT_PHONES:
        log.warning(
            "%d phones are too many for triphones; a dictionary (--dict) with fewer does better", phones
        )

    stages = {name for name, least in HOURS_NEEDED.items() if hours >= least and phones <= MAX_CONTEXT_PHONES}
    voices = len(found.speakers("train"))
    if voices < _FEWEST_SPEAKERS or 3600 * hours / voices < _SPEAKER_SECONDS:
        stages.discard("sat")
    if not found.rates:
        stages.discard("network")  # It is trained on audio, not on feature files.
    known = {fold(word) for word in (*lexicon, *spoken)}
    held_out = [word for each in found.sets.dev for word in normalize(" ".join(each.words or ()))]
    sizes, first = model_sizes(hours), model_sizes(min(hours, 2.5) if "lda" in stages else hours)
    lda_hours = _LDA_HOURS if "sat" in stages and hours > _LDA_HOURS else None
    second = model_sizes(lda_hours or hours)
    return sizes | {
        "hours": hours,
        "stages": stages,
        "phones": phones,
        "missing": len(missing),
        "can_guess": len(lexicon) >= _FEWEST_G2P_WORDS,
        "unknown_share": sum(fold(word) not in known for word in held_out) / max(len(held_out), 1),
        "order": max([2, *(order for order, least in _WORDS_FOR_ORDER.items() if len(spoken) >= least)]),
        "first_pass_ngrams": _FIRST_PASS_NGRAMS,
        "tri_states": first["states"],
        "tri_gaussians": first["gaussians"],
        "lda_hours": lda_hours,
        "lda_states": second["states"],
        "lda_gaussians": second["gaussians"],
        "spliced": 9 * FrontEnd.from_tree(found.front_end).static_dimension,
    }


def _described(found: Survey, name: str) -> str:
    hours, voices, count = found.hours(name), found.speakers(name), len(getattr(found.sets, name))
    text = f"{count:,} utterances, " + (f"{hours:.1f} hours" if hours >= 2 else f"{60 * hours:.1f} minutes")
    if all(each.speaker == each.name for each in getattr(found.sets, name)):
        return f"{text}, speakers unknown"
    heard = name != "train" and voices & found.speakers("train")
    return f"{text}, {len(voices)} speaker{'s' * (len(voices) > 1)}" + (
        " (heard in training too)" if heard else ""
    )


def _rounded(number: float) -> int:
    """To two digits."""
    return max(int(round(number, 1 - math.floor(math.log10(number)))), 1)
