import os
import subprocess
import sys

import pytest

SCRIPT = """
import resource, pynini
import wfst_asr.fst.arrays
from wfst_asr.base.scratch import scratch_folder

# The deterministic acceptor of "the 40th letter from the end is an a" has 2 ** 40 states.
letter = pynini.union("a", "b").optimize()
growing = (letter.star + "a" + letter ** 39).rmepsilon()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (30 << 20),) * 2)
with scratch_folder():
    pynini.determinize(growing)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_openfst_says_that_memory_ran_out_and_what_to_prune(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("error: OpenFst ran out of memory")
    assert "lm prune" in done.stderr and not list(tmp_path.iterdir())
