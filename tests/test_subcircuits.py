"""A sub-circuit means what the plain function would, whatever it reads from outside."""

import abc
import collections
import dataclasses
import enum
import functools
import itertools
import os
import random
import sys
import types

import numpy as np
import pytest

import cuzk_nb as cz

K = 0


def test_a_range_check_follows_the_variable_that_it_reads():
    bits = 32

    @cz.subcircuit
    def check(x):
        cz.assert_range(x, bits)

    @cz.circuit
    def ranged(wide: cz.Private, narrow: cz.Private):
        nonlocal bits
        check(wide)
        bits = 8
        check(narrow)

    assert ranged(100_000, 255).public == []
    with pytest.raises(cz.CuzkError, match="must fit in 8 bits"):
        _ = ranged(5, 100_000).public


def a_closure():
    k = 0

    def write(value):
        nonlocal k
        k = value

    return lambda: k, write


def a_global():
    return lambda: K, lambda value: globals().update(K=value)


def a_global_in_a_comprehension():
    return lambda: sum([K for _ in range(1)]), a_global()[1]


def an_attribute():
    settings = types.SimpleNamespace(inner=types.SimpleNamespace(k=0))
    return lambda: settings.inner.k, lambda value: setattr(settings.inner, "k", value)


def a_class_attribute_behind_a_property():
    class Base:
        k = 0

    class Settings(Base):
        value = property(lambda self: self.k)

    settings = Settings()
    return lambda: settings.value, lambda value: setattr(Base, "k", value)


def a_slot_behind_a_bound_method():
    class Settings:
        __slots__ = ("k",)

        def get(self):
            return self.k

    settings = Settings()
    return settings.get, lambda value: setattr(settings, "k", value)


def an_attribute_that_pickle_is_not_shown():
    class Settings:
        def __getstate__(self):
            return {}

    settings = Settings()
    return lambda: settings.k, lambda value: setattr(settings, "k", value)


def a_function_attribute():
    def read():
        return read.k

    return read, lambda value: setattr(read, "k", value)


def a_module_attribute():
    module = types.ModuleType("settings")
    return lambda: module.k, lambda value: setattr(module, "k", value)


def a_module_passed_on():
    module = types.ModuleType("settings")
    return lambda: vars(module)["k"], lambda value: setattr(module, "k", value)


def a_module_imported_inside():
    def read():
        import test_subcircuits

        return test_subcircuits.K

    return read, lambda value: setattr(sys.modules["test_subcircuits"], "K", value)


def a_list():
    values = [[0]]
    return lambda: values[0][-1], values[0].append


def a_list_that_it_also_appends_to():
    values = []
    return lambda: values.append(0) or values[-2], values.append


def a_default():
    table = {}
    return lambda table=table: table["k"], lambda value: table.update(k=value)


def an_array():
    array = np.zeros((2, 2), np.int64)
    column = array[:, 1]
    return lambda: int(column[0]), array.fill


def a_partial():
    queue = collections.deque([0], 1)
    return functools.partial(max, queue), queue.append


def a_cached_function():
    read, write = a_closure()
    cached = functools.cache(read)
    return lambda: cached(), lambda value: (write(value), cached.cache_clear())


def another_function():
    functions = [None]
    return lambda: functions[0](), lambda value: functions.__setitem__(0, eval(f"lambda: {value}"))


def the_globals_by_name():
    return lambda: globals()["K"], a_global()[1]


def the_environment():
    name = "CUZK_NB_TEST_CONSTANT"
    return lambda: int(os.environ.pop(name)), lambda value: os.environ.update({name: str(value)})


def a_large_table():
    table = [0] * 100_000
    return lambda: table[-1], lambda value: table.__setitem__(-1, value)


def an_attribute_of(holder):
    return lambda: holder.k, lambda value: setattr(holder, "k", value)


def an_attribute_of_a_subcircuit():
    return an_attribute_of(cz.subcircuit(lambda x: x))


def an_attribute_of_a_circuit():
    return an_attribute_of(cz.circuit(lambda: None))


def an_attribute_of_a_cached_function():
    return an_attribute_of(functools.cache(lambda: None))


def an_attribute_of_an_enum_member():
    return an_attribute_of(enum.Enum("Mode", "FAST").FAST)


def an_attribute_of_an_array():
    return an_attribute_of(np.zeros(1).view(type("Table", (np.ndarray,), {})))


def a_class_that_names_a_library_as_its_module():
    return an_attribute_of(abc.ABCMeta("Settings", (), {}))


def settings_in_a_cache(size=None):
    settings = functools.lru_cache(size)(lambda: {})
    return lambda: settings()["k"], lambda value: settings().update(k=value)


def settings_in_a_bounded_cache():
    return settings_in_a_cache(8)


SOURCES = [
    *(a_closure, a_global, a_global_in_a_comprehension, an_attribute, a_function_attribute),
    *(a_class_attribute_behind_a_property, a_slot_behind_a_bound_method, a_default, an_array),
    *(an_attribute_that_pickle_is_not_shown, a_module_attribute, a_module_passed_on, a_partial),
    *(a_module_imported_inside, a_list, a_list_that_it_also_appends_to, a_cached_function),
    *(another_function, the_globals_by_name, the_environment, a_large_table),
    *(an_attribute_of_a_subcircuit, an_attribute_of_a_circuit, an_attribute_of_a_cached_function),
    *(an_attribute_of_an_enum_member, an_attribute_of_an_array, settings_in_a_cache),
    *(settings_in_a_bounded_cache, a_class_that_names_a_library_as_its_module),
]


