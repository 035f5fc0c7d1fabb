"""Sentence probabilities from a pretrained causal LM, such as GPT-2, through the `neural` extra.

The hypotheses of one utterance mostly start alike. So a batch of sentences is merged into a prefix tree of
tokens, and the tree goes through the network as one sequence: each token is given its depth as its position,
and an attention mask lets it see only its ancestors. A shared prefix is then computed once, with no padding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import job_count
from wfst_asr.base.pretrained import device_and_precision, load_network, load_part, neural_module
from wfst_asr.base.stored import Stored

_TREE_TOKENS = 512
"""A tree takes no more sentences once it has this many tokens, since each gives a score for every token."""


@dataclass(frozen=True)
class CausalLm(Stored):
    """A function from a batch of sentences, each a sequence of words, to their natural log probabilities.

    `source` is a Hugging Face name or a folder. Only that name is stored, and the network is loaded when it
    is first needed. Words that are all in capitals, or all in small letters, are given to the LM in the
    letter case that it knows best.
    """

    source: str

    def __call__(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        if any(isinstance(sentence, str) for sentence in sentences):
            raise WfstAsrError(
                "this LM takes a list of sentences, each a list of words; did you omit batch=True?"
            )
        return self._network.scores(self._tokens(sentences)) if len(sentences) else np.zeros(0)

    def loaded(self) -> Self:
        """Load the network now, so that a wrong name is noticed early and threads share one copy."""
        _ = self._tokenizer, self._network
        return self

    @cached_property
    def _network(self) -> _CausalNetwork:
        return _CausalNetwork(self.source)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.source)

    def _tokens(self, sentences: Sequence[Sequence[str]]) -> list[tuple[int, ...]]:
        """Each sentence's tokens, between those that start and end a text."""
        tokenizer, texts = self._tokenizer, [" ".join(sentence) for sentence in sentences]
        if tokenizer.eos_token_id is None:
            raise WfstAsrError(f"{self.source} has no token that ends a text; is it a causal LM?")
        first = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        whole = " ".join(texts)
        forms = [texts]
        if whole.isupper() or whole.islower():
            forms += [[change(text) for text in texts] for change in (_as_written, str.lower, str.upper)]
        # A tokenizer has whole words in the case of its training text, and cuts others into many pieces.
        options = {"add_special_tokens": False, "split_special_tokens": True}
        rows = min((tokenizer(form, **options)["input_ids"] for form in forms), key=self._pieces)
        return [(first, *row, tokenizer.eos_token_id) for row in rows]

    def _pieces(self, rows: list[list[int]]) -> int:
        """The number of tokens, in which an unknown one counts as several."""
        return sum(len(row) + 9 * row.count(self._tokenizer.unk_token_id) for row in rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return CausalLm, (self.source,)


def _as_written(text: str) -> str:
    """In small letters, but for the first one and the English word I."""
    words = [word.capitalize() if word.partition("'")[0] == "i" else word for word in text.lower().split()]
    text = " ".join(words)
    return text[:1].upper() + text[1:]


@dataclass
class _TokenTree:
    """A prefix tree of tokens. A node is an input to the network, so a sentence's last token has none."""

    nodes: dict[tuple[int, int], int] = field(default_factory=dict)
    """The number of each (parent, token), where the first token's parent is -1."""
    routes: list[list[int]] = field(default_factory=list)
    """The nodes of each sentence."""
    following: list[int] = field(default_factory=list)
    """The token that follows each entry of `routes`."""

    def add(self, tokens: Sequence[int]) -> None:
        route = [-1]
        for token in tokens[:-1]:
            route.append(self.nodes.setdefault((route[-1], token), len(self.nodes)))
        self.routes.append(route[1:])
        self.following += tokens[1:]


class _CausalNetwork:
    def __init__(self, source: str) -> None:
        self.source, self.torch = source, neural_module("torch")
        self.model = load_network("AutoModelForCausalLM", source, *device_and_precision())
        if self.model.dtype != self.torch.float32:
            self._center_logits()
        self.takes_trees = self._takes_trees()

    def _center_logits(self) -> None:
        """Take the mean row out of the output layer. Unless logits are capped, no probability changes.

        GPT-2's logits all lie near -100, where bfloat16 moves in steps of 0.5. This brings them near 0.
        """
        layer = self.model.get_output_embeddings()
        if layer is not None and not getattr(self.model.config, "final_logit_softcapping", None):
            centered = layer.weight - layer.weight.mean(0, dtype=self.torch.float32)
            layer.weight = self.torch.nn.Parameter(centered.to(layer.weight.dtype), requires_grad=False)

    def scores(self, sentences: list[tuple[int, ...]]) -> np.ndarray:
        """The log probability of each sequence of tokens, given its first."""
        longest = max(map(len, sentences)) - 1
        limit = getattr(self.model.config, "max_position_embeddings", None)
        if limit and longest > limit:
            raise WfstAsrError(
                f"{self.source} reads at most {limit} tokens, not {longest}; cut the recording up"
            )
        distinct = sorted(set(sentences))
        totals = np.concatenate([self._tree_scores(tree) for tree in self._trees(distinct)])
        found = dict(zip(distinct, totals.tolist(), strict=True))
        return np.array([found[sentence] for sentence in sentences])

    def _trees(self, sentences: list[tuple[int, ...]]) -> Iterator[_TokenTree]:
        tree = _TokenTree()
        for sentence in sentences:
            if len(tree.nodes) >= (_TREE_TOKENS if self.takes_trees else 1):
                yield tree
                tree = _TokenTree()
            tree.add(sentence)
        yield tree

    def _tree_scores(self, tree: _TokenTree) -> np.ndarray:
        torch, model, size = self.torch, self.model, len(tree.nodes)
        inputs = {"input_ids": torch.tensor([[token for _, token in tree.nodes]])}
        if len(tree.routes) > 1:
            sees = np.eye(size, dtype=bool)
            for node, (parent, _) in enumerate(tree.nodes):
                if parent >= 0:
                    sees[node] |= sees[parent]
            mask = torch.zeros(size, size, dtype=model.dtype).masked_fill(
                torch.tensor(~sees), torch.finfo(model.dtype).min
            )
            inputs |= {
                "attention_mask": mask[None, None],
                "position_ids": torch.tensor(sees.sum(1) - 1)[None],
            }
        threads = torch.get_num_threads()
        torch.set_num_threads(job_count())
        try:
            with torch.inference_mode():
                inputs = {name: value.to(model.device) for name, value in inputs.items()}
                logits = model(**inputs, use_cache=False).logits[0]
                nodes = np.concatenate(tree.routes).tolist()
                sums = torch.cat(
                    [part.float().logsumexp(-1) for part in logits.split(8)]
                )  # Parts fit the cache.
                scores = (logits[nodes, tree.following].float() - sums[nodes]).cpu().numpy()
        finally:
            torch.set_num_threads(threads)
        return np.add.reduceat(scores.astype(np.float64), np.cumsum([0, *map(len, tree.routes[:-1])]))

    def _takes_trees(self) -> bool:
        """Whether a branch of a tree scores as it does alone. Recurrent networks and ALiBi fail this test."""
        alone, tree = _TokenTree(), _TokenTree()
        tree.add([0, *[1, 2, 3, 4] * 3, 0])
        for each in (alone, tree):
            each.add([0, 2, 3, 4, 0])
        try:
            return bool(abs(self._tree_scores(tree)[-1] - self._tree_scores(alone)[0]) < 0.3)
        except RuntimeError, TypeError, ValueError, IndexError:
            return False
