"""The CPU time of compiling ever longer lists of phrases, and of reading numbers aloud.

python benchmarks/grammar.py [--largest 1000000]
"""

import argparse
import random
import time
from collections.abc import Callable

from wfst_asr.language import Grammar, Verbalizer


def cpu_seconds(job: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    job(*arguments)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", type=int, default=1_000_000, help="the most phrases")
    largest, rng = parser.parse_args().largest, random.Random(0)
    read = Verbalizer.english().readings
    print(f"the first number: {1000 * cpu_seconds(read, '1839'):.0f} ms")
    print(f"each later one: {cpu_seconds(list, map(read, map(str, range(1000)))):.2f} ms")
    Grammar.from_phrases(["load the kernels"])
    words = [f"w{number}" for number in range(20_000)]
    print("| Phrases | List, CPU-s | JSGF, CPU-s |\n|---|---|---|")
    for count in (10**power for power in range(3, len(str(largest)))):
        phrases = [" ".join(rng.choices(words, k=rng.randint(2, 5))) for _ in range(count)]
        as_list = cpu_seconds(Grammar.from_phrases, phrases)
        as_jsgf = cpu_seconds(Grammar.from_jsgf, f"public <phrase> = {' | '.join(phrases)};")
        print(f"| {count:,} | {as_list:.3f} | {as_jsgf:.3f} |")


if __name__ == "__main__":
    main()
