"""A picture of a lattice on a time axis, as SVG."""

import math
from html import escape

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.lattice import paths
from wfst_asr.lattice.structure import BaseLattice

_MARGIN, _LANE, _LETTER = 30, 30, 7.5
_PIXELS_PER_SECOND, _MAX_WIDTH = 320, 30_000
_BEST, _OTHER = "#b3261e", "#1f4e79"


def draw(lattice: BaseLattice, path: files.StrPath | None = None, *, max_links: int = 150) -> str:
    """An SVG picture of the best `max_links` links, which is also written to `path` if that is given.

    Each link is a bar over its time, likelier ones higher up and darker, and the best path is red.
    Thin lines join links at their nodes. A pointer that rests on a link shows its scores.
    """
    if not 1 <= max_links <= 5000:
        raise WfstAsrError("a picture holds from 1 to 5000 links")
    if path is not None and files.plain_name(path).suffix.lower() not in (".svg", ""):
        raise WfstAsrError(f"{path}: a lattice is drawn as SVG; give a name that ends in .svg")
    # Posteriors are those in the whole lattice: the links that are left out keep their share.
    shown = paths.prune(paths.with_posteriors(lattice), max_links=max_links)
    posterior = shown.link_fields["p"]
    on_best = np.zeros(shown.link_count, bool)
    on_best[paths.best_links(shown)] = True
    timed = shown.seconds > 0
    place = shown.times / TICKS_PER_SECOND if timed else paths.forward(shown, np.full(shown.link_count, 0.3))
    zoom = min(_PIXELS_PER_SECOND, _MAX_WIDTH / np.ptp(place))
    x = _MARGIN + (place - place.min()) * zoom
    y = 2 * _MARGIN + _LANE * _lanes(shown, x, np.lexsort((-posterior, ~on_best)), on_best)
    width, height = max(x.max() + 2 * _MARGIN, 420), y.max() + 2 * _MARGIN

    title = f"{lattice.name}: {shown.link_count} of {lattice.link_count} links"
    shapes = [f'<rect width="100%" height="100%" fill="white"/>{_text(_MARGIN, 20, title, "start")}']
    if timed:
        step = 0.25 * 2 ** math.ceil(math.log2(_PIXELS_PER_SECOND / zoom))
        for time in np.arange(math.ceil(place.min() / step), place.max() / step + 1e-9) * step:
            at = _MARGIN + (time - place.min()) * zoom
            shapes.append(f'<path d="M{at:.1f} {_MARGIN}V{height - _MARGIN}" stroke="#eee"/>')
            shapes.append(_text(at, height - 12, f"{time:g} s"))
    node_y = np.full(shown.node_count, np.inf)
    np.minimum.at(node_y, np.append(shown.source, shown.target), np.tile(y, 2))
    for link in range(shown.link_count):
        source, target = shown.source[link], shown.target[link]
        bend = min(6, abs(x[target] - x[source]) / 3)
        left, right, colour = x[source] + bend, x[target] - bend, _BEST if on_best[link] else _OTHER
        word = shown.words[shown.word[link]]
        tip = f"{word}: posterior {posterior[link]:.3f}, "
        tip += f"acoustic {shown.acoustic[link]:.2f}, LM {shown.lm[link]:.3f}"
        shapes.append(
            f'<g opacity="{0.45 + 0.55 * math.sqrt(posterior[link]):.2f}"><title>{_safe(tip)}</title>'
            f'<path d="M{x[source]:.1f} {node_y[source]}L{left:.1f} {y[link]}H{right:.1f}'
            f'L{x[target]:.1f} {node_y[target]}" fill="none" stroke="#aaa" stroke-width="0.7"/>'
            f'<path d="M{left:.1f} {y[link]}H{right:.1f}" stroke="{colour}" stroke-width="3"/>'
            f"{_text((left + right) / 2, y[link] - 6, word) if shown.word[link] else ''}</g>"
        )
    shapes += [f'<circle cx="{a:.1f}" cy="{b}" r="2.5"/>' for a, b in zip(x, node_y, strict=True)]
    picture = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        f'viewBox="0 0 {width:.0f} {height}" font-family="sans-serif" font-size="11">\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
    if path is not None:
        files.write_text(path, picture)
    return picture


def _lanes(lattice: BaseLattice, x: np.ndarray, order: np.ndarray, on_best: np.ndarray) -> np.ndarray:
    """The best path has lane 0; each other link takes the highest lane with room for it and its word."""
    middle = (x[lattice.source] + x[lattice.target]) / 2
    letters = np.array([0, *map(len, lattice.words[1:])])[lattice.word]
    half = np.maximum(np.abs(x[lattice.target] - x[lattice.source]), _LETTER * letters) / 2
    lanes = np.zeros(lattice.link_count, np.int64)
    for link in order[~on_best[order]]:
        taken = set(lanes[np.abs(middle - middle[link]) < half + half[link] - 0.01].tolist())
        lanes[link] = next(lane for lane in range(1, len(taken) + 2) if lane not in taken)
    return lanes


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{_safe(text)}</text>'


def _safe(text: str) -> str:
    return escape("".join(character if character.isprintable() else "\ufffd" for character in text))
