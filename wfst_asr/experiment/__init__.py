"""Recipes, their stages, the cache and the report. docs/recipes.md shows how they fit together."""

from wfst_asr.experiment.folder import clean, read_results
from wfst_asr.experiment.job import Job, Sets, TrainedSystem
from wfst_asr.experiment.recipe import Recipe, bundled_recipes, read_recipe
from wfst_asr.experiment.report import render_report
from wfst_asr.experiment.runner import run_recipe
from wfst_asr.experiment.stage import STAGE_TYPES, Figures, Stage
from wfst_asr.experiment.starter import write_recipe
from wfst_asr.experiment.sweeps import sweep

__all__ = [
    "STAGE_TYPES",
    "Figures",
    "Job",
    "Recipe",
    "Sets",
    "Stage",
    "TrainedSystem",
    "bundled_recipes",
    "clean",
    "read_recipe",
    "read_results",
    "render_report",
    "run_recipe",
    "sweep",
    "write_recipe",
]
