"""Writing HTK's transforms, base classes and regression trees."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.htk.item_lists import ItemLists
from wfst_asr.acoustic.htk.mmf.items import Item
from wfst_asr.acoustic.htk.mmf.layout import restored_items
from wfst_asr.acoustic.htk.mmf.macros import linear_transform_items
from wfst_asr.acoustic.htk.mmf.printing import format_items
from wfst_asr.acoustic.htk.mmf.writer import SEMI_TIED, has_full_covariances, space_biases
from wfst_asr.base import files, storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath

Groups = list[tuple[int, int]]
"""Our (stream, class) for each of HTK's classes, which are never empty and keep to one stream."""


def write_base_classes(classes: BaseClasses, path: StrPath, model: Model, *, binary: bool = False) -> None:
    """Write a base class file for the model as `export_model` writes it."""
    _write(path, "~b", class_items(classes, model, [s.dimension for s in model.streams])[0], binary)


def write_regression_tree(tree: RegressionTree, path: StrPath, model: Model, *, binary: bool = False) -> None:
    """Write a regression tree file and, beside it with the extension .base, its classes."""
    base = files.plain_name(path).with_suffix(".base")
    if base == files.plain_name(path):
        raise WfstAsrError(f"{path} is where the base classes go; name the tree {base.stem}.tree")
    definition, groups = class_items(tree.classes, model, [s.dimension for s in model.streams])
    children: list[list[int]] = [[] for _ in tree.parents]
    for node, parent in enumerate(tree.parents.tolist()[1:], 2):
        children[parent].append(node)
    held: dict[int, list[int]] = {}
    for number, (_, group) in enumerate(groups, 1):
        held.setdefault(int(tree.leaves[group]), []).append(number)
    for node in [node for node in held if children[node]]:  # In HTK, only terminal nodes hold classes.
        held[len(children)] = held.pop(node)
        children.append([])
        children[node].append(len(children))
    items = [Item("BASECLASS"), Item("~b", (base.name,))]
    for node, below in enumerate(children):
        numbers = below or held.get(node, [])
        items.append(Item("NODE" if below else "TNODE", (node + 1, len(numbers), *numbers)))
    _write(base, "~b", definition, binary)
    _write(path, "~r", items, binary)


def export_shifts(model: Model) -> list[np.ndarray] | None:
    """For each stream, the vector that export takes off the features and means; None if it takes none.

    HTK's input and semi-tied transforms have no bias, so HTK's features are ours less that bias.
    """
    biases = [space_biases(model, stream)[np.unique(stream.space_of)] for stream in model.streams]
    if not any(rows.any() for rows in biases) or restored_items(model) is not None:
        return None
    if any((rows != rows[0]).any() for rows in biases):
        raise WfstAsrError("HTK can't apply transforms to a model whose classes have biases of their own")
    return [rows[0] for rows in biases]


def shifted(transform: Transform, shifts: list[np.ndarray]) -> Transform:
    """The transform that does the same to features and means from which `shifts` have been taken."""
    matrices = [array.astype(np.float64) for array in transform.matrices]
    if transform.kind != "mllrvar":
        for array, shift in zip(matrices, shifts, strict=True):
            # With x = x' + d and m = m' + d, A x + b - d = A x' + (A d + b - d).
            array[:, :, -1] += array[:, :, :-1] @ shift - shift
    parent = transform.parent and shifted(transform.parent, shifts)
    return replace(transform, matrices=tuple(matrices), parent=parent)


