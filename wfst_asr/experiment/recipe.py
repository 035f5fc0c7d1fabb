"""Recipes: named stages in order, from a TOML file or from Python."""

import difflib
import os
import pkgutil
import re
import reprlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath, read_text
from wfst_asr.base.resources import resource
from wfst_asr.experiment import stages
from wfst_asr.experiment.stage import STAGE_TYPES, Stage

_MAX_DEPTH = 16
_SETTINGS = ("extends", "corpus_folder")

for _module in pkgutil.iter_modules(stages.__path__):
    import_module(f"{stages.__name__}.{_module.name}")  # Each registers its types.


@dataclass(frozen=True)
class Recipe:
    """Stages by name. Paths in their options are relative to the corpus, or else to `folder`."""

    stages: Mapping[str, Stage]
    name: str = "recipe"
    folder: Path = field(default_factory=Path)
    corpus: Path | None = None
    """The corpus to use if the run names none."""
    files: tuple[Path, ...] = ()
    """The file that it was read from, then those that it extends."""
    varied: Mapping[str, Any] = field(default_factory=dict)
    """In a sweep, the settings that tell it from the others."""

    def __post_init__(self) -> None:
        if not self.stages:
            raise WfstAsrError("the recipe has no stages")
        for name, stage in self.stages.items():
            if not re.fullmatch(r"\w[\w-]{0,59}", name):
                raise WfstAsrError(f"{name!r} can't name a stage: use up to 60 letters, digits, - and _")
            if not isinstance(stage, Stage):
                raise WfstAsrError(f"[{name}] must be an instance of a Stage, not {stage!r}")
        self.sources()

    def with_settings(self, settings: Mapping[str, Any]) -> Recipe:
        """The recipe with some options changed: `{"tri.states": 500}`."""
        given = {name: stage.model_dump(exclude_unset=True) for name, stage in self.stages.items()}
        tables = _with_settings(given, settings)
        stages = {name: _built(name, type(stage), tables[name]) for name, stage in self.stages.items()}
        return replace(self, stages=stages)

    def with_stages(self, **stages: Stage) -> Recipe:
        """The recipe with more stages at its end. One with a name that is taken replaces that stage."""
        return replace(self, stages={**self.stages, **stages})

    def sources(self) -> dict[str, dict[str, str]]:
        """For each stage, the stage behind each role that it reads, and each stage that it names."""
        latest: dict[str, dict[str, str]] = {}
        sources, roles = {}, dict[str, str]()
        for name, stage in self.stages.items():
            for other in (
                *([stage.after] if stage.after else []),
                *stage.use.values(),
                *stage.named_stages(),
            ):
                if other not in latest:
                    cause = f"names {other or 'nothing'}, which is no earlier stage{_hint(other, latest)}"
                    raise WfstAsrError(f"[{name}] {cause}")
            roles = latest[stage.after] if stage.after else roles
            for role, other in stage.use.items():
                if role not in stage.roles() or role not in self.stages[other].makes:
                    raise WfstAsrError(
                        f"[{name}] can't use {other} as its {role}; it reads {', '.join(stage.roles())}"
                    )
            known = roles | stage.use
            if missing := [role for role in stage.roles() if role not in known]:
                raise WfstAsrError(f"[{name}] needs an earlier stage that makes its {missing[0]}")
            sources[name] = {role: known[role] for role in stage.roles()} | {
                f"[{n}]": n for n in stage.named_stages()
            }
            latest[name] = roles = roles | dict.fromkeys(stage.makes, name)
        return sources


def read_recipe(name: StrPath, settings: Mapping[str, Any] | None = None) -> Recipe:
    """A bundled recipe, or a TOML file. `settings` override options: `{"tri.states": 500}`."""
    files = [find_recipe(name)]
    tables = _read_tables(files)
    corpus, path = tables.pop("corpus_folder", None), files[0]
    try:
        built = {
            stage: _stage(stage, table) for stage, table in _with_settings(tables, settings or {}).items()
        }
        return Recipe(built, path.stem, path.parent, corpus, tuple(files))
    except WfstAsrError as error:
        raise InputError(str(error), path) from None


