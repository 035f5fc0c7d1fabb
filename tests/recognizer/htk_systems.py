"""HTK's AN4 systems as model files, and its results as plain rows."""

import re

TRIPHONES = ("ml", "stc", "hlda")
TRANSFORMS = ("mllrmean", "mllrvar", "mllrcov", "cmllr", "cmllrg", "cascade")
FRAME = 100_000


def imported(cli, shared, name, folder, *options):
    """The model file of a set, or of the one that a speaker transform adapts; made once in `folder`."""
    name = "ml" if name in TRANSFORMS else name
    htk, out = shared / "htk", folder / f"{name}{''.join(options)}.model"
    if not out.exists():
        mmf = next(
            path for file in ("MMF.gz", "MMF.bin", "MMF") if (path := htk / "models" / name / file).exists()
        )
        listing = htk / "models" / ("tiedlist.gz" if name in TRIPHONES else "monolist")
        settings = ["--config", htk / "config/hcopy.mfcc_0_d_a_z.cfg", "--transforms", htk / "xforms/classes"]
        assert cli("model", "import", mmf, "--list", listing, *settings, *options, "-o", out).status == 0
    return out


def adapting(shared, name):
    return (
        ["--transforms", shared / "htk/xforms" / name, "--speakers", "*-%%%%*"] if name in TRANSFORMS else []
    )


def mlf_rows(path):
    """Each utterance's (first frame, last frame, name, score, further fields...) rows."""
    entries = re.findall(r'"\*/(.*?)\.\w+"\n(.*?)^\.$', path.read_text(), re.DOTALL | re.MULTILINE)
    return {
        name: [
            (int(start) // FRAME, int(end) // FRAME, label, float(score), *rest)
            for start, end, label, score, *rest in map(str.split, body.splitlines())
        ]
        for name, body in entries
    }
