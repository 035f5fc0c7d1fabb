"""The ways to estimate a speaker's transform, as data that can be stored."""

from typing import Annotated

from wfst_asr.acoustic.gaussian.classes import RegressionTree
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.adaptation.clusters import ClusterEstimator, Clusters
from wfst_asr.adaptation.estimator import Estimator, tree_of
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.vtln import WarpEstimator, Warps
from wfst_asr.base.storage import Tree
from wfst_asr.base.stored import Codec

Method = TransformOptions | Clusters | Warps

_TRAINED: dict[str, type[Clusters | Warps]] = {"clusters": Clusters, "warps": Warps}


def estimator_for(method: Method, model: Model) -> Estimator:
    if isinstance(method, Clusters):
        return ClusterEstimator(model, method)
    return WarpEstimator(model, method) if isinstance(method, Warps) else Estimator(model, method)


def method_to_tree(method: Method) -> Tree:
    if isinstance(method, TransformOptions):
        classes = method.classes and tree_of(method.classes).to_tree()
        return {"type": "linear", "method": vars(method) | {"classes": classes}}
    return {"type": "clusters" if isinstance(method, Clusters) else "warps", "method": method.to_tree()}


def method_from_tree(tree: Tree) -> Method:

    kind, fields = tree["type"], tree["method"]
    if kind != "linear":
        return _TRAINED[kind].from_tree(fields)
    blocks = fields["blocks"] if isinstance(fields["blocks"], str) else tuple(fields["blocks"])
    classes = fields["classes"] and RegressionTree.from_tree(fields["classes"])
    return TransformOptions(**fields | {"blocks": blocks, "classes": classes})


StoredMethod = Annotated[Method, Codec(method_to_tree, method_from_tree)]