@pytest.mark.parametrize("way", ["directly", "nested", "as an argument"])
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.__name__)
def test_a_round_constant_from_outside(source, way):
    read, write = source()
    direct = cz.subcircuit(lambda x: x * x + read())
    taking = cz.subcircuit(lambda x, get: x * x + get())
    step = {
        "directly": direct,
        "nested": cz.subcircuit(lambda x: direct(x)),
        "as an argument": lambda x: taking(x, read),
    }[way]

    @cz.circuit
    def rounds(x: cz.Private):
        results = []
        for k in (1, 2, 2, 1, 3):
            write(k)
            results.append(step(x))
        return results

    assert rounds(10).public == [101, 102, 102, 101, 103]


def seeded(seed, read):
    return lambda: (seed(5), read)[1]


@pytest.mark.parametrize(
    "stream",
    [
        lambda: itertools.count(1).__next__,
        lambda: functools.partial(next, (k * k for k in range(9))),
        lambda: [4, 3, 2, 1].pop,
        lambda: functools.partial(random.Random(5).getrandbits, 60),
        lambda: functools.partial(np.random.default_rng(5).integers, 1 << 60),
        seeded(random.seed, lambda: random.getrandbits(60)),
        seeded(np.random.seed, lambda: np.random.randint(1 << 60)),
    ],
)
def test_a_function_that_changes_what_it_reads(stream):
    draw = stream()
    expected = [100 + int(draw()) for _ in range(4)]
    draw = stream()
    step = cz.subcircuit(lambda x: x * x + draw())

    @cz.circuit
    def rounds(x: cz.Private):
        return [step(x) for _ in range(4)]

    assert rounds(10).public == expected


def test_a_counter_that_is_set_back():
    counter = types.SimpleNamespace(k=0)

    @cz.subcircuit
    def step(x):
        counter.k += 1
        return x * x + counter.k

    @cz.circuit
    def twice(x: cz.Private):
        first = [step(x), step(x)]
        counter.k = 0
        return first, step(x), step(x)

    assert twice(10).public == [101, 102, 101, 102]


def test_a_file_and_a_fresh_random_number_are_read_at_every_call(tmp_path):
    name = str(tmp_path / "k")

    @cz.subcircuit
    def from_file(x):
        with open(name) as file:  # noqa: PTH123
            return x * x + int(file.read())

    @cz.subcircuit
    def at_random(x):
        return x * x + np.random.default_rng().integers(1 << 62)

    @cz.circuit
    def rounds(x: cz.Private):
        read = [(tmp_path / "k").write_text(k) and from_file(x) for k in "12"]
        return read, at_random(x) == at_random(x)

    assert rounds(10).public == [101, 102, 0]


@pytest.mark.parametrize("load", [np.loadtxt, np.genfromtxt, np.fromfile])
def test_a_file_that_numpy_reads_is_read_at_every_call(tmp_path, load):
    name, options = str(tmp_path / "k"), {"sep": " "} if load is np.fromfile else {}
    step = cz.subcircuit(lambda x: x * x + int(load(name, **options).sum()))

    @cz.circuit
    def rounds(x: cz.Private):
        return [(tmp_path / "k").write_text(k) and step(x) for k in "12"]

    assert rounds(10).public == [101, 102]


def test_the_order_in_which_a_cache_was_used_causes_no_new_trace():
    constant = functools.lru_cache(8)(lambda i: 3**i)
    step = cz.subcircuit(lambda x, i: x * x + constant(i))
    expected = [100 + constant(i) for i in (0, 1)]

    @cz.circuit
    def rounds(x: cz.Private):
        return [step(x, i % 2) for i in range(10)]

    assert rounds(10).public == expected * 5
    assert len({call.template for call in rounds.template.calls}) == 2


class Side(enum.Enum):
    LEFT = 1


@dataclasses.dataclass(frozen=True)
class Settings:
    rounds: int = 2


@cz.circuit
def square(x: cz.Private):
    return x * x


def test_what_does_not_change_is_traced_once():
    pair, matrix, memo = collections.namedtuple("pair", "a b"), np.eye(2, dtype=int), {}
    constant = functools.cache(lambda i: pow(3, i, 11))

    @cz.subcircuit
    def step(state, settings, side):
        mixed = matrix @ np.array(state) + memo.setdefault(side, side.value) + constant(2)
        digest = functools.reduce(lambda a, b: cz.poseidon([a, b]), np.concatenate([mixed, mixed]))
        return pair(digest, square(state.a) ** settings.rounds)

    @cz.circuit
    def chain(x: cz.Private):
        state = pair(x, x)
        for _ in range(20):
            state = step(state, Settings(), Side.LEFT)
        return state

    # The first call fills `memo`, so only the second can be kept.
    assert len({call.template for call in chain.template.calls}) == 2


def test_an_array_of_numbers_changed_in_place():
    def wrong(x: cz.Private):
        cz.subcircuit(lambda x, constants: constants.fill(7))(x, np.arange(3))

    with pytest.raises(cz.CuzkError, match="changes an argument in place"):
        cz.circuit(wrong)
