from .alphabet import Alphabet as Alphabet, read_units as read_units
from .context import Context as Context, Silence as Silence
from .ctc.model import CtcModel as CtcModel
from .gaussian.classes import BaseClasses as BaseClasses, RegressionTree as RegressionTree
from .gaussian.model import Model as Model
from .gaussian.scoring import Scorer as Scorer
from .gaussian.stream import GaussianStream as GaussianStream, Stream as Stream
from .gaussian.transform import Transform as Transform
from .given import GivenScores as GivenScores
from .hmm_set import HmmSet as HmmSet
from .htk.exporting import export_model as export_model
from .htk.importing import import_model as import_model
from .htk.naming import PhoneNames as PhoneNames
from .htk.transform_reader import (
    read_base_classes as read_base_classes,
    read_htk_transform as read_htk_transform,
    read_regression_tree as read_regression_tree,
)
from .htk.transform_writer import (
    write_base_classes as write_base_classes,
    write_regression_tree as write_regression_tree,
)
from .htk.trees import DecisionTree as DecisionTree, read_trees as read_trees
from .kinds import load_model as load_model
from .model import AcousticModel as AcousticModel, Defaults as Defaults
from .neural.network import NetworkModel as NetworkModel
from .questions import (
    Question as Question,
    read_questions as read_questions,
    write_questions as write_questions,
)
from .scores import Scores as Scores
from .summary import summarize as summarize
from .tied_list import read_tied_list as read_tied_list
from .transform_folders import read_transforms as read_transforms, write_transforms as write_transforms
