"""What a stage of a recipe is."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from wfst_asr.experiment.job import Job

Figures = dict[str, Any]

STAGE_TYPES: dict[str, type["Stage"]] = {}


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

    def roles(self) -> tuple[str, ...]:
        """The roles that it reads. Only changes to those make it run again."""
        return self.needs

    def named_stages(self) -> tuple[str, ...]:
        """Other stages that its options name, and that it reads."""
        return ()

    def files(self, job: "Job") -> Iterator[Path]:
        """The files that it reads from outside the experiment: by default, its options that are paths."""
        for value in dict(self).values():
            yield from (
                job.find(item)
                for item in (value if isinstance(value, list) else [value])
                if isinstance(item, Path)
            )

    def identity(self, job: "Job") -> Any:
        """What its result depends on, besides other stages and the content of its files."""
        return self.model_dump(mode="json", exclude={"after", "use"})

    def run(self, job: "Job") -> Figures:
        """Write the results into `job.folder`, and give the figures to keep."""
        raise NotImplementedError
