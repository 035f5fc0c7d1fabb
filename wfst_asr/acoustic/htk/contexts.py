"""Working out, from the names in a model list, how an HTK system treats context and silence."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context, ContextKind, Silence
from wfst_asr.acoustic.tied_list import split_name
from wfst_asr.base.errors import WfstAsrError

MAX_TABLE_CELLS = 1 << 27
NONE = "none"
"""As the name of a pause model, says that there is none."""

_PAUSE_NAMES = ("sil", "silence", "<sil>", "_sil_", "pau", "h#", "#", "silb", "sile")
_SHORT_PAUSE_NAMES = ("sp", "<sp>", "_sp_")


class Topology(NamedTuple):
    """What marks an HMM as one of silence."""

    states: frozenset[int]
    tee: bool
    loops_back: bool


@dataclass(frozen=True)
class ContextRules:
    """Which contexts the models of a set have."""

    kind: ContextKind
    phones: tuple[str, ...]
    independent: frozenset[str]
    """The phones with one model for all contexts."""
    contexts: tuple[str, ...]
    """The phones that can be a context. The others are context free."""
    uses_left: bool
    uses_right: bool
    silence: Silence

    def neighbours(self) -> tuple[list[str], list[str]]:
        """The left and right contexts that a complete set has models for; an empty one is none."""
        names = [*self.contexts, *([] if self.kind == "cross-word" and self.silence.phone else [""])]
        return names if self.uses_left else [""], names if self.uses_right else [""]

    def context(self, hmms: Mapping[str, int]) -> Context:
        """The table for these logical models. As in HTK, the bare phone stands in for a missing model."""
        count = len(self.phones)
        shape = (count + 1 if self.uses_left else 1, count, count + 1 if self.uses_right else 1)
        if shape[0] * shape[1] * shape[2] > MAX_TABLE_CELLS:
            raise WfstAsrError(f"{count} phones are too many to have contexts; try --context monophone")
        table = np.full(shape, -1, np.int32)
        bare = np.array([hmms.get(phone, -1) for phone in self.phones])
        index = {phone: number for number, phone in enumerate(self.phones)} | {"": -1}
        for name, hmm in hmms.items() if self.kind != "monophone" else ():
            left, phone, right = split_name(name)
            if (
                left in index
                and right in index
                and (self.uses_left or not left)
                and (self.uses_right or not right)
            ):
                table[index[left], index[phone], index[right]] = hmm
        free = [index[phone] for phone in sorted(set(self.phones) - set(self.contexts))]
        pause = index[self.silence.phone or ""] if self.kind == "cross-word" else -1
        if self.uses_left and self.uses_right and pause >= 0:
            table[-1, :, -1] = -1  # Between two edges, a model with contexts fits better than the bare phone.
        for sides in (table, table.T):
            if len(sides) > 1:
                lacks = sides[-1] < 0 if self.uses_left and self.uses_right else sides[pause] >= 0
                sides[-1] = np.where(lacks, sides[pause], sides[-1])
                sides[free] = sides[pause]
        table = np.where(table < 0, bare[:, None], table)
        return Context(self.kind, self.phones, table[None], self.silence)


def infer_rules(
    models: Mapping[str, Topology],
    *,
    pronunciations: Iterable[tuple[str, ...]] = (),
    kind: ContextKind | None = None,
    biphones: str | None = None,
    pause: str | None = None,
    short_pause: str | None = None,
) -> ContextRules:
    """The rules that the logical models' names and topologies, and a dictionary's phones, point to.

    A set is cross-word if a context-independent phone is a context, or if it has triphones but no
    biphones to end a word with. `biphones` ("left" or "right") and the other options overrule that.
    """
    spoken = [phones for phones in pronunciations if phones]
    parts = [split_name(name) for name in models]
    said = {phone for phones in spoken for phone in phones}
    # A dictionary that spells out contexts needs no expansion.
    closed = said <= models.keys() and any(split_name(phone)[1] != phone for phone in said)
    if kind == "monophone" or (closed and not kind):
        parts = [("", name, "") for name in models]
    phones = tuple(sorted({phone for _, phone, _ in parts}))
    dependent = {phone for left, phone, right in parts if left or right}
    seen = {left for left, _, _ in parts} | {right for _, _, right in parts}
    independent = {phone: models[phone] for phone in phones if phone not in dependent}
    forms = {(bool(left), bool(right)) for left, _, right in parts}
    for name in (pause, short_pause):
        if name not in (None, NONE) and name not in independent:
            raise WfstAsrError(f"the model list has no context-independent model named {name}")
    free = {
        phone: topology for phone, topology in independent.items() if phone not in seen and phone != pause
    }
    short_pause = short_pause or _short_pause(free, independent, spoken, by_name=bool(dependent))
    rest = {phone: topology for phone, topology in independent.items() if phone != short_pause}
    pause = pause or _pause(rest, independent.get(short_pause), seen if dependent else None, spoken)
    if not dependent:
        kind = "monophone"
    elif not kind:
        only_triphones = not forms & {(True, False), (False, True)}
        across = pause in seen if pause != NONE else bool(seen & independent.keys())
        kind = "cross-word" if across or only_triphones else "word-internal"
    contexts = [p for p in phones if (p in dependent or p in seen) and p != short_pause]
    if kind == "word-internal":
        contexts = [phone for phone in contexts if phone != pause]
    silence = Silence(
        None if pause == NONE else pause,
        None if short_pause == NONE else short_pause,
        required_at_ends=pause != NONE,
    )
    uses_left = any(left for left, _ in forms) and biphones != "right"
    uses_right = any(right for _, right in forms) and biphones != "left"
    return ContextRules(kind, phones, frozenset(independent), tuple(contexts), uses_left, uses_right, silence)


def _short_pause(
    free: dict[str, Topology],
    independent: dict[str, Topology],
    spoken: list[tuple[str, ...]],
    *,
    by_name: bool,
) -> str:
    """It is put after every word, so being context free is not enough: a noise model may be that too.

    Among monophones, one that can't be skipped is best left to the dictionary, whatever its name.
    """
    endings = Counter(phones[-1] for phones in spoken if len(phones) > 1)

    def evidence(phone: str) -> tuple[bool, ...]:
        if phone.lower() in _PAUSE_NAMES or not (by_name or free[phone].tee):
            return (False,)
        model = free[phone]
        borrows = any(model.states < other.states for other in independent.values())
        ends_words = model.tee and 4 * endings[phone] > endings.total()
        return ends_words, phone.lower() in _SHORT_PAUSE_NAMES, model.tee, borrows

    best = max(free, key=evidence, default=NONE)
    return best if free and any(evidence(best)) else NONE


def _pause(
    candidates: dict[str, Topology],
    short: Topology | None,
    seen: set[str] | None,
    spoken: list[tuple[str, ...]],
) -> str:
    alone = Counter(phones[0] for phones in spoken if len(phones) == 1)
    inside = {phone for phones in spoken for phone in phones[:-1]}

    def evidence(phone: str) -> tuple[int, ...]:
        model, name = candidates[phone], phone.lower()
        is_context = seen is not None and phone in seen
        return (
            is_context and name in _PAUSE_NAMES,
            len(_PAUSE_NAMES) - _PAUSE_NAMES.index(name) if name in _PAUSE_NAMES else 0,
            short is not None and bool(short.states & model.states),
            is_context and phone not in inside,
            alone[phone] > 1 and phone not in inside,
            model.loops_back,
            seen is not None and len(candidates) == 1,
        )

    best = max(candidates, key=evidence, default=NONE)
    return best if candidates and any(evidence(best)) else NONE
