"""A score as text for people and as plain values for programs."""

from typing import Any

from wfst_asr.corpus.normalize import display_width
from wfst_asr.corpus.scoring.error_rates import Counts, Pair, Score
from wfst_asr.corpus.scoring.significance import compare, wer_interval

_LINE_WIDTH = 100


def score_figures(
    result: Score,
    *,
    by_speaker: bool = False,
    alignments: bool = False,
    confusions: int = 0,
    interval: bool = False,
    baseline: Score | None = None,
) -> dict[str, Any]:
    """The totals and whichever details are asked for, ready for JSON."""
    figures = result.figures() | {
        "unit": result.unit,
        "utterances": len(result.utterances),
        "wrong_utterances": result.wrong_utterances,
        "missing": result.missing,
        "unscored": result.unscored,
    }
    if by_speaker:
        figures["speakers"] = {speaker: counts.figures() for speaker, counts in result.by_speaker.items()}
    if alignments:
        figures["alignments"] = {name: utterance.alignment for name, utterance in result.utterances.items()}
    if confusions:
        figures["confusions"] = [pair._asdict() | {"count": n} for pair, n in result.confusions(confusions)]
    if interval:
        figures["interval"] = wer_interval(result)
    if baseline is not None:
        figures["baseline"] = {"wer": baseline.wer} | compare(baseline, result)._asdict()
    return figures


def format_figures(figures: dict[str, Any]) -> str:
    """What `score_figures` gave as text, with the totals last."""
    blocks = [f"{name}\n{format_alignment(pairs)}" for name, pairs in figures.get("alignments", {}).items()]
    rate = "CER" if figures["unit"] == "character" else "WER"
    if speakers := figures.get("speakers"):
        width = max(map(len, ["speaker", *speakers]))
        columns = list(Counts(0, 0, 0, 0).figures())[1:]
        heads = ["chars" if rate == "CER" and column == "words" else column for column in columns]
        lines = [f"{'speaker':{width}}     {rate}" + "".join(f"  {head:>6}" for head in heads)]
        for speaker, row in speakers.items():
            counts = "".join(f"  {row[column]:{max(6, len(column))}}" for column in columns)
            lines.append(f"{speaker:{width}}  {row['wer']:6.2f}{counts}")
        blocks.append("\n".join(lines))
    if rows := figures.get("confusions"):
        blocks.append("\n".join(map(_format_confusion, rows)))
    totals = rate + (
        " {wer:.2f}% ({errors} errors in {words} {unit}s: {substitutions} substitutions,"
        " {deletions} deletions, {insertions} insertions)\n"
        "{wrong_utterances} of {utterances} utterances have errors"
    ).format_map(figures)
    if "interval" in figures:
        totals += "\n95% interval: {:.2f}% to {:.2f}%".format(*figures["interval"])
    if "baseline" in figures:
        totals += (
            "\nagainst the baseline's {wer:.2f}%: {difference:+.2f} points"
            " (95% interval {interval.low:+.2f} to {interval.high:+.2f}), p = {p_value:.4f}"
        ).format_map(figures["baseline"])
    return "\n\n".join([*blocks, totals])


def _format_confusion(row: dict[str, Any]) -> str:
    return f"{row['count']:5}  {row['reference'] or '*'} -> {row['hypothesis'] or '*'}"


def format_alignment(pairs: list[Pair]) -> str:
    """Rows of reference words, hypothesis words and kinds of error, wrapped to fit a screen."""
    heads = ["REF:", "HYP:", "    "]
    lines: list[str] = []
    rows = heads
    for kind, reference, hypothesis in pairs:
        cells = [reference or "*", hypothesis or "*", "" if kind == "C" else kind]
        width = max(map(display_width, cells))
        if rows is not heads and display_width(rows[0]) + width >= _LINE_WIDTH:
            lines, rows = lines + rows, heads
        rows = [
            f"{row} {cell}{' ' * (width - display_width(cell))}"
            for row, cell in zip(rows, cells, strict=True)
        ]
    return "\n".join(line.rstrip() for line in lines + rows if line.strip())
