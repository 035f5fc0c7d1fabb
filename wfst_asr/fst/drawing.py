"""Acceptors as Graphviz drawings."""

import math
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence

from wfst_asr.base import files
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.fst.arrays import ArrayFst

MAX_DRAWN_EDGES = 5_000
LAYOUT_SECONDS = 60
_LABELS_SHOWN = 12


def to_dot(fst: ArrayFst, names: Sequence[str]) -> str:
    """Graphviz source. Parallel arcs share an edge, and a weight shows as a probability unless it is 1."""
    edges = defaultdict(list)
    for arc, pair in enumerate(zip(fst.sources().tolist(), fst.target.tolist(), strict=True)):
        edges[pair].append(arc)
        if len(edges) > MAX_DRAWN_EDGES:
            raise WfstAsrError(f"a drawing may have at most {MAX_DRAWN_EDGES:,} edges; draw a part")
    lines = ["digraph {", "  rankdir=LR;", "  node [shape=circle];", f"  {fst.start} [style=bold];"]
    for state, cost in enumerate(fst.final.tolist()):
        if cost < math.inf:
            lines.append(f'  {state} [shape=doublecircle, label="{state}{_probability(cost)}"];')
    for (source, target), arcs in edges.items():
        rows = [_escape(names[fst.ilabel[a]]) + _probability(fst.weight[a]) for a in arcs[:_LABELS_SHOWN]]
        rows += [f"and {len(arcs) - len(rows)} more"] if len(arcs) > len(rows) else []
        label = "\\n".join(rows)
        lines.append(f'  {source} -> {target} [label="{label}"];')
    return "\n".join([*lines, "}", ""])


def write_drawing(dot: str, path: StrPath) -> None:
    """Write Graphviz source (.dot, .gv), or have Graphviz's `dot` render it (.svg, .pdf, .png)."""
    kind = files.plain_name(path).suffix.lower()[1:]
    if kind in ("dot", "gv"):
        files.write_text(path, dot)
        return
    if kind not in ("svg", "pdf", "png"):
        raise WfstAsrError(f"{path}: a drawing's name must end in .dot, .gv, .svg, .pdf or .png")
    if shutil.which("dot") is None:
        raise WfstAsrError(f"writing .{kind} needs Graphviz; install it, or write a .dot file")
    try:
        done = subprocess.run(
            ["dot", f"-T{kind}"], input=dot.encode(), capture_output=True, timeout=LAYOUT_SECONDS, check=True
        )
    except subprocess.TimeoutExpired:
        raise WfstAsrError(f"Graphviz took over {LAYOUT_SECONDS} s; draw a part, or write .dot") from None
    except subprocess.CalledProcessError as error:
        raise WfstAsrError(f"Graphviz failed: {error.stderr.decode(errors='replace').strip()}") from None
    files.write_bytes(path, done.stdout)


def _probability(cost: float) -> str:
    return f" / {math.exp(min(-float(cost), 700)):.3g}" if abs(cost) > 1e-5 else ""


def _escape(text: str) -> str:
    """Graphviz reads backslash sequences and HTML entities even between quotes."""
    return re.sub(r"[\x00-\x1f]", " ", re.sub(r'["\\]', r"\\\g<0>", text.replace("&", "&amp;")))