def stage_types(name: StrPath) -> dict[str, type[Stage] | None]:
    """The class of each stage of a recipe file, whose options need not be complete."""
    tables = _read_tables([find_recipe(name)])
    tables.pop("corpus_folder", None)
    return {stage: STAGE_TYPES.get(str(table.get("type", stage))) for stage, table in tables.items()}


def bundled_recipes() -> dict[str, Path]:
    """The recipes that come with the package, by name."""
    return {path.stem: path for path in sorted(resource("recipes").glob("*.toml"))}


def _with_settings(tables: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    tables = dict(tables)
    for key, value in settings.items():
        stage, *names = key.split(".")
        if stage not in tables or not names:
            raise WfstAsrError(
                f"can't set {key}: write STAGE.OPTION, with one of the stages {', '.join(tables)}"
            )
        for option in reversed(names):
            value = {option: value}
        tables[stage] = _merged(tables[stage], value)
    return tables


def find_recipe(name: StrPath, beside: Path = Path()) -> Path:
    """The file of that name, or else the bundled recipe."""
    bundled = bundled_recipes()
    if (beside / name).is_file():
        return (beside / name).absolute()
    if str(name) not in bundled:
        raise WfstAsrError(f"{name} is neither a file nor one of the recipes {', '.join(bundled)}")
    return bundled[str(name)]


def _read_tables(files: list[Path]) -> dict[str, Any]:
    """The last file's tables, merged into those of the recipes that it extends, which are added to `files`.

    `extends = "recipe"` starts from that one's stages, and `"recipe:stage"` from those up to the stage.
    """
    path = files[-1]
    try:
        tables = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(str(error), path) from None
    for key, value in tables.items():
        if not isinstance(value, str if key in _SETTINGS else dict):
            raise InputError(f"{key} must be a [stage], or the text of one of {', '.join(_SETTINGS)}", path)
    if "corpus_folder" in tables:
        tables["corpus_folder"] = path.parent / os.path.expanduser(tables["corpus_folder"])  # noqa: PTH111
    if "extends" not in tables:
        return tables
    if len(files) > _MAX_DEPTH:
        raise InputError("recipes extend each other in a circle", path)
    parent, _, last = tables.pop("extends").partition(":")
    try:
        files.append(find_recipe(parent, path.parent))
    except (WfstAsrError, OSError) as error:
        raise InputError(f"extends: {error}", path) from None
    inherited = _read_tables(files)
    names = [name for name in inherited if name not in _SETTINGS]
    if last and last not in names:
        raise InputError(f"{parent} has no stage {last}{_hint(last, names)}", path)
    dropped = names[names.index(last) + 1 :] if last else []
    kept = {name: table for name, table in inherited.items() if name not in dropped}
    for name in kept.keys() & tables.keys() - set(_SETTINGS):
        if tables[name].get("type") not in (None, kept[name].get("type", name)):
            kept[name] = {}  # The old type's options mean nothing to the new one.
    return _merged(kept, tables)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new


def _stage(name: str, table: dict[str, Any]) -> Stage:
    kind = str(table.get("type", name))
    if kind not in STAGE_TYPES:
        raise WfstAsrError(
            f"[{name}] needs a `type`, one of {', '.join(sorted(STAGE_TYPES))}{_hint(kind, STAGE_TYPES)}"
        )
    return _built(name, STAGE_TYPES[kind], {key: value for key, value in table.items() if key != "type"})


def _built(name: str, kind: type[Stage], options: dict[str, Any]) -> Stage:
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        causes: dict[str, str] = {}  # An option of several types fails once for each; the first will do.
        for problem in error.errors():
            option = "".join(map(str, problem["loc"][:1]))
            cause = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
                cause = f"there is no such option{_hint(option, kind.model_fields)}"
            elif problem["type"] == "missing":
                cause = "this option must be given"
            elif problem["type"] != "value_error":
                cause = f"{cause[0].lower()}{cause[1:]}, not {reprlib.repr(problem['input'])}"
            causes.setdefault(f"[{name}] {option}:" if option else f"[{name}]", cause)
        raise WfstAsrError("\n".join(f"{place} {cause}" for place, cause in causes.items())) from None
    except WfstAsrError as error:
        raise WfstAsrError(f"[{name}] {error}") from None


def _hint(name: str, known: Any) -> str:
    return "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, list(known), 1))
