"""Opening an HTK system as a model."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from wfst_asr.acoustic.context import ContextKind
from wfst_asr.acoustic.gaussian.classes import BaseClasses, gaussian_layout
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.htk.contexts import ContextRules, Expansion, PauseTraits, infer_rules
from wfst_asr.acoustic.htk.mmf.items import Item, ItemFile
from wfst_asr.acoustic.htk.mmf.layout import pack_items, pack_text, structure_of
from wfst_asr.acoustic.htk.mmf.macros import MacroLibrary
from wfst_asr.acoustic.htk.mmf.parser import HmmItems, ModelSet
from wfst_asr.acoustic.htk.mmf.streams import build_stream, stream_columns
from wfst_asr.acoustic.htk.mmf.writer import hmm_items
from wfst_asr.acoustic.htk.transform_reader import TransformReader
from wfst_asr.acoustic.htk.transform_writer import class_items
from wfst_asr.acoustic.htk.trees import DecisionTree, read_trees
from wfst_asr.acoustic.tied_list import format_tied_list, join_name, read_tied_list, split_name
from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_config import front_end_from_config, read_config
from wfst_asr.features.parameter_kind import ParameterKind

Paths = StrPath | Iterable[StrPath]

_USUAL_RATE = 16000


def import_model(
    mmf_paths: Paths,
    *,
    tied_list: StrPath | None = None,
    configs: Paths = (),
    trees: StrPath | None = None,
    transform_dirs: Paths = (),
    pronunciations: Iterable[tuple[str, ...]] = (),
    context: ContextKind | None = None,
    pause: str | None = None,
    short_pause: str | None = None,
    sample_rate: float | None = None,
) -> Model:
    """The model that HTK's files define, text or binary.

    `mmf_paths` are files in the order of HTK's -H options, or folders of files with one HMM each.
    Without `tied_list`, each HMM stands for its own name. `trees` give models to the contexts that
    the list lacks. Semi-tied and input transforms are looked for beside the model files and in
    `transform_dirs`. The kind of `context` and the `pause` and `short_pause` models ("none" for
    none) are worked out from the names, the configs and a dictionary's `pronunciations`, unless given.

    `sample_rate` is that of the training audio, which HTK's files seldom state. Without it or a
    SOURCERATE, audio is analysed at its own rate, as in HTK, but at no more than 16 kHz.
    """
    model_set = _read_set(as_paths(mmf_paths), as_paths(transform_dirs), tied_list)
    listing = (
        read_tied_list(tied_list, model_set.hmms) if tied_list else {name: name for name in model_set.hmms}
    )
    settings = read_config(*as_paths(configs))
    transitions = _transitions(model_set)
    traits = {name: _traits(hmm, transitions) for name, hmm in model_set.hmms.items()}
    rules = infer_rules(
        {name: traits[physical] for name, physical in listing.items()},
        pronunciations=pronunciations,
        pause=pause,
        short_pause=short_pause,
        kind=context,
        expansion=Expansion.configured(settings, implied=bool(trees)),
    )
    if trees:
        _add_unseen(model_set, listing, rules, read_trees(trees), trees)
    try:
        model = _assemble(model_set, listing, rules, settings)
    except ValueError as error:
        raise InputError(str(error), as_paths(mmf_paths)[-1]) from None
    return replace(model, front_end=_at_rate(model.front_end, sample_rate))


def describe_import(model: Model) -> Iterator[str]:
    """Lines that say what was worked out for an imported model, and what its configs left open."""
    silence, front_end = model.context.silence, model.front_end
    sizes = f"{len(model.hmm_names)} HMMs, {model.state_count} states, {model.gaussian_count} Gaussians"
    pauses = f"pause {silence.phone or 'none'}, short pause {silence.short_pause or 'none'}"
    yield f"{sizes}; {model.context.kind}; {pauses}"
    if not front_end.from_audio:
        yield "note: the model reads feature files only; for audio, pass the HCopy config with --config"
    elif front_end.highest_rate:
        yield (
            f"note: the config has no SOURCERATE, so audio above {front_end.highest_rate:g} Hz will be "
            "resampled to that; if the model was trained at another rate, give --sample-rate"
        )


def _at_rate(front_end: FrontEnd, sample_rate: float | None) -> FrontEnd:
    if sample_rate is not None:
        front_end.require_audio()
        return front_end.replace(sample_rate=sample_rate)
    unknown = front_end.from_audio and front_end.sample_rate is None
    wide_band = (front_end.high_hz or 0) > _USUAL_RATE / 2
    return front_end.replace(highest_rate=_USUAL_RATE) if unknown and not wide_band else front_end


def as_paths(paths: Paths) -> list[Path]:
    """One path or several, as a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def _read_set(paths: list[Path], folders: list[Path], tied_list: StrPath | None) -> ModelSet:
    if not paths:
        raise WfstAsrError("no model files were given")
    folders = [*folders, *(path if path.is_dir() else path.parent for path in paths)]
    model_set = ModelSet(MacroLibrary(folders))
    listed = cache(lambda: set(read_tied_list(tied_list).values()) if tied_list else set())
    for path in paths:
        group = sorted(filter(_is_definition_file, path.glob("[!.]*"))) if path.is_dir() else [path]
        # In a folder, the files of shared macros go before the HMMs that use them.
        for file in sorted(map(ItemFile, group), key=lambda file: _has(file, "BEGINHMM")):
            if not file.items:
                raise InputError("the file is empty", file.path)
            if _has(file, "BEGINHMM") and not _has(file, "~h"):
                plain = files.plain_name(file.path)
                file.name_hmm(plain.name if plain.name in listed() else plain.stem)
            model_set.add(file)
    if not model_set.hmms:
        raise InputError("no HMM is defined", paths[-1])
    return model_set


