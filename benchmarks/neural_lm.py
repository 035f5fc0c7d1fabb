"""Count the errors that a causal LM removes from lattices, and time it.

python benchmarks/neural_lm.py LATTICES CORPUS [--model NAME] [--every N] [--sentences N]

Lattice rescoring and N-best rescoring are given the same number of sentences.
"""

import argparse
import time

from wfst_asr.base.parallel import workers
from wfst_asr.corpus import read_words, score
from wfst_asr.language.causal import CausalLm
from wfst_asr.lattice import read_all
from wfst_asr.lattice.defaults import SENTENCES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lattices")
    parser.add_argument("corpus")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth lattice")
    parser.add_argument("--sentences", type=int, default=SENTENCES)
    args = parser.parse_args()
    lattices, references = list(read_all(args.lattices))[:: args.every], read_words(args.corpus)
    references = {lattice.name: references[lattice.name] for lattice in lattices}
    lm, known = CausalLm(args.model).loaded(), {}

    def remembered(batch):
        new = [sentence for sentence in batch if sentence not in known]
        known.update(zip(new, lm(new), strict=True))
        return [known[sentence] for sentence in batch]

    def report(name, change):
        began = time.process_time()
        changed = [change(lattice) for lattice in lattices]
        seconds = time.process_time() - began
        best = score(references, {each.name: each.best().words for each in changed})
        mbr = score(references, {each.name: each.mbr().words for each in changed})
        print(f"{name:22} best path {best.errors}/{best.words}, MBR {mbr.errors}; {seconds:.1f} CPU-s")

    print(f"{len(lattices)} lattices, {sum(each.seconds for each in lattices):.0f} s")
    report("as given", lambda each: each)
    for weight in (0.5, 0.3, 0.7):
        report(
            f"lattice, weight {weight}",
            lambda each, w=weight: each.rescore(remembered, weight=w, sentences=args.sentences),
        )
    report(
        "N-best, weight 0.5",
        lambda each: each.rescore_nbest(remembered, args.sentences, weight=0.5, batch=True),
    )


if __name__ == "__main__":
    with workers(1):
        main()
