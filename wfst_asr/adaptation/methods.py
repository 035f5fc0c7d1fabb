"""The ways to estimate a speaker's transform, as data that can be stored."""

from typing import Annotated

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.adaptation.clusters import ClusterEstimator, Clusters
from wfst_asr.adaptation.estimator import Estimator
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.vtln import WarpEstimator, Warps
from wfst_asr.base.storage import Tree
from wfst_asr.base.stored import Codec

Method = TransformOptions | Clusters | Warps

_TYPES: dict[str, type[Method]] = {"linear": TransformOptions, "clusters": Clusters, "warps": Warps}


def estimator_for(method: Method, model: Model) -> Estimator:
    if isinstance(method, Clusters):
        return ClusterEstimator(model, method)
    return WarpEstimator(model, method) if isinstance(method, Warps) else Estimator(model, method)


def method_to_tree(method: Method) -> Tree:
    name = next(name for name, kind in _TYPES.items() if isinstance(method, kind))
    return {"type": name, "method": method.to_tree()}


def method_from_tree(tree: Tree) -> Method:
    return _TYPES[tree["type"]].from_tree(tree["method"])


StoredMethod = Annotated[Method, Codec(method_to_tree, method_from_tree)]