def _is_definition_file(path: Path) -> bool:
    """Whether a file starts like an HMM or a macro. Lists, configs and logs often lie in the same folder."""
    start = next(files.read_chunks(path, 256), b"") if path.is_file() else b""
    return bool(re.match(rb"(?:\xef\xbb\xbf)?\s*(?:[~<:]|#!MMF)", start))


def _has(file: ItemFile, key: str) -> bool:
    return any(item.key == key for item in file.items)


def _transitions(model_set: ModelSet) -> dict[int, np.ndarray]:
    """The transition matrices that the HMMs use, by the number of their item."""
    matrices = {}
    for at in sorted({hmm.transitions for hmm in model_set.hmms.values()}):
        item = model_set.items[at]
        matrices[at] = matrix = item.numbers.reshape(item.args[0], -1).astype(np.float64)
        matrix[-1] = 0
        if not ((matrix >= 0).all() and (abs(matrix[:-1].sum(axis=1) - 1) < 0.011).all()):
            raise model_set.error("each row of <TRANSP> but the last must be probabilities that sum to 1", at)
        if matrix[:, 0].any():
            raise model_set.error("a transition leads back to the HMM's entry state", at)
    return matrices


def _traits(hmm: HmmItems, transitions: dict[int, np.ndarray]) -> PauseTraits:
    matrix = transitions[hmm.transitions]
    return PauseTraits(frozenset(hmm.states), matrix[0, -1] > 0, len(matrix) > 3 and matrix[-2, 1] > 0)


def _add_unseen(
    model_set: ModelSet,
    listing: dict[str, str],
    rules: ContextRules,
    trees: list[DecisionTree],
    path: StrPath,
) -> None:
    """List every context. As with HHEd's AU, a new model takes its transitions from one of its phone."""
    state_names = {value: name for (macro, name), value in model_set.macros.items() if macro == "~s"}
    matrix_names = {value: name for (macro, name), value in model_set.macros.items() if macro == "~t"}
    known = {hmm: name for name, hmm in model_set.hmms.items()}
    examples = {split_name(name)[1]: tie for name, tie in listing.items() if split_name(name)[1] != name}
    lefts, rights = rules.neighbours()
    items: list[Item] = []
    taken = set(model_set.hmms)

    def physical(name: str, leaves: dict[int | None, str], example: HmmItems) -> str:
        for state, leaf in leaves.items():
            if leaf not in model_set.hmms if state is None else ("~s", leaf) not in model_set.macros:
                raise InputError(f"the model set doesn't define the leaf {leaf}", path)
        if None in leaves:
            return leaves[None]
        names = [leaves.get(place, state_names.get(state)) for place, state in enumerate(example.states, 2)]
        if None in names:
            raise InputError(f"there is no tree for state {names.index(None) + 2} of {name}", path)
        hmm = HmmItems(tuple(model_set.macros["~s", str(leaf)] for leaf in names), example.transitions)
        if hmm not in known:
            while name in taken:
                name += "_"
            taken.add(known.setdefault(hmm, name))
            shared = matrix_names.get(hmm.transitions)
            matrix = Item("~t", (shared,)) if shared else model_set.items[hmm.transitions]
            items.extend(hmm_items(name, [str(leaf) for leaf in names], matrix))
        return known[hmm]

    for phone in sorted(examples.keys() - rules.independent if rules.kind != "monophone" else ()):
        grids = {tree.state: tree.leaves(lefts, rights).ravel() for tree in trees if tree.phone == phone}
        names = (join_name(left, phone, right) for left in lefts for right in rights)
        found: dict[tuple[str, ...], str] = {}
        for name, leaves in zip(names, zip(*grids.values(), strict=True), strict=False):
            if name not in listing:
                if leaves not in found:
                    found[leaves] = physical(
                        name, dict(zip(grids, leaves, strict=True)), model_set.hmms[examples[phone]]
                    )
                listing[name] = found[leaves]
    model_set.add(ItemFile(path, items))


