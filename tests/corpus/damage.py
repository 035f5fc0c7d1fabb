"""Seeded damage to text files, for the readers' fuzz tests."""

import random
from contextlib import suppress

from wfst_asr.base.errors import WfstAsrError

PIECES = [bytes([byte]) for byte in b"\n \t\"'\\.*%=[](){},#-09e/\0\xff"]
PIECES += [b"///\n", b"\\377", b"\\000", b"1e999", b"nan", b"9" * 400, b" -> ", b"null", "²".encode()]


def survives_damage(path, text, read, rounds=150):
    """Each damaged copy of the text must be read, or refused with our own error."""
    generator = random.Random(0)
    path.write_text(text)
    assert read(path)
    for _ in range(rounds):
        data = bytearray(text.encode())
        for _ in range(generator.randint(1, 3)):
            start = generator.randrange(len(data) + 1)
            data[start : start + generator.choice([0, 0, 1, 4, 30])] = generator.choice([b"", *PIECES])
        path.write_bytes(data)
        with suppress(WfstAsrError):
            read(path)
