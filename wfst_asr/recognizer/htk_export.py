"""Exporting a model together with the dictionaries that HVite and HDecode need for it."""

from collections.abc import Mapping
from pathlib import Path

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.acoustic.htk.exporting import export_model
from wfst_asr.acoustic.htk.naming import PhoneNames, suits_hdecode
from wfst_asr.acoustic.kinds import load_model
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base import guard, storage
from wfst_asr.base.files import StrPath
from wfst_asr.language.lexicon.dictionary import read_dictionary, write_dictionary
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.recognizer.english.bundle import Bundle
from wfst_asr.recognizer.recognizer import Recognizer

Words = Mapping[str, tuple[Pronunciation, ...]]

_SENTENCE_ENDS = ("<s>", "</s>")


def export_system(
    source: StrPath, folder: StrPath, *, dictionary: StrPath | None = None, binary: bool = False
) -> list[str]:
    """As `export_model`, for what `gaussian_model` opens, and with `dict` and `hdecode.dict` beside the set.

    The words are those of `dictionary`, or else the source's own. A bare model has none.
    """
    model, words = gaussian_model(source)
    words = read_dictionary(dictionary) if dictionary else words
    if not words:
        return export_model(model, folder, binary=binary)
    entries = [entry for word in words if word not in _SENTENCE_ENDS for entry in words[word]]
    known = set(model.context.phones)
    usable = [entry for entry in entries if known.issuperset(entry.phones)]
    dictionaries = {Path(folder, name): each for name, each in _dictionaries(model.context, usable).items()}
    guard.will_write(*dictionaries, inputs=[dictionary] if dictionary else [])
    notes = export_model(model, folder, binary=binary)
    for path, lexicon in dictionaries.items():
        write_dictionary(lexicon, path)
    if lacking := sorted({phone for entry in entries for phone in entry.phones} - known):
        count, phones = len(entries) - len(usable), " ".join(lacking[:10])
        notes.append(f"{count} pronunciations are left out, since the model lacks phones such as {phones}")
    return notes


def gaussian_model(source: StrPath) -> tuple[Model, Words | None]:
    """The model, and any words, of a model file, of a recognizer or of the name `english`."""
    path = Path(source)
    model: AcousticModel
    words: Words | None = None
    if str(source) == "english" and not path.is_file():
        model, words = Bundle.english().gaussian_model, Bundle.english().lexicon
    elif (kind := storage.kind_of(path)) == "packed model":
        model, words = Bundle(path.parent).gaussian_model, Bundle(path.parent).lexicon
    elif kind == "recognizer":
        recognizer = Recognizer.load(path)
        model, words = recognizer.model, recognizer.lexicon
    else:
        model = load_model(path)
    return require_gaussians(model, "HTK 3.4"), words


def _dictionaries(context: Context, entries: list[Pronunciation]) -> dict[str, Lexicon]:
    """HVite takes the pauses from the ends of the pronunciations, while HDecode adds its own."""
    names, pause = PhoneNames(context), context.silence.phone
    ends = [Pronunciation(word, (pause,), output="") for word in _SENTENCE_ENDS if pause]
    with_pauses = [entry._replace(phones=form) for entry in entries for form in names.variants(entry.phones)]
    dictionaries = {"dict": Lexicon(with_pauses + ends)}
    if suits_hdecode(context):
        bare = (entry._replace(phones=names.spoken(entry.phones)) for entry in entries)
        spoken = [entry for entry in bare if entry.phones and {"sil", "sp"}.isdisjoint(entry.phones)]
        dictionaries["hdecode.dict"] = Lexicon(spoken + ends)
    return dictionaries