def _assemble(
    model_set: ModelSet, listing: dict[str, str], rules: ContextRules, settings: Mapping[str, Any]
) -> Model:
    kind = model_set.options["KIND"][0]
    front_end, projection = _front_end(model_set, kind, settings)
    columns = stream_columns(kind, model_set.widths)
    streams, origins = zip(*(build_stream(model_set, *entry) for entry in enumerate(columns)), strict=True)
    transitions = _transitions(model_set)
    hmms = list(model_set.hmms.values())
    longest = max(len(hmm.states) for hmm in hmms)
    numbers = {name: number for number, name in enumerate(model_set.hmms)}
    model = Model(
        front_end,
        streams,
        np.array(model_set.stream_weights),
        tuple(transitions.values()),
        np.array([hmm.states + (-1,) * (longest - len(hmm.states)) for hmm in hmms]),
        np.searchsorted(list(transitions), [hmm.transitions for hmm in hmms]),
        tuple(model_set.hmms),
        rules.context({name: numbers[physical] for name, physical in listing.items()}),
        projection,
    )
    held = [entry[name] for entry in origins for name in ("means", "covariances", "constants", "weights")]
    macros = {
        "items": pack_items(model_set.items, np.concatenate([*held, list(transitions)])),
        "streams": list(origins),
        "transitions": list(transitions),
        "list": pack_text(format_tied_list(listing)),
        "gaussians": gaussian_layout(model),
        "full_covariances": any(len(stream.spaces) for stream in streams),
        "parent": model_set.parent_transform,
    }
    model = _with_parent(replace(model, macros=macros), model_set)
    companions = {name: pack_items(file.items) for name, file in model_set.library.loaded.items()}
    return replace(model, macros=macros | {"files": companions, "structure": structure_of(model)})


def _front_end(
    model_set: ModelSet, kind: ParameterKind, settings: Mapping[str, Any]
) -> tuple[FrontEnd, np.ndarray | None]:
    size, transform = sum(model_set.widths), model_set.input_transform
    if not transform:
        return front_end_from_config(settings, kind, dimension=size), None
    matrix = transform.matrix
    if transform.before_deltas:
        if kind.has("N"):
            raise ValueError("a <PREQUAL> input transform can't be used with _N")
        # Differentials and mean removal are linear, so they may as well come first.
        bias = np.zeros(len(matrix) * (1 + kind.deltas))
        bias[: len(matrix)] = 0 if kind.has("Z") else matrix[:, -1]
        matrix = np.column_stack([np.kron(np.eye(1 + kind.deltas), matrix[:, :-1]), bias])
    if len(matrix) != size:
        raise ValueError(f"the input transform gives {len(matrix)} values, but <VECSIZE> is {size}")
    return front_end_from_config(settings, kind, dimension=matrix.shape[1] - 1), matrix


def _with_parent(model: Model, model_set: ModelSet) -> Model:
    """The model with its semi-tied transform built in."""
    if not (name := model_set.parent_transform):
        return model
    if model.macros["full_covariances"]:
        raise ValueError("a <PARENTXFORM> can't be used with full covariances")
    if not (cursor := model_set.library.find("~a", name)):
        raise ValueError(model_set.library.missing("~a", name))
    reader = TransformReader(model, model_set.library)
    transform = reader.transform(cursor)
    if any(part.kind not in ("semit", "cmllr") for part in transform.chain()):
        raise ValueError(f"the <PARENTXFORM> {name} is not a semi-tied transform")
    for missing in reader.assumed_global:  # HTK will want the file when the set is exported.
        definition = [Item("~b", (missing,)), *class_items(BaseClasses(), model, list(model_set.widths))[0]]
        model_set.library.loaded[missing] = ItemFile(missing, definition)
    streams = list(transform.apply(model).streams)
    for index, stream in enumerate(streams):
        if floors := [floor for floor in reader.variance_floors if len(floor) == stream.dimension]:
            # The varFloor macro is for the features as they are, and is exported as it came.
            streams[index] = replace(stream, variance_floor=np.min(floors, axis=0))
            model.macros["streams"][index]["floor"] = -1
    return replace(model, streams=tuple(streams))
