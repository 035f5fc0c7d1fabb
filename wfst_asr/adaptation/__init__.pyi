from .clusters import (
    ClusterEstimator as ClusterEstimator,
    Clusters as Clusters,
    estimate_clusters as estimate_clusters,
)
from .estimator import Estimator as Estimator
from .groups import group_models as group_models, select_models as select_models, two_groups as two_groups
from .heteroscedastic_lda import hlda as hlda
from .map import map_update as map_update
from .options import TransformOptions as TransformOptions
from .regression_classes import regression_tree as regression_tree
from .semi_tied import class_semi_tied as class_semi_tied, global_semi_tied as global_semi_tied
from .single_pass import retrain as retrain, unadapted_model as unadapted_model
from .speakers import adapt as adapt, estimate_transforms as estimate_transforms
from .supervision import (
    LabelSupervision as LabelSupervision,
    LatticeSupervision as LatticeSupervision,
    Supervision as Supervision,
)
from .vtln import WarpEstimator as WarpEstimator, Warps as Warps, estimate_warps as estimate_warps
