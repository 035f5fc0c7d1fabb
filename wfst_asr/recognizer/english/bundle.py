"""A folder of small files that hold all of a recognition system but its graph."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.acoustic.kinds import model_from_tree, model_to_tree
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.mappings import LazyMapping
from wfst_asr.base.resources import resource
from wfst_asr.base.storage import Tree, require
from wfst_asr.base.units import Scales
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.language.ngram import packing as ngram_packing
from wfst_asr.language.ngram.model import NgramModel

if TYPE_CHECKING:
    from wfst_asr.language.g2p.model import G2p


_VERSION = 2
"""In version 1, `model` could only be a Gaussian one."""
_MAX_LEXICON_BYTES = 1 << 28
_HALVED = ("means", "variances")


@dataclass(frozen=True)
class Bundle:
    """The models, lexicon and LMs in a folder. Each file is opened when it is first needed."""

    folder: Path

    @classmethod
    def english(cls) -> Bundle:
        """The one that comes with the package."""
        bundle = cls(resource("data") / "english")
        if not (bundle.folder / "model").is_file():
            raise WfstAsrError(f"this installation has no English model in {bundle.folder}")
        return bundle

    @classmethod
    def write(
        cls,
        folder: StrPath,
        *,
        model: AcousticModel,
        lexicon: Lexicon,
        lm: NgramModel,
        g2p: G2p,
        scales: Scales,
        adaptive_model: Model | None = None,
        aligning_model: Model | None = None,
        rescoring_lm: NgramModel | None = None,
    ) -> Bundle:
        """Pack the parts. Gaussians are rounded to half precision, and LM scores to an eighth of a nat."""
        folder = Path(folder)
        parts: Tree = {
            "model": model_to_tree(model)
            | ({"model": _pack_gaussians(model)} if isinstance(model, Model) else {}),
            "adaptive-model": adaptive_model and _pack_gaussians(adaptive_model),
            "aligning-model": aligning_model and _pack_gaussians(aligning_model),
            "lexicon": _pack_lexicon(lexicon),
            "lm": ngram_packing.pack(lm),
            "rescoring-lm": None if rescoring_lm is None else ngram_packing.pack(rescoring_lm),
            "g2p": g2p.to_tree(),
        }
        parts["settings"] = {"scales": asdict(scales), "fingerprint": storage.fingerprint(parts)}
        for name, tree in parts.items():
            if tree is None:
                (folder / name).unlink(missing_ok=True)
            else:
                storage.save(folder / name, f"packed {name}", _VERSION, tree)
        return cls(folder)

    @cached_property
    def model(self) -> AcousticModel:
        """The model that needs no speaker's transform."""
        return self._load("model", model_from_tree)

    @cached_property
    def adaptive_model(self) -> Model | None:
        """A speaker-adaptive model of the same tying."""
        return self._load("adaptive-model", Model.from_tree) if self._has("adaptive-model") else None

    @cached_property
    def aligning_model(self) -> Model | None:
        """A Gaussian model of the same phones, which places boundaries more finely than a network does."""
        return self._load("aligning-model", Model.from_tree) if self._has("aligning-model") else None

    @property
    def gaussian_model(self) -> Model:
        """The Gaussian model that needs no transform, for what a network can't do."""
        return self.aligning_model or require_gaussians(self.model, "this")

    @cached_property
    def lexicon(self) -> Mapping[str, tuple[Pronunciation, ...]]:
        return self._load("lexicon", _PackedLexicon)

    @cached_property
    def lm(self) -> NgramModel:
        """The LM of the graph."""
        return self._load("lm", ngram_packing.unpack)

    @cached_property
    def rescoring_lm(self) -> NgramModel | None:
        """A larger one for lattices."""
        return self._load("rescoring-lm", ngram_packing.unpack) if self._has("rescoring-lm") else None

    @cached_property
    def g2p(self) -> G2p:
        from wfst_asr.language.g2p.model import G2p

        return self._load("g2p", G2p.from_tree)

    @cached_property
    def scales(self) -> Scales:
        return self._load("settings", lambda tree: Scales(**tree["scales"]))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the models, the lexicon and the LMs."""
        return self._load("settings", lambda tree: str(tree["fingerprint"]))

    def _has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def _load[T](self, name: str, build: Callable[[Tree], T]) -> T:
        return storage.load(self.folder / name, f"packed {name}", _VERSION, build)


class _PackedLexicon(LazyMapping[tuple[Pronunciation, ...]]):
    """Lines that are parsed only when their word is asked for."""

    def __init__(self, tree: Tree) -> None:
        try:
            text = zlib.decompressobj().decompress(tree["text"].tobytes(), _MAX_LEXICON_BYTES).decode()
        except zlib.error as error:
            raise ValueError(str(error)) from None
        lines = text.split("\n")
        self._entries = dict(zip(lines[::2], lines[1::2], strict=True))
        require(self._entries, "it has no words")

    def __getitem__(self, word: str) -> tuple[Pronunciation, ...]:
        try:
            return tuple(
                Pronunciation(
                    word, tuple(phones), float(chance), None, None if pause == "-" else float(pause)
                )
                for chance, pause, *phones in map(str.split, self._entries[word].split("\t"))
            )
        except ValueError:
            raise WfstAsrError(f"the packed lexicon is damaged at {word}") from None


def _pack_lexicon(lexicon: Lexicon) -> Tree:
    def row(entry: Pronunciation) -> str:
        if entry.output is not None:
            raise WfstAsrError(f"a packed lexicon has no output symbols, and {entry.word} has one")
        pause = "-" if entry.pause_probability is None else f"{entry.pause_probability:.3g}"
        return " ".join([f"{entry.probability:.3g}", pause, *entry.phones])

    text = "\n".join(word + "\n" + "\t".join(map(row, lexicon[word])) for word in sorted(lexicon))
    return {"text": np.frombuffer(zlib.compress(text.encode(), 9), np.uint8)}


def _pack_gaussians(model: Model) -> Tree:
    """The model's tree, with narrower numbers. Its own constructors widen the arrays again."""

    def halved(name: str, array: Any) -> Any:
        if name not in _HALVED:
            return array
        with np.errstate(over="ignore"):
            short = array.astype(np.float16)
        return short if np.allclose(short, array, rtol=2e-3, atol=1e-6 * (name == "means")) else array

    tree = model.to_tree()
    streams = [{name: halved(name, value) for name, value in each.items()} for each in tree["streams"]]
    table = model.context.table
    context = tree["context"] | {"table": table.astype(np.int16) if table.max() < 1 << 15 else table}
    return tree | {"streams": streams, "context": context}
