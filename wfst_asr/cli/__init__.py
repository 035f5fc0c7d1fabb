"""The `wfst-asr` command."""
