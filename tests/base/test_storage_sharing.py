import numpy as np

from wfst_asr.base import storage


def test_equal_arrays_and_long_lists_are_stored_once(tmp_path):
    def part():
        return {"array": np.arange(100_000), "rows": [[f"word{n}", n] for n in range(5000)]}

    different = {"array": np.arange(100_000).reshape(2, -1), "rows": [np.arange(2)] * 1000}
    storage.save(tmp_path / "one", "test", 1, {"parts": [part()]})
    storage.save(tmp_path / "three", "test", 1, {"parts": [part(), part(), part()]})
    storage.save(tmp_path / "mixed", "test", 1, {"parts": [part(), different]})
    assert (tmp_path / "three").stat().st_size < (tmp_path / "one").stat().st_size + 500
    for name, parts in {"three": [part()] * 3, "mixed": [part(), different]}.items():
        loaded = storage.load(tmp_path / name, "test", 1, dict)
        assert storage.fingerprint(loaded) == storage.fingerprint({"parts": parts})
