"""The syntax of HTK's model files (MMFs), which its transform and class files share.

A file, text or binary, is first cut into a flat list of items: a keyword or a macro with its numbers
(`items.py`). `parser.py` follows the grammar of a model set over that list. It copies no parameters, but
refers to each by the number of its item, so a shared mean is simply an item with several users. `streams.py`
gathers those into a model's arrays, and `layout.py` keeps the list so that an export can fill it in again.
`writer.py` makes a list for any other model, and `printing.py` turns a list into bytes.
"""
