"""Sizes as people write them, and as messages print them."""

import pytest

import cuzk_nb as cz
from cuzk_nb.timeline.words import size_text

UNITS = {"": 1, "B": 1}
for power, letter in enumerate("KMGT", 1):
    UNITS |= {letter: 1024**power, f"{letter}iB": 1024**power, f"{letter}B": 1000**power}


@pytest.mark.parametrize("unit", UNITS)
def test_a_unit_means_the_same_in_any_case_and_spacing(unit):
    for text in (f"14{unit}", f" 014 {unit.lower()} ", f"14.0\t{unit.upper()}"):
        assert cz.Tuning(host_memory=text).host_memory == 14 * UNITS[unit]
    assert cz.Tuning(host_memory=f"1.5{unit}").host_memory == int(1.5 * UNITS[unit])


@pytest.mark.parametrize("value", ["", "GiB", "-1GiB", "0.5", "1,5GiB", "50%", "9" * 400 + ".0"])
def test_what_is_not_a_size(value):
    with pytest.raises(cz.CuzkError, match=r"^host_memory: expected a size"):
        cz.Tuning(host_memory=value)


def test_sizes_are_printed_in_binary_units():
    texts = [size_text(nbytes) for nbytes in (0, 95.7, 1023, 1024, 3 << 29)]
    assert texts == ["0 bytes", "96 bytes", "1023 bytes", "1.00 KiB", "1.50 GiB"]
