"""What a stage of a recipe is."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from wfst_asr.experiment.job import Job

Figures = dict[str, Any]

STAGE_TYPES: dict[str, type[Stage]] = {}


class Stage(BaseModel):
    """A step with typed options. A subclass that sets `type` can be named in a recipe.

    Stages hand on their results by role: "corpus", "lexicon", "features", "lm", "system" (a trained
    model) and "output" (of a recognition pass). A stage reads each role from the latest stage that made it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    type: ClassVar[str] = ""
    needs: ClassVar[tuple[str, ...]] = ()
    makes: ClassVar[tuple[str, ...]] = ()

    after: str | None = None
    """Go on from this stage instead of the one before, as if those between weren't there."""
    use: dict[str, str] = {}
    """Take a role from another stage: `use = { lm = "bigram" }`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if vars(cls).get("type"):
            STAGE_TYPES[cls.type] = cls

    @classmethod
    def type_name(cls) -> str:
        return cls.type or cls.__name__

    def roles(self) -> tuple[str, ...]:
        """The roles that the stage reads. A change to another role doesn't make it run again."""
        return self.needs

    def named_stages(self) -> tuple[str, ...]:
        """The other stages that its options name. It reads their results too."""
        return ()

    def files(self, job: Job) -> Iterator[Path]:
        """The files that it reads from outside the experiment: by default, its options that are paths."""
        return (job.find(path) for _, path in self.paths())

    def paths(self) -> Iterator[tuple[str, Path]]:
        """A pair of the option's name and the path, for each path among the options."""
        for option, value in self:
            items = value.values() if isinstance(value, dict) else value
            for item in items if isinstance(value, list | tuple | dict) else [value]:
                if isinstance(item, Path):
                    yield option, item

    def deciding_options(self) -> dict[str, Any]:
        """The options that the result depends on, as JSON. An unset option has the value that it stands for.

        A result that was stored before an option existed counts as made with that option's default. So
        the default of a new option must do what the stage did without it, and must not change later.
        """
        return self.model_dump(mode="json", exclude={"after", "use"})

    def as_recorded(self, recorded: Mapping[str, Any]) -> Self:
        """What a finished stage with the `recorded` options must equal, to serve for this one.

        A stage whose default has changed overrides this, so that what the old default made stays finished.
        """
        return self

    def content(self, job: Job) -> Any:
        """What its result depends on, besides those options, other stages and the bytes of its `files`.

        This is called before any stage runs, so it can't read the results of other stages.
        """
        return None

    def refuse_changes(self, *options: str, reason: str) -> None:
        """For validators: fail if any of these options isn't at its default."""
        for option in options:
            if getattr(self, option) != type(self).model_fields[option].default:
                raise ValueError(f"`{option}` {reason}")

    def refresh(self, job: Job) -> None:
        """Called in place of `run` when the stage is up to date, to update stored paths after a move."""

    def run(self, job: Job) -> Figures:
        """Write the results into `job.folder`, and give the figures to keep."""
        raise NotImplementedError
