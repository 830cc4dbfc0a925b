"""Subclasses of dict, list and tuple keep their class and their state, and no constructor runs."""

import collections
import functools
import pickle
import time
import warnings

import numpy as np
import pytest
from scipy import optimize, stats

import duals
from duals._array.trees import flatten, unflatten
from tests.witness import MODES


class Parameters(dict):
    scale = 1.0


class Layers(list):
    __slots__ = ("__hidden", "scale")

    def __init__(self, first, scale):
        super().__init__([first])
        self.scale = scale


class Positive(tuple):
    def __new__(cls, first, scale):
        assert type(first) is float
        assert first > 0
        self = super().__new__(cls, [first])
        self.scale = scale
        return self


class Attributes(dict):
    def __init__(self, *, a):
        self.__dict__ = self
        self.a = a


class Mirrored(dict):
    def __setitem__(self, key, item):
        super().__setitem__(key, item)
        setattr(self, key, item)


def scaled(container, scale=10.0):
    container.scale = scale
    return container


# Each holds a 2, which the key reads, and some way to a 10.
KINDS = {
    "attribute": (lambda: scaled(Parameters(a=2.0)), "a", lambda p: p.scale),
    "slot": (lambda: Layers(2.0, 10.0), 0, lambda p: p.scale),
    "tuple": (lambda: Positive(2.0, 10.0), 0, lambda p: p.scale),
    "factory": (lambda: collections.defaultdict(lambda: 10.0, a=2.0), "a", lambda p: p.default_factory()),
    "ordered": (lambda: scaled(collections.OrderedDict(a=2.0)), "a", lambda p: p.scale),
    "counter": (lambda: collections.Counter(a=2.0), "a", lambda p: 10 + p["absent"]),
    "its own dict": (lambda: Attributes(a=2.0), "a", lambda p: 10 * (vars(p) is p)),
    "result": (lambda: optimize.OptimizeResult(a=2.0), "a", lambda p: 10 * (p.a is p["a"])),
}
each_kind = pytest.mark.parametrize(("make", "key", "ten"), KINDS.values(), ids=KINDS)


def quietly_compiled(f):
    compiled = duals.jit(f)

    def call(*args):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "duals.jit runs")
            return compiled(*args)

    return call


@each_kind
@pytest.mark.parametrize("mode", MODES)
def test_as_input_and_gradient(make, key, ten, mode):
    value, slope = duals.value_and_grad(lambda p: -ten(p[0]) * p[0][key] ** 2, mode=mode)([make()])
    assert (value, type(slope[0]), slope[0][key], ten(slope[0])) == (-40, type(make()), -40, 10)


@each_kind
def test_as_result_aux_and_params(make, key, ten):
    value, slope = duals.value_and_jacobian(lambda p: p)(make())
    assert (value[key], ten(value), slope[key][key], ten(slope)) == (2, 10, 1, 10)
    aux = duals.grad(lambda p: (p[key], p), has_aux=True)(make())[1]
    assert (type(aux), aux[key], ten(aux)) == (type(make()), 2, 10)
    assert duals.grad(lambda p: duals.root(lambda z, p: z - ten(p) * p[key], 0.0, p))(make())[key] == 10


def test_the_order_of_an_ordered_dict():
    p = collections.OrderedDict(a=1.0, b=2.0)
    p.move_to_end("a")
    assert list(duals.grad(lambda p: next(iter(p.values())))(p).items()) == [("b", 1), ("a", 0)]


def test_tuples_of_libraries():
    fit = stats.linregress([1.0, 2, 3], [2.0, 4, 7])
    assert duals.root(lambda z, fit: z - fit.slope - fit.intercept_stderr, 0.0, fit) == pytest.approx(
        2.5 + fit.intercept_stderr
    )
    assert duals.grad(lambda fit: fit.slope * fit.intercept_stderr)(fit).slope == fit.intercept_stderr
    when = time.gmtime(0)
    assert duals.grad(lambda x: (x, when), has_aux=True)(1.0)[1] is when
    assert duals.root(lambda z, when: z - when.tm_year, 0.0, when) == 1970


def test_an_attribute_that_mirrors_an_item_follows_it():
    p = Mirrored()
    p["a"], p["w"] = 2.0, np.ones(2)
    slope = duals.grad(lambda p: p.a * p.w.sum())(p)
    assert (slope.a, slope["a"], slope.w.tolist()) == (2, 2, [2, 2])


