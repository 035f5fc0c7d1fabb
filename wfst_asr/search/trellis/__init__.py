"""Viterbi and forward-backward over one utterance's state graph."""
