"""Pack the English system from a finished `librispeech-network` experiment.

The graph's LM is small, so that it compiles quickly on first use. The LM that rescores lattices is
larger, but every run has to load it.
"""

import argparse
from pathlib import Path

from wfst_asr.acoustic import Model, load_model
from wfst_asr.base.units import Scales
from wfst_asr.experiment import read_results
from wfst_asr.experiment.job import load_lexicon, read_record
from wfst_asr.language import G2p, prune_lm, read_lm
from wfst_asr.recognizer import Bundle

GRAPH_NGRAMS = 400_000
RESCORING_NGRAMS = 3_000_000
G2P_NGRAMS = 400_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", type=Path)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "english")
    options = parser.parse_args()

    listed = read_results(options.experiment)["stages"]
    folders = {stage["name"]: options.experiment / stage["folder"] for stage in listed}
    rescoring_lm = prune_lm(read_lm(folders["big-lm"] / "lm"), size=RESCORING_NGRAMS)
    Bundle.write(
        options.out,
        model=load_model(folders["network-model"] / "model"),
        aligning_model=Model.load(folders["lda"] / "model"),
        lexicon=load_lexicon(folders["network-model"]),
        g2p=G2p.train(load_lexicon(folders["lexicon"]), size=G2P_NGRAMS),
        scales=Scales(**read_record(folders["rescored"])["figures"]["scales"]),
        lm=prune_lm(rescoring_lm, size=GRAPH_NGRAMS),
        rescoring_lm=rescoring_lm,
    )
    for path in sorted(options.out.iterdir()):
        print(f"{path.stat().st_size / 1e6:6.2f} MB  {path.name}")


if __name__ == "__main__":
    main()
