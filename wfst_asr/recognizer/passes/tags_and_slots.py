"""Carrying a grammar's verdict, tags and slots through the passes that follow its search."""

from collections.abc import Iterable
from dataclasses import replace

from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.recognizer.rejection import rejected


class Interpreter:
    """Gives the results of later passes their meaning under a grammar. Rejection needs none."""

    def __init__(self, grammar: Grammar | None, lexicon: Lexicon) -> None:
        self.grammar = grammar
        entries = lexicon.pronunciations() if grammar else ()
        self._shown_as = {entry.output: entry.word for entry in entries if entry.output}

    def interpret(
        self, searched: Transcript, later: Iterable[tuple[Transcript, Lattice | None]]
    ) -> Transcript:
        """The first of the later results (the last pass's comes first) that is a sentence of the grammar.

        A consensus need not be one. `searched` is the result of the grammar's own search.
        """
        for transcript, lattice in later:
            if searched.rejected:
                return rejected(transcript)
            if self.grammar is None:
                return transcript
            if transcript.words == searched.words:
                return replace(transcript, tags=searched.tags, slots=searched.slots)
            for candidate in (transcript, *([lattice.best()] if lattice is not None else [])):
                # Silent words, such as SENT-START, may be part of the grammar.
                labels = (segment.label for segment in candidate.segments if segment.silent)
                silent = set(labels).difference(self.grammar.words)
                words = [self._word(s.label) for s in candidate.segments if s.label not in silent]
                if parse := self.grammar.parse(words):
                    return replace(candidate, problem=transcript.problem, tags=parse.tags, slots=parse.slots)
        return searched

    def _word(self, label: str) -> str:
        return self._shown_as.get(label, label)
