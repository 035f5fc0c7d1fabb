from .folder import clean as clean, read_results as read_results
from .job import Job as Job, Sets as Sets, TrainedSystem as TrainedSystem
from .recipe import (
    STAGE_TYPES as STAGE_TYPES,
    Recipe as Recipe,
    bundled_recipes as bundled_recipes,
    read_recipe as read_recipe,
)
from .report.page import render_report as render_report
from .runner import run_recipe as run_recipe
from .stage import Figures as Figures, Stage as Stage
from .starter.writing import write_recipe as write_recipe
from .sweeps import sweep as sweep
