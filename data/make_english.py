"""Pack the English system from a finished `librispeech-network` experiment.

The graph's LM is small, so that it compiles quickly on first use. The LM that rescores lattices is
larger, but every run has to load it. Both are of the recipe's novels, and of synthetic lines that teach
what novels don't: people spell words, and say numbers and dates.
"""

import argparse
import calendar
import random
import string
from collections.abc import Iterator, Sequence
from pathlib import Path

from wfst_asr.acoustic import Model, load_model
from wfst_asr.base.units import Scales
from wfst_asr.experiment import read_results
from wfst_asr.experiment.job import load_lexicon, read_record
from wfst_asr.language import G2p, prune_lm, train_lm
from wfst_asr.recognizer import Bundle

GRAPH_NGRAMS = 400_000
RESCORING_NGRAMS = 3_000_000
G2P_NGRAMS = 400_000
SYNTHETIC_LINES = 16_000
"""They make half a percent of the text's words."""


def synthetic_lines(words: Sequence[str]) -> Iterator[str]:
    """Spelled words, codes, strings of digits, numbers and dates. The LM's verbalizer reads the numbers."""
    rng = random.Random(0)
    for _ in range(SYNTHETIC_LINES // 8):
        yield from (" ".join(filter(str.isalpha, word)) for word in rng.choices(words, k=2))
        yield " ".join(rng.choices(string.ascii_uppercase, k=rng.randint(2, 6)))
        yield " ".join(rng.choices(string.ascii_uppercase + 2 * string.digits, k=rng.randint(4, 10)))
        yield " ".join(rng.choices(string.digits, k=rng.randint(2, 10))).replace("0", rng.choice(["0", "OH"]))
        yield from (str(int(10 ** rng.uniform(0, 4.5))) for _ in range(2))
        month, day, year = rng.randint(1, 12), rng.randint(1, 31), rng.randint(1920, 2040)
        yield f"{calendar.month_name[month]} {_ordinal(day)} {year}"


def _ordinal(day: int) -> str:
    return f"{day}{'th' if day // 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", type=Path)
    parser.add_argument("text", type=Path, help="the recipe's LM text")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "english")
    options = parser.parse_args()

    listed = read_results(options.experiment)["stages"]
    folders = {stage["name"]: options.experiment / stage["folder"] for stage in listed}
    lexicon = load_lexicon(folders["network-model"])
    whole = train_lm([options.text, *synthetic_lines(list(lexicon))], order=4, vocabulary=lexicon)
    rescoring_lm = prune_lm(whole, size=RESCORING_NGRAMS)
    Bundle.write(
        options.out,
        model=load_model(folders["network-model"] / "model"),
        aligning_model=Model.load(folders["lda"] / "model"),
        lexicon=lexicon,
        g2p=G2p.train(load_lexicon(folders["lexicon"]), size=G2P_NGRAMS),
        scales=Scales(**read_record(folders["rescored"])["figures"]["scales"]),
        lm=prune_lm(rescoring_lm, size=GRAPH_NGRAMS),
        rescoring_lm=rescoring_lm,
    )
    for path in sorted(options.out.iterdir()):
        print(f"{path.stat().st_size / 1e6:6.2f} MB  {path.name}")


if __name__ == "__main__":
    main()
