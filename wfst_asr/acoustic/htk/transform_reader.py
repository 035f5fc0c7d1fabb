"""Reading HTK's transforms (~a), base classes (~b) and regression trees (~r)."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import MAX_DEPTH, Transform
from wfst_asr.acoustic.htk.item_lists import ItemLists
from wfst_asr.acoustic.htk.mmf.items import Cursor, ItemFile
from wfst_asr.acoustic.htk.mmf.layout import unpack_items
from wfst_asr.acoustic.htk.mmf.macros import LinearTransform, MacroLibrary, read_linear_transform
from wfst_asr.acoustic.htk.mmf.writer import SEMI_TIED
from wfst_asr.acoustic.htk.naming import used_hmms
from wfst_asr.acoustic.htk.transform_writer import export_shifts, shifted
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath


def read_htk_transform(path: StrPath, model: Model, *, folders: Iterable[StrPath] = ()) -> Transform:
    """A transform file. What it refers to is looked for beside it, in `folders`, and in their siblings."""
    return TransformReader.near(model, [Path(path).parent, *folders]).transform_file(path)


def read_base_classes(path: StrPath, model: Model) -> BaseClasses:
    """A base class file."""
    reader = TransformReader.near(model, [Path(path).parent])
    return reader.classes(reader.open(path, "~b"))


def read_regression_tree(path: StrPath, model: Model, *, folders: Iterable[StrPath] = ()) -> RegressionTree:
    """A regression tree file, with the base classes that it names."""
    reader = TransformReader.near(model, [Path(path).parent, *folders])
    return reader.tree(reader.open(path, "~r"))


class TransformReader:
    """Parses the transforms of one model, and each class definition only once."""

    def __init__(self, model: Model, library: MacroLibrary) -> None:
        self.model, self.library = model, library
        self.variance_floors: list[np.ndarray] = []
        """The variance floors that the semi-tied transforms read so far have held."""
        self.assumed_global: set[str] = set()
        """The names of the missing class files that were taken to define one global class."""
        self._lists = ItemLists(model)
        self._classes: dict[tuple[ItemFile, int], tuple[BaseClasses, int]] = {}

    @classmethod
    def near(cls, model: Model, folders: Iterable[StrPath]) -> TransformReader:
        """A reader that finds macros in the imported model set, in these folders, and in their siblings."""
        paths = [Path(folder) for folder in folders]
        # HTK's users keep class files and earlier transforms in the folders beside a speaker's transform.
        parents = sorted({path.resolve().parent for path in paths})
        library = MacroLibrary(
            paths, [sibling for parent in parents for sibling in sorted(parent.glob("*/"))]
        )
        packed = model.macros.get("items")
        if packed and any(head[0] in ("~a", "~b", "~f", "~g", "~y") for head in packed["heads"]):
            library.add(ItemFile("the model", unpack_items(packed)))
        for name, tree in model.macros.get("files", {}).items():
            library.add(ItemFile(name, unpack_items(tree)))
        return cls(model, library)

    def open(self, path: StrPath, macro: str) -> Cursor:
        """The start of a file's last definition of this type; those before it are its parts."""
        file = ItemFile(path)
        places = [at for key, at in self.library.add(file) if key == macro]
        return Cursor(file, places[-1] if places else 0)

    def transform_file(self, path: StrPath) -> Transform:
        """The transform that a file defines. The file is taken to be for the model as it is exported."""
        if self.model.macros.get("full_covariances"):
            raise InputError("HTK's transforms can't be used with full covariances", path)
        transform = self.transform(self.open(path, "~a"))
        return shifted(transform, [-shift for shift in self._shifts]) if self._shifts else transform

    def transform(self, cursor: Cursor, depth: int = 0) -> Transform:
        """A transform's definition, or a reference to one."""
        cursor.require(depth < MAX_DEPTH, f"a transform has {MAX_DEPTH} parents; is it its own parent?")
        cursor = self.library.follow(cursor, "~a")
        cursor.take("ADAPTKIND")
        cursor.take("BASECLASS")
        # If there is only one class, it holds every Gaussian and we can do without its file. The number of
        # classes shows only at the end of the transform, so remember this place and come back to it.
        class_place = Cursor(cursor.file, cursor.at)
        if not cursor.accept("~b"):
            self.classes(cursor)
        parent = self._parent(cursor, depth) if cursor.accept("PARENTXFORM") else None
        cursor.take("XFORMSET")
        kind, parts = self._set(self.library.follow(cursor, "~g"))
        cursor.take("XFORMWGTSET")
        numbers: list[int] = []
        while item := cursor.accept("CLASSXFORM"):
            valid = item.args[0] == len(numbers) + 1 and item.args[1] <= len(parts)
            cursor.require(valid, f"expected <CLASSXFORM> {len(numbers) + 1} and one of the transforms")
            numbers.append(item.args[1] - 1)
        reference = class_place.file.items[class_place.at]
        needless = (
            len(numbers) == 1 and reference.key == "~b" and not self.library.has("~b", reference.args[0])
        )
        if needless:
            self.assumed_global.add(reference.args[0])
        classes = BaseClasses() if needless else self.classes(class_place)
        cursor.require(
            len(numbers) == classes.count,
            f"there are {classes.count} classes but {len(numbers)} <CLASSXFORM>s",
        )
        try:
            return replace(self._assemble(kind, parts, np.array(numbers), classes), parent=parent)
        except ValueError as error:
            raise cursor.file.error(str(error), class_place.at) from None

    def classes(self, cursor: Cursor) -> BaseClasses:
        """A definition of base classes, or a reference to one."""
        cursor = self.library.follow(cursor, "~b")
        place = (cursor.file, cursor.at)
        if place not in self._classes:
            self._classes[place] = (self._parse_classes(cursor), cursor.at)
        classes, cursor.at = self._classes[place]
        return classes

    def tree(self, cursor: Cursor) -> RegressionTree:
        """A regression tree's definition."""
        cursor.take("BASECLASS")
        classes = self.classes(cursor)
        waiting, parents, leaves = {1: 0}, [-1], np.full(classes.count, -1)
        while waiting:
            key, args, _ = cursor.take("NODE", "TNODE")
            cursor.require(args[1] == len(args) - 2, f"<{key}> {args[0]} should list {args[1]} numbers")
            cursor.require(args[0] in waiting, f"no earlier node has node {args[0]} as a child")
            node = waiting.pop(args[0])
            for number in args[2:]:
                if key == "NODE":
                    cursor.require(number not in waiting, f"node {number} has two parents")
                    waiting[number] = len(parents)
                    parents.append(node)
                else:
                    cursor.require(
                        0 < number <= len(leaves) and leaves[number - 1] < 0,
                        f"class {number} is out of place",
                    )
                    leaves[number - 1] = node
        cursor.require(leaves.min() >= 0, f"no node holds class {leaves.argmin() + 1}")
        return RegressionTree(classes, np.array(parents), leaves)

    @cached_property
    def _shifts(self) -> list[np.ndarray] | None:
        return export_shifts(self.model)

    def _parent(self, cursor: Cursor, depth: int) -> Transform | None:
        """What follows <PARENTXFORM>, less a semi-tied transform that the model has built in."""
        built_in = self.model.has_spaces
        if built_in and cursor.key == "~a" and cursor.file.items[cursor.at].args == (SEMI_TIED,):
            cursor.take("~a")  # Its file lies with the exported set, and is not needed.
            return None
        parent = self.transform(cursor, depth + 1)
        return parent.parent if built_in and parent.kind == "semit" else parent

    def _set(self, cursor: Cursor) -> tuple[Any, list[LinearTransform]]:
        kind = cursor.take("XFORMKIND").args[0].lower()
        parts = []
        for number in range(1, cursor.take("NUMXFORMS").args[0] + 1):
            cursor.require(cursor.take("LINXFORM").args == (number,), f"expected <LINXFORM> {number}")
            parts.append(read_linear_transform(cursor, self.library))
        self.variance_floors += [part.variance_floor for part in parts if part.variance_floor is not None]
        return kind, parts

    def _assemble(
        self, kind: Any, parts: list[LinearTransform], numbers: np.ndarray, classes: BaseClasses
    ) -> Transform:
        matrices, assignment, blocks = [], [], []
        for stream, members in zip(self.model.streams, classes.of(self.model), strict=True):
            size = stream.dimension
            chosen = np.where(np.isin(np.arange(classes.count), members), numbers, -1)
            used = np.unique(chosen[chosen >= 0])
            for shape in {parts[number].matrix.shape for number in used} - {(size, size + 1)}:
                raise ValueError(f"a {shape[0]} x {shape[1] - 1} transform doesn't fit vectors of {size}")
            matrices.append(np.array([parts[number].matrix for number in used]).reshape(-1, size, size + 1))
            assignment.append(np.where(chosen >= 0, np.searchsorted(used, chosen), -1))
            sizes = {parts[number].blocks for number in used}
            blocks.append(sizes.pop() if len(sizes) == 1 else (size,))
        return Transform(kind, tuple(matrices), np.array(assignment), classes, tuple(blocks))

    def _parse_classes(self, cursor: Cursor) -> BaseClasses:
        model = self.model
        cursor.take("MMFIDMASK")
        cursor.accept("PARAMETERS")
        if item := cursor.accept("STREAMINFO"):
            widths = tuple(stream.dimension for stream in model.streams)
            cursor.require(item.args[1:] == widths, f"the model's streams have the widths {widths}")
        count = cursor.take("NUMCLASSES").args[0]
        cursor.require(count > 0, "there must be at least one class")
        members = [np.full(stream.gaussian_count, -1) for stream in model.streams]
        for number in range(count):
            found, text = cursor.take("CLASS").args
            cursor.require(found == number + 1, f"expected <CLASS> {number + 1}")
            try:
                named = self._lists.gaussians(text)
            except InputError as error:
                raise cursor.file.error(error.cause, cursor.at - 1) from None
            for classes, gaussians in zip(members, named, strict=True):
                cursor.require((classes[gaussians] < 0).all(), "a Gaussian is in two classes")
                classes[gaussians] = number
        states = model.hmm_states[used_hmms(model)]
        for stream, classes in zip(model.streams, members, strict=True):
            needed = np.unique(stream.gaussians[np.isin(stream.component_states(), states)])
            left_out = np.count_nonzero(classes[needed] < 0)
            cursor.require(not left_out, f"the classes leave out {left_out} of the model's Gaussians")
        return BaseClasses() if count == 1 else BaseClasses.for_model(model, members, count)