class TransformWriter:
    """Writes transforms into a folder, with their parents inline and each class file once."""

    def __init__(self, folder: StrPath, model: Model | None, *, binary: bool = False) -> None:
        self.folder, self.model, self.binary = Path(folder), model, binary
        self._classes: dict[str, tuple[str, Groups]] = {}

    def write(self, transform: Transform, name: str) -> None:
        """Write a transform of the model as `export_model` writes it."""
        parent: list[Item] = []
        if model := self.model:
            transform.check(model)
            if has_full_covariances(model):
                raise WfstAsrError("HTK can't apply transforms to full covariances")
            if model.has_spaces:
                parent = [Item("~a", (self._semi_tied_name,))]
            if self._shifts:
                transform = shifted(transform, self._shifts)
        for part in transform.chain():
            parent = list(self._items(part, parent))
        _write(self.folder / name, "~a", parent, self.binary)

    def write_spaces(self, model: Model) -> None:
        """Write the model's spaces as the semi-tied transform that its exported set refers to."""
        matrices, members, choices = [], [], []
        count = max(len(stream.spaces) for stream in model.streams) + 1
        for stream in model.streams:
            identity = np.eye(stream.dimension, stream.dimension + 1)[None]
            used, space_of = np.unique(stream.space_of, return_inverse=True)
            matrices.append(np.concatenate([stream.spaces, identity])[used])
            matrices[-1][:, :, -1] = 0
            members.append(space_of)
            choices.append(np.where(np.arange(count) < len(used), np.arange(count), -1))
        transform = Transform(
            "semit", tuple(matrices), np.array(choices), BaseClasses.for_model(model, members, count)
        )
        _write(self.folder / SEMI_TIED, "~a", list(self._items(transform, [])), self.binary)

    @cached_property
    def _shifts(self) -> list[np.ndarray] | None:
        return export_shifts(self.model) if self.model else None

    @cached_property
    def _semi_tied_name(self) -> str:
        return self.model.macros["parent"] if self.model and restored_items(self.model) else SEMI_TIED

    def _items(self, transform: Transform, parent: list[Item]) -> Iterator[Item]:
        kind = transform.kind
        name, groups = self._class_file(transform)
        yield from (Item("ADAPTKIND", ("BASE",)), Item("BASECLASS"), Item("~b", (name,)))
        if parent:
            yield from (Item("PARENTXFORM"), *parent)
        firsts = np.cumsum([1, *map(len, transform.matrices)]).tolist()
        yield from (
            Item("XFORMSET"),
            Item("XFORMKIND", (kind.upper(),)),
            Item("NUMXFORMS", (firsts[-1] - 1,)),
        )
        for index, matrices in enumerate(transform.matrices):
            for number, matrix in enumerate(matrices.astype(np.float64), firsts[index]):
                blocks = transform.blocks[index]
                if kind == "mllrvar":
                    matrix, blocks = matrix * np.eye(*matrix.shape), (1,) * len(matrix)
                determinant = 2 * np.linalg.slogdet(matrix[:, :-1])[1]
                bias = kind in ("mllrmean", "cmllr") or matrix[:, -1].any()
                yield Item("LINXFORM", (number,))
                yield from linear_transform_items(
                    matrix, blocks, bias=bias, determinant=None if kind == "mllrmean" else determinant
                )
                if kind == "semit" and self.model:
                    yield Item("VARIANCE", (len(matrix),), self.model.streams[index].variance_floor)
        yield Item("XFORMWGTSET")
        for number, (index, group) in enumerate(groups, 1):
            chosen = int(transform.assignment[index, group]) if group >= 0 else -1
            yield Item("CLASSXFORM", (number, firsts[index] + chosen if chosen >= 0 else 0))

    def _class_file(self, transform: Transform) -> tuple[str, Groups]:
        widths = [matrices.shape[1] for matrices in transform.matrices]
        key = storage.fingerprint([transform.classes.to_tree(), widths])
        if key not in self._classes:
            items, groups = class_items(transform.classes, self.model, widths)
            # Named by content, so that the classes of transforms already in the folder are never replaced.
            name = f"classes-{storage.fingerprint([item[:2] for item in items])[:8]}.base"
            _write(self.folder / name, "~b", items, binary=False)
            self._classes[key] = (name, groups)
        return self._classes[key]


def class_items(classes: BaseClasses, model: Model | None, widths: list[int]) -> tuple[list[Item], Groups]:
    """The definition of base classes over streams of these widths."""
    texts: dict[tuple[int, int], str] = {}
    if classes.members is None:
        states = model.hmm_states.shape[1] + 1 if model else 100
        mixes = max(numbers.max() for numbers in ItemLists(model).numbers) if model else 1024
        for index in range(len(widths)):
            part = f".stream[{index + 1}]" if len(widths) > 1 else ""
            texts[index, 0] = f"*.state[2-{states}]{part}.mix[1-{mixes}]"
    elif model is None:
        raise WfstAsrError("HTK names the members of classes through HMMs, so the model must be given")
    else:
        lists = ItemLists(model)
        for index, members in enumerate(classes.of(model)):
            for group in np.unique(members).tolist():
                if text := lists.text(index, members == group):
                    texts[index, group] = text
    items = [Item("MMFIDMASK", ("*",)), Item("PARAMETERS", ("MIXBASE",))]
    if len(widths) > 1:
        items.append(Item("STREAMINFO", (len(widths), *widths)))
    items.append(Item("NUMCLASSES", (len(texts),)))
    return items + [Item("CLASS", entry) for entry in enumerate(texts.values(), 1)], list(texts)


def _write(path: StrPath, macro: str, items: list[Item], binary: bool) -> None:
    files.write_bytes(
        path, format_items([Item(macro, (files.plain_name(path).name,)), *items], binary=binary)
    )
