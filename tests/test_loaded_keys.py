"""Which keys stay loaded from one cell to the next."""

import shutil

import pytest

from cuzk_nb import example
from cuzk_nb.magics import loaded_keys


@pytest.fixture
def load(tmp_path):
    """Loads one of five copies of a key, as a cell would."""
    keys = loaded_keys.LoadedKeys()
    paths = [shutil.copy(example.KEY, tmp_path / f"{i}.zkey") for i in range(5)]
    return lambda index: keys.key(paths[index], None)


def test_a_fifth_key_drops_the_least_recently_used(load):
    first, second, _, _ = map(load, range(4))
    load(0), load(4)
    assert load(0) is first and load(1) is not second


def test_a_host_that_is_short_of_memory_drops_the_least_recently_used(load, monkeypatch):
    first, second = load(0), load(1)
    load(0)
    free = iter([0])  # There is room again once one key has gone.
    monkeypatch.setattr(loaded_keys, "available_memory", lambda: next(free, 1 << 40))
    load(2)
    assert load(0) is first and load(1) is not second
