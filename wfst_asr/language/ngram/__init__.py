"""Back-off n-gram models. `advance` queries one from inside a kernel."""

from wfst_asr.language.ngram.trie import advance

__all__ = ["advance"]
