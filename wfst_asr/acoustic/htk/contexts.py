"""Working out, from the names in a model list, how an HTK system treats context and silence."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context, ContextKind, Silence
from wfst_asr.acoustic.tied_list import join_name, split_name
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.htk_config import Value, for_modules, typed_setting

log = logging.getLogger(__name__)

MAX_TABLE_CELLS = 1 << 27
NONE = "none"
"""As the name of a pause model, says that there is none."""

_PAUSE_NAMES = ("sil", "silence", "<sil>", "_sil_", "pau", "h#", "#", "silb", "sile")
_SHORT_PAUSE_NAMES = ("sp", "<sp>", "_sp_")


class PauseTraits(NamedTuple):
    """The traits of an HMM that tell whether it is a pause."""

    states: frozenset[int]
    tee: bool
    loops_back: bool


class Expansion(NamedTuple):
    """What HTK's configs say about expanding the dictionary's phones into models with contexts."""

    allowed: bool = True
    forced: bool = False
    """Whether contexts are used even if every phone of the dictionary is a model itself."""
    cross_word: bool | None = None
    """Whether HVite may reach across words. None if the configs say nothing about expansion."""
    biphones: str | None = None
    """The one side that counts, "left" or "right"."""

    @classmethod
    def configured(cls, settings: Mapping[str, Value], *, implied: bool) -> Expansion:
        """From `read_config`'s settings. Expansion may be `implied` by the user's giving trees."""
        given = for_modules(settings, "HNET")

        def flag(name: str, usual: bool = False) -> bool:
            return typed_setting(given, name, usual)

        side = "left" if flag("FORCELEFTBI") else "right" if flag("FORCERIGHTBI") else None
        # HDecode always expands contexts, and these settings are its alone.
        for_hdecode = any(key.startswith(("HDECODE:", "HLV")) or key == "USEHMODEL" for key in settings)
        stated = flag("FORCECXTEXP") or "ALLOWXWRDEXP" in given
        forced = flag("FORCECXTEXP") or bool(side) or implied or for_hdecode
        return cls(flag("ALLOWCXTEXP", True), forced, flag("ALLOWXWRDEXP") if stated else None, side)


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
        # A context-free neighbour counts as a pause, and so does the utterance's edge if it has no models.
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
    models: Mapping[str, PauseTraits],
    *,
    pronunciations: Iterable[tuple[str, ...]] = (),
    kind: ContextKind | None = None,
    expansion: Expansion = Expansion(),  # noqa: B008
    pause: str | None = None,
    short_pause: str | None = None,
) -> ContextRules:
    """The rules that the logical models' names and traits, and a dictionary's phones, point to.

    Contexts are used where HVite would use them. `kind` and the names of the pauses overrule what is found.
    """
    spoken = [phones for phones in pronunciations if phones]
    parts = [split_name(name) for name in models]
    if kind == "monophone" or not (kind or _expands(models, spoken, expansion)):
        parts = [("", name, "") for name in models]
    phones = tuple(sorted({phone for _, phone, _ in parts}))
    dependent = {phone for left, phone, right in parts if left or right}
    seen = {left for left, _, _ in parts} | {right for _, _, right in parts}
    independent = {phone: models[phone] for phone in phones if phone not in dependent}
    forms = {(bool(left), bool(right)) for left, _, right in parts}
    for name in (pause, short_pause):
        if name not in (None, NONE) and name not in independent:
            raise WfstAsrError(f"the model list has no context-independent model named {name}")
    free = {phone: traits for phone, traits in independent.items() if phone not in seen and phone != pause}
    short_pause = short_pause or _short_pause(free, independent, spoken, by_name=bool(dependent))
    rest = {phone: traits for phone, traits in independent.items() if phone != short_pause}
    pause = pause or _pause(rest, independent.get(short_pause), seen if dependent else None, spoken)
    if not dependent:
        kind = "monophone"
    elif not kind:
        if not forms & {(True, False), (False, True)}:
            across = True  # Without biphones, no word could end.
        elif expansion.cross_word and not expansion.forced and spoken:
            across = not _has_word_internal_models(models, spoken, seen)
        elif expansion.cross_word is False or (expansion.cross_word and expansion.forced):
            across = expansion.cross_word
        else:
            across = pause in seen if pause != NONE else bool(seen & independent.keys())
        kind = "cross-word" if across else "word-internal"
    contexts = [p for p in phones if (p in dependent or p in seen) and p != short_pause]
    if kind == "word-internal":
        contexts = [phone for phone in contexts if phone != pause]
    silence = Silence(
        None if pause == NONE else pause,
        None if short_pause == NONE else short_pause,
        required_at_ends=pause != NONE,
    )
    uses_left = any(left for left, _ in forms) and expansion.biphones != "right"
    uses_right = any(right for _, right in forms) and expansion.biphones != "left"
    return ContextRules(kind, phones, frozenset(independent), tuple(contexts), uses_left, uses_right, silence)


def _expands(models: Mapping[str, PauseTraits], spoken: list[tuple[str, ...]], expansion: Expansion) -> bool:
    """Unless it is forced to, HVite adds no contexts if every phone of the dictionary is in the list.

    Without a dictionary, that is sure to be so if the list has a model for each of its bare phones.
    """
    bare = {split_name(name)[1] for name in models}
    said = {phone for phones in spoken for phone in phones} or bare
    closed = said <= models.keys()
    if not expansion.allowed or (closed and said - bare):  # The dictionary spells out the contexts.
        return False
    if closed and not expansion.forced and models.keys() - bare:
        log.warning(
            "note: every phone is in the model list by itself and FORCECXTEXP is not set, so as in HVite no "
            "contexts are added; to use them, give HVite's config or --context"
        )
    return expansion.forced or not closed


def _has_word_internal_models(
    models: Mapping[str, PauseTraits], spoken: list[tuple[str, ...]], contexts: set[str]
) -> bool:
    """Whether the dictionary can do without cross-word contexts, which HVite then leaves out."""
    for phones in spoken:
        row = ["", *(phone for phone in phones if phone in contexts), ""]
        for left, phone, right in zip(row, row[1:], row[2:], strict=False):
            if phone not in models and join_name(left, phone, right) not in models:
                return False
    return True


def _short_pause(
    free: dict[str, PauseTraits],
    independent: dict[str, PauseTraits],
    spoken: list[tuple[str, ...]],
    *,
    by_name: bool,
) -> str:
    """The context-free model that is most like HTK's `sp`, or NONE.

    The compiler puts it after every word, so being context free is not enough: a noise model may be that too.
    Among monophones only a tee model counts, since the dictionary should place any other.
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
    candidates: dict[str, PauseTraits],
    short: PauseTraits | None,
    seen: set[str] | None,
    spoken: list[tuple[str, ...]],
) -> str:
    """The model that is most like HTK's `sil`, or NONE. Each piece of evidence outweighs all later ones."""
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
