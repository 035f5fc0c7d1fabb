"""Scoring a file of results against a corpus or a file of references."""

import logging
from typing import Any

from wfst_asr.base.files import StrPath
from wfst_asr.corpus.scoring.error_rates import Score, score
from wfst_asr.corpus.scoring.pairing import read_paired

log = logging.getLogger(__name__)

_READING = ("subset", "speakers", "names", "level", "present")


def score_files(reference: StrPath, hypothesis: StrPath, **options: Any) -> Score:
    """`score` of results in any format, against a corpus or transcripts in any format.

    The options are those of `score`, and `subset`, `speakers`, `names`, `level` and `present`, as for the
    command. The timed words of a whole recording are divided among its turns as sclite divides them.
    """
    paired = read_paired(
        reference, hypothesis, **{name: options.pop(name) for name in _READING if name in options}
    )
    result = score(paired.references, paired.hypotheses, speakers=paired.speakers, **options)
    if result.missing:
        advice = "they count as deleted (see --subset and --present)"
        log.warning(
            "%d utterances, such as %s, have no hypothesis; %s",
            len(result.missing),
            result.missing[0],
            advice,
        )
    if result.unscored:
        log.warning("%d hypotheses, such as %s, have no reference", len(result.unscored), result.unscored[0])
    return result
