"""HTK's item lists, such as `{*.state[2-4].mix[1-16]}`, as sets of a model's Gaussians."""

import re
from functools import cached_property, lru_cache

import numpy as np

from wfst_asr.acoustic.gaussian.classes import gaussian_layout
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.htk.mmf.layout import unpack_text
from wfst_asr.acoustic.htk.naming import physical_names, used_hmms
from wfst_asr.acoustic.questions import parse_patterns
from wfst_asr.base.errors import InputError
from wfst_asr.base.ragged import gather_runs
from wfst_asr.base.text.htk_patterns import compile_pattern
from wfst_asr.base.text.htk_strings import quote, split_fields

_INDEX = r"\s*\[([-\d,\s]*)\]"
_ITEM_SET = re.compile(
    r"""\s*(\((?:"[^"]*"|[^()"])*\)|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\\.|[^\s.,()\\])+)"""
    rf"\s*\.\s*state{_INDEX}(?:\s*\.\s*stream{_INDEX})?(?:\s*\.\s*mix(?:{_INDEX})?)?"
    r"(?:\s*\.\s*(?:mean|cov))?\s*(?:,|\Z)",
    re.IGNORECASE,
)


class ItemLists:
    """Reads and writes item lists for one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.names = physical_names(model)
        self._physical = {name: n for names in (model.hmm_names, self.names) for n, name in enumerate(names)}
        self.numbers = [
            np.arange(len(s.gaussians)) - s.offsets[s.component_states()] + 1 for s in model.streams
        ]
        """For each stream, (C,) HTK's number of each component in its state."""
        if model.macros.get("gaussians") == gaussian_layout(model):
            self.numbers = [origins["numbers"] for origins in model.macros["streams"]]

    def gaussians(self, text: str) -> list[np.ndarray]:
        """For each stream, the Gaussians that the text between a list's braces names."""
        wanted: dict[tuple[int, str], list[int]] = {}
        at, text = 0, text.strip()
        while at < len(text):
            if not (match := _ITEM_SET.match(text, at)):
                raise InputError(f"expected an item such as aa.state[2].mix[1], not {text[at : at + 40]!r}")
            at = match.end()
            names, places, streams, mixes = match.groups()
            rows = self.model.hmm_states[self._hmms(names)]
            states = rows[:, _chosen(places, rows.shape[1] + 1)[2:]].ravel().tolist()
            for index in np.flatnonzero(_chosen(streams or "1", len(self.numbers))[1:]).tolist():
                wanted.setdefault((index, mixes or "1-32767"), []).extend(states)
        found = [np.zeros(stream.gaussian_count, bool) for stream in self.model.streams]
        for (index, mixes), states in wanted.items():
            stream = self.model.streams[index]
            _, components = gather_runs(stream.offsets, np.array(list(set(states) - {-1}), np.int64))
            numbers = self.numbers[index][components]
            named = components[_chosen(mixes, int(numbers.max(initial=0)))[numbers]]
            found[index][stream.gaussians[named]] = True
        return [np.flatnonzero(flags) for flags in found]

    def text(self, index: int, chosen: np.ndarray) -> str:
        """The items for the Gaussians that (G,) flags choose in a stream, each through one of its HMMs."""
        stream = self.model.streams[index]
        states = stream.component_states()
        components = np.flatnonzero(chosen[stream.gaussians] & np.isin(states, list(self._owners)))
        components = np.sort(components[np.unique(stream.gaussians[components], return_index=True)[1]])
        mixes: dict[int, list[str]] = {}
        for state, number in zip(states[components].tolist(), self.numbers[index][components], strict=True):
            mixes.setdefault(state, []).append(str(number))
        part = f".stream[{index + 1}]" if len(self.numbers) > 1 else ""
        return ",".join(f"{self._owners[s]}{part}.mix[{','.join(numbers)}]" for s, numbers in mixes.items())

    @cached_property
    def _owners(self) -> dict[int, str]:
        owners: dict[int, str] = {}
        for hmm in used_hmms(self.model).tolist():
            name = self.names[hmm]
            name = name if re.fullmatch(r"[-+\w]+", name) else quote(name, always=True)
            for place, state in enumerate(self.model.hmm_states[hmm].tolist(), 2):
                owners.setdefault(state, f"{name}.state[{place}]")
        return owners

    @cached_property
    def _ties(self) -> dict[str, str]:
        lines = unpack_text(self.model.macros["list"]).splitlines() if "list" in self.model.macros else []
        return {names[0]: names[-1] for names in map(split_fields, lines)}

    def _hmms(self, text: str) -> list[int]:
        """Patterns match physical names only, while a plain name may be logical too."""
        if text in self._physical:
            return [self._physical[text]]
        hmms = []
        for pattern in parse_patterns(text):
            if pattern in self._physical:
                hmms.append(self._physical[pattern])
            elif "*" in pattern or "?" in pattern:
                matcher = compile_pattern(pattern)
                hmms += [number for number, name in enumerate(self.names) if matcher.fullmatch(name)]
            elif self._ties.get(pattern) in self._physical:
                hmms.append(self._physical[self._ties[pattern]])
            else:
                raise InputError(
                    f"the model has no HMM named {pattern}; were these classes made for another?"
                )
        return hmms


@lru_cache(maxsize=4096)
def _chosen(text: str, highest: int) -> np.ndarray:
    """(highest + 1,) flags for the numbers that an index such as `2,4-6` covers."""
    flags = np.zeros(highest + 1, bool)
    for part in text.split(","):
        if not (match := re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", part)):
            raise InputError(f"[{text}] is not an index such as [2,4-6]")
        flags[int(match[1]) : int(match[2] or match[1]) + 1] = True
    return flags
