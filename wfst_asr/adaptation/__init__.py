"""Speaker adaptation, and the projections and retraining that are estimated like it."""

from wfst_asr.adaptation.clusters import ClusterEstimator, Clusters, estimate_clusters
from wfst_asr.adaptation.estimator import Estimator
from wfst_asr.adaptation.groups import group_models, select_models, two_groups
from wfst_asr.adaptation.hlda import hlda
from wfst_asr.adaptation.map import map_update
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.regression_tree import regression_tree
from wfst_asr.adaptation.semi_tied import class_semi_tied, global_semi_tied
from wfst_asr.adaptation.single_pass import retrain, unadapted_model
from wfst_asr.adaptation.speakers import adapt, estimate_transforms
from wfst_asr.adaptation.supervision import LabelSupervision, LatticeSupervision, Supervision
from wfst_asr.adaptation.vtln import WarpEstimator, Warps, estimate_warps

__all__ = [
    "ClusterEstimator",
    "Clusters",
    "Estimator",
    "LabelSupervision",
    "LatticeSupervision",
    "Supervision",
    "TransformOptions",
    "WarpEstimator",
    "Warps",
    "adapt",
    "class_semi_tied",
    "estimate_clusters",
    "estimate_transforms",
    "estimate_warps",
    "global_semi_tied",
    "group_models",
    "hlda",
    "map_update",
    "regression_tree",
    "retrain",
    "select_models",
    "two_groups",
    "unadapted_model",
]
