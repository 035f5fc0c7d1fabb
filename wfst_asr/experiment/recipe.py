"""Recipes: named stages in order, from a TOML file or from Python."""

import difflib
import pkgutil
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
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

    def __post_init__(self) -> None:
        for name in self.stages:
            if not re.fullmatch(r"\w[\w-]{0,63}", name):
                raise WfstAsrError(f"{name!r} can't name a stage: use letters, digits, - and _")
        self.sources()

    def sources(self) -> dict[str, dict[str, str]]:
        """For each stage, the stage behind each role that it reads, and each stage that it names."""
        latest: dict[str, dict[str, str]] = {}
        sources, roles = {}, dict[str, str]()
        for name, stage in self.stages.items():
            for other in filter(None, (stage.after, *stage.use.values(), *stage.named_stages())):
                if other not in latest:
                    raise WfstAsrError(
                        f"[{name}] names {other}, which is no earlier stage{_hint(other, latest)}"
                    )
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
    path = find_recipe(name)
    tables = _read_tables(path, 0)
    corpus = tables.pop("corpus_folder", None)
    for key, value in (settings or {}).items():
        stage, *names = key.split(".")
        if stage not in tables or not names:
            raise WfstAsrError(
                f"can't set {key}: write STAGE.OPTION, with one of the stages {', '.join(tables)}"
            )
        for option in reversed(names):
            value = {option: value}
        tables[stage] = _merged(tables[stage], value)
    try:
        return Recipe(
            {stage: _stage(stage, table) for stage, table in tables.items()}, path.stem, path.parent, corpus
        )
    except WfstAsrError as error:
        raise InputError(str(error), path) from None


def find_recipe(name: StrPath, beside: Path = Path()) -> Path:
    bundled = {path.stem: path for path in sorted(resource("recipes").glob("*.toml"))}
    if (beside / name).is_file():
        return (beside / name).absolute()
    if str(name) not in bundled:
        raise WfstAsrError(f"{name} is neither a file nor one of the recipes {', '.join(bundled)}")
    return bundled[str(name)]


def parse_setting(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, with the value as in TOML; text needs no quotes."""
    key, equals, value = text.partition("=")
    if not equals:
        raise WfstAsrError(f"--set takes STAGE.OPTION=VALUE, not {text}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value


def _read_tables(path: Path, depth: int) -> dict[str, Any]:
    """`extends = "recipe"` starts from that one's stages, and `"recipe:stage"` from those up to the stage."""
    try:
        tables = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(str(error), path) from None
    for key, value in tables.items():
        if not isinstance(value, str if key in _SETTINGS else dict):
            raise InputError(f"{key} must be a [stage], or the text of one of {', '.join(_SETTINGS)}", path)
    if "corpus_folder" in tables:
        tables["corpus_folder"] = path.parent / Path(tables["corpus_folder"]).expanduser()
    if "extends" not in tables:
        return tables
    if depth >= _MAX_DEPTH:
        raise InputError("recipes extend each other in a circle", path)
    parent, _, last = tables.pop("extends").partition(":")
    inherited = _read_tables(find_recipe(parent, path.parent), depth + 1)
    names = [name for name in inherited if name not in _SETTINGS]
    if last and last not in names:
        raise InputError(f"{parent} has no stage {last}{_hint(last, names)}", path)
    dropped = names[names.index(last) + 1 :] if last else []
    return _merged({name: table for name, table in inherited.items() if name not in dropped}, tables)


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
    try:
        return STAGE_TYPES[kind](**{key: value for key, value in table.items() if key != "type"})
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            option, cause = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                cause = f"there is no such option{_hint(option, STAGE_TYPES[kind].model_fields)}"
            problems.append(f"[{name}] {option}: {cause}" if option else f"[{name}] {cause}")
        raise WfstAsrError("\n".join(problems)) from None


def _hint(name: str, known: Any) -> str:
    return "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, list(known), 1))
