"""Read a synthetic lattice of a million links, prune it to a tenth, determinize it and write it.

python benchmarks/lattice.py [--links N]
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from wfst_asr.base.units import Scales
from wfst_asr.lattice import Lattice, read

FRAME = 100_000


def synthetic_lattice(links: int, seed: int = 0) -> Lattice:
    """Like a decoder's raw output: 12 rival words in each slot, with many boundaries for each.

    Scores are independent, so there are far more near-best word sequences than in real speech.
    """
    rng = np.random.default_rng(seed)
    rivals, boundaries, fan = 12, 15, 25
    width = rivals * boundaries
    slots = max(2, links // (width * fan))
    slot, rival, boundary = np.indices((slots, rivals, boundaries)).reshape(3, -1)
    inner = np.arange(1, 1 + slots * width)
    source = np.repeat(inner[:-width], fan)
    target = 1 + (slot[source - 1] + 1) * width + rng.integers(0, width, len(source))
    source = np.concatenate([np.zeros(width, int), source, inner[-width:]])
    target = np.concatenate([inner[:width], target, np.full(width, inner[-1] + 1)])
    frames = np.concatenate([[0], 30 * (slot + 1) + boundary, [30 * (slots + 1)]])
    word = np.concatenate([[0], rng.integers(1, 20_000, (slots, rivals))[slot, rival], [0]])
    misfit = np.concatenate(
        [[0], rng.exponential(60, (slots, rivals))[slot, rival] + 8 * abs(boundary - 7), [0]]
    )
    return Lattice(
        name="synthetic",
        words=["!NULL", *(f"W{number}" for number in range(1, 20_000))],
        times=frames * FRAME,
        source=source,
        target=target,
        word=word[target],
        acoustic=np.round(-70.0 * (frames[target] - frames[source]) - misfit[target], 2),
        lm=np.round(-rng.gamma(4, 1.2, len(source)), 3),
        scales=Scales(lm=15),
    )


def prepare(path: Path, links: int) -> None:
    synthetic_lattice(links).write(path)


def job(path: Path, links: int) -> list[tuple[str, float, int]]:
    """Each step's name, CPU time and resulting links."""
    steps = {
        "read": lambda _: read(path),
        "prune": lambda lattice: lattice.prune(max_links=links // 10),
        "determinize": lambda lattice: lattice.determinize(),
        "write": lambda lattice: lattice.write(path.with_name("out.lat")) or lattice,
    }
    rows, lattice = [], None
    for name, step in steps.items():
        start = time.process_time()
        lattice = step(lattice)
        rows.append((name, time.process_time() - start, lattice.link_count))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, default=1_000_000)
    links = parser.parse_args().links
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "in.lat")
        prepare(path, 10_000)
        job(path, 10_000)  # Loads the kernels.
        with ProcessPoolExecutor(1) as pool:  # Making the input must not count toward the peak.
            pool.submit(prepare, path, links).result()
        rows = job(path, links)
    for name, seconds, count in rows:
        print(f"{name:12} {seconds:6.2f} CPU-s {count:9} links")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{'total':12} {sum(row[1] for row in rows):6.2f} CPU-s {peak:9.0f} MB at the peak")


if __name__ == "__main__":
    main()
