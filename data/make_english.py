"""Pack the English system from a finished `librispeech` experiment: `python data/make_english.py EXPERIMENT`.

The graph's LM is small, so that it compiles quickly on first use. The LM that rescores lattices gets
all the room that the other files leave.
"""

import argparse
import json
from pathlib import Path

from wfst_asr.base.units import Scales
from wfst_asr.experiment.job import TrainedSystem, load_lexicon, read_record
from wfst_asr.language import G2p, NgramModel, prune_lm, read_lm
from wfst_asr.recognizer.english.bundle import Bundle

MAX_BYTES = 24_500_000
GRAPH_NGRAMS = 1_000_000
G2P_NGRAMS = 400_000
BYTES_PER_NGRAM = 3.0
"""A first guess."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", type=Path)
    parser.add_argument("--system", help="the training stage to take; by default the last")
    parser.add_argument("--lm", type=Path, help="the LM to prune; by default the experiment's largest")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "english")
    options = parser.parse_args()

    listed = json.loads((options.experiment / "results.json").read_text())["stages"]
    folders = {stage["name"]: options.experiment / stage["folder"] for stage in listed}
    records = {name: read_record(folder) for name, folder in folders.items()}

    def making(role: str) -> list[Path]:
        return [folders[name] for name, record in records.items() if role in record["makes"]]

    trained = folders[options.system] if options.system else making("system")[-1]
    system = TrainedSystem.load(trained)
    tuned = [record for record in records.values() if "scales" in record["figures"]]
    own = [record for record in tuned if record["sources"].get("system") == trained.name]
    lm = read_lm(options.lm or max((each / "lm" for each in making("lm")), key=lambda p: p.stat().st_size))
    parts = {
        "model": system.unadapted or system.model,
        "adaptive_model": system.unadapted and system.model,
        "lexicon": system.lexicon,
        "g2p": G2p.train(load_lexicon(making("lexicon")[0]), size=G2P_NGRAMS),
        "scales": Scales(**(own or tuned)[-1]["figures"]["scales"]),
        "lm": pruned(lm, GRAPH_NGRAMS),
    }
    Bundle.write(options.out, **parts)
    room = MAX_BYTES - size_of(options.out)
    count = int(room / BYTES_PER_NGRAM)
    while min(count, sum(lm.sizes)) > 1.5 * GRAPH_NGRAMS:
        Bundle.write(options.out, **parts, rescoring_lm=pruned(lm, count))
        if size_of(options.out) <= MAX_BYTES:
            break
        count = int(0.97 * count * room / (options.out / "rescoring-lm").stat().st_size)
    else:
        Bundle.write(options.out, **parts)
    for path in sorted(options.out.iterdir()):
        print(f"{path.stat().st_size / 1e6:6.2f} MB  {path.name}")
    if size_of(options.out) > MAX_BYTES:
        raise SystemExit(f"the files take more than {MAX_BYTES / 1e6} MB; choose a smaller --system")


def pruned(lm: NgramModel, size: int) -> NgramModel:
    return prune_lm(lm, size=size) if size < sum(lm.sizes) else lm


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


if __name__ == "__main__":
    main()