def test_an_attribute_that_leads_back_into_the_tree_follows_it():
    p = {"a": 2.0, "child": Parameters(b=3.0)}
    p["child"].parents = [p]
    slope = duals.grad(lambda p: p["child"].parents[0]["a"] * p["child"]["b"])(p)
    assert slope == {"a": 3, "child": {"b": 2}}
    leaves, tree = flatten(p)
    copy = unflatten(pickle.loads(pickle.dumps(tree)), leaves)  # as for an executor
    assert copy["child"].parents[0] is copy


def test_an_attribute_that_is_an_item_under_another_name():
    p = scaled(Parameters(a=2.0), 2.0)  # one object, by chance
    assert duals.grad(lambda p: p.scale * p["a"])(p) == {"a": 2}
    p["a"] = p.scale = np.ones(2)
    with pytest.raises(duals.DualsError, match=r"Parameters.scale holds the same array as the item \['a'\]"):
        duals.grad(lambda p: p.scale @ p["a"])(p)


def test_a_cached_property_is_computed_again():
    class Circle(dict):
        area = functools.cached_property(lambda self: 3 * self["r"] ** 2)

    circle = Circle(r=2.0)
    assert circle.area == 12
    assert duals.grad(lambda c: c.area)(circle) == {"r": 12}


@pytest.mark.parametrize("compile_", [lambda f: f, quietly_compiled])
def test_our_numbers_in_attributes(compile_):
    def holding(x):
        return scaled(Parameters(a=2.0), x * x)

    aux = compile_(duals.grad(lambda x: (x, holding(x)), has_aux=True))(3.0)[1]
    assert (type(aux.scale), aux.scale) == (np.float64, 9)
    inner = duals.grad(lambda p: p.scale * p["a"] ** 2)
    assert compile_(duals.grad(lambda x: inner(holding(x))["a"]))(3.0) == 24
    assert compile_(duals.grad(lambda x: x * duals.stop_gradient(holding(x)).scale))(3.0) == 9
    solved = compile_(duals.grad(lambda x: duals.root(lambda z, p: z - p.scale, 0.0, holding(x))))
    assert [solved(3.0), solved(4.0)] == [6, 8]
    with pytest.raises(duals.DualsError, match="Make it an item"):
        compile_(duals.jacobian(holding))(3.0)


def test_state_that_changes_between_compiled_calls():
    layers, table = Layers(2.0, 1.0), collections.defaultdict(float, a=2.0)
    del layers.scale
    by_slot = quietly_compiled(lambda p: getattr(p, "scale", 1.0) * p[0])
    by_closure = quietly_compiled(duals.grad(lambda x: getattr(layers, "scale", 1.0) * x))
    by_factory = quietly_compiled(lambda p: p.default_factory() * p["a"])
    assert (by_slot(layers), by_closure(1.0)) == (2, 1)
    for scale in (3.0, 4.0, 5.0):
        layers.scale, table.default_factory = scale, lambda scale=scale: scale
        assert (by_slot(layers), by_closure(1.0), by_factory(table)) == (2 * scale, scale, 2 * scale)


def test_a_container_that_contains_itself():
    settings, ring = {"k": 2.0}, [1.0]
    settings["root"] = settings
    ring.append(ring)
    assert quietly_compiled(lambda x, s: s["root"]["k"] * x)(3.0, settings) == 6
    assert quietly_compiled(lambda x: (x, settings))(3.0)[1] is settings
    assert duals.grad(lambda x, s: s["k"] * x)(3.0, settings) == 2
    solved = duals.grad(lambda x: duals.root(lambda z, s: z - s["k"] * x, 0.0, settings))
    assert solved(3.0) == quietly_compiled(solved)(3.0) == 2
    for itself in (settings, ring):
        for transform in (duals.grad(len), quietly_compiled(duals.grad(len))):
            with pytest.raises(duals.DualsError, match="contains itself"):
                transform(itself)


def test_compiled_code_runs_no_constructor():
    class Doubling(dict):
        def __init__(self, items):
            super().__init__({key: 2 * item for key, item in items.items()})

        def values(self):
            return [-item for item in super().values()]

    slope = duals.jit(duals.grad(lambda p: p["d"]["a"] ** 2 + 3 * p["e"].a))
    for a in (1.0, 2.0, 3.0):
        found = slope({"d": Doubling({"a": a}), "e": Attributes(a=a)})
        assert (type(found["d"]), found["d"]["a"], found["e"].a) == (Doubling, 4 * a, 3)


def test_a_class_attribute_that_changes_between_compiled_calls(monkeypatch):
    compiled = duals.jit(lambda p: p.scale * p["a"])
    for scale in (1.0, 2.0, 3.0, 4.0):
        monkeypatch.setattr(Parameters, "scale", scale)
        assert compiled(Parameters(a=2.0)) == 2 * scale
