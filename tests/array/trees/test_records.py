"""Dataclasses and attrs classes as containers, and what passes through beside their numbers."""

import copy
import dataclasses
import enum
import functools
import math
import pathlib
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import InitVar, dataclass, field
from typing import Annotated, Final, Generic, Literal, TypeVar

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import duals

T = TypeVar("T")
each_gradient = pytest.mark.parametrize(
    "grad",
    [
        functools.partial(duals.grad, mode="forward"),
        functools.partial(duals.grad, mode="reverse"),
        lambda f: duals.jit(duals.grad(f)),  # a fallback would warn, and so fail
    ],
    ids=["forward", "reverse", "jit"],
)


def positive(self, _, value):
    if value <= 0:
        raise ValueError("it must be positive")


def spring_class(decorate, is_attrs=False):
    class Spring:
        k: float = attrs.field(validator=positive) if is_attrs else field()
        x: np.ndarray
        name: str = "steel"

        def __post_init__(self):
            positive(self, None, self.k)

        def energy(self):
            return self.k * np.sum(self.x**2) / 2

    return decorate(Spring)


SPRINGS = {
    "plain": spring_class(dataclass),
    "frozen": spring_class(dataclass(frozen=True)),
    "slots": spring_class(dataclass(slots=True, frozen=True)),
    "keywords": spring_class(dataclass(kw_only=True, eq=False)),
    "attrs": spring_class(attrs.define, True),
    "attrs frozen": spring_class(attrs.frozen(slots=False), True),
}
each_class = pytest.mark.parametrize("Spring", SPRINGS.values(), ids=SPRINGS)


@dataclass
class Pair:
    a: object
    b: object = None


def product(p):
    return p.a * p.b**2


@each_class
@each_gradient
def test_a_gradient_has_the_class_and_no_constructor_runs_on_it(Spring, grad):
    slope = grad(lambda p: -p.a.energy() * p.b["gain"])
    for k in (3.0, 4.0, 5.0):
        g = slope(Pair(Spring(k=k, x=np.array([1.0, -2.0])), {"gain": 2.0}))
        assert (type(g), type(g.a), g.a.name) == (Pair, Spring, "steel")
        assert (g.a.k, *g.a.x, g.b["gain"]) == (-5, -2 * k, 4 * k, -2.5 * k)


class Shape(enum.IntEnum):
    SOFT = 1


SETTINGS = ["text", b"x", None, True, np.True_, Shape.SOFT, np.tanh, math.sin, float, product]
SETTINGS += [np.array([True, False]), [True, False], np.array(["a", "b"]), ["a", "b"], slice(1, 2)]
SETTINGS += [pathlib.Path("data"), np.dtype("f4")]


@each_gradient
@pytest.mark.parametrize("setting", SETTINGS, ids=lambda x: type(x).__name__)
def test_a_setting_passes_through(grad, setting):
    def f(p):
        assert isinstance(p["setting"], type(setting))
        return p["a"] ** 2

    g = grad(f)({"setting": setting, "a": 3.0})
    assert g["a"] == 6 and type(g["setting"]) is type(setting)
    assert_array_equal(g["setting"], setting)


@each_gradient
def test_a_mask_selects(grad):
    slope = grad(lambda p: np.sum(p.a[p.b] ** 2))
    for mask in ([True, False, True], [False, True, False]):
        assert_array_equal(slope(Pair(np.arange(3.0), np.array(mask))).a, 2 * np.arange(3) * mask)


def test_another_object_is_refused_by_name():
    class Plain:
        k = 1.0

    with pytest.raises(duals.DualsError, match=r"x\['model'\]\.b is a Plain.*dataclass"):
        duals.grad(lambda p: p["model"].a)({"model": Pair(1.0, Plain())})


def test_every_transform_takes_one():
    p = Pair(2.0, 3.0)
    assert duals.hessian(product)(p) == Pair(Pair(0, 6), Pair(6, 4))
    assert duals.jvp(product, p, Pair(1, 10)) == duals.jvp(product, p, {"b": 10, "a": 1}) == (18, 129)
    assert duals.vjp(product, p)[1](2.0) == Pair(18, 24)
    assert duals.hvp(product)(p, Pair(0, 1)) == Pair(6, 4)
    assert duals.hessian_entry(product, 0, 1)(p) == 6
    assert duals.sparse_jacobian(product)(p).b.toarray() == 12
    assert duals.grad(lambda p: duals.grad(product)(p).b)(p) == Pair(6, 4)
    assert duals.check(product, p)
    with ProcessPoolExecutor(1) as pool:
        assert duals.jacobian(product, mode="forward", executor=pool)(p) == Pair(9, 12)


def test_one_is_a_result_or_aux():
    assert duals.jacobian(lambda t: Pair(t**2, "label"))(3.0) == Pair(6, "label")
    assert duals.value_and_jacobian(lambda t: {"y": t**2, "z": None})(3.0)[0] == {"y": 9, "z": None}
    untouched = Pair([1], threading.Lock())
    _, (ours, theirs) = duals.grad(lambda t: (t, (Pair(t**2), untouched)), has_aux=True)(3.0)
    assert type(ours.a) is np.float64 and ours == Pair(9) and theirs is untouched


def test_stop_gradient_and_root_look_inside():
    assert duals.grad(lambda p: p.a * product(duals.stop_gradient(p)))(Pair(2.0, 3.0)) == Pair(18, 0)
    slopes = duals.grad(lambda p: duals.root(lambda z, p: p.a * z - p.b, 0.0, p))(Pair(2.0, 3.0))
    assert_allclose([slopes.a, slopes.b], [-0.75, 0.5])


def test_dual_variables_take_one():
    p = duals.Dual.variables({"pair": Pair(2.0, np.array([3.0, 4.0])), "name": "x", "gain": 5})
    y = p["gain"] * np.sum(product(p["pair"]))
    assert p["name"] == "x" and y.value == 250
    assert_array_equal(y.partials, [125, 60, 80, 50])


def test_one_that_contains_itself_is_refused():
    p = Pair(2.0)
    p.b = p
    with pytest.raises(duals.DualsError, match="contains itself"):
        duals.grad(product)(p)


def test_an_attribute_that_the_user_has_set_is_a_constant():
    @dataclass
    class Box(Generic[T]):
        a: T
        scale = 1.0

    p = Box[float](3.0)
    p.scale, p.data = 10.0, {"y": np.ones(2)}
    assert duals.grad(lambda p: p.scale * p.a * p.data["y"].sum())(p).a == 20


@dataclass
class Oscillator:
    k: float
    m: float
    n: int = 2
    omega: float = field(init=False)

    def __post_init__(self):
        self.k = float(self.k)
        self.omega = math.sqrt(self.k / self.m)
        self.times = np.arange(self.n) * 2 * math.pi / self.omega
        self.weights = np.ones(self.n)


@attrs.define
class Square:
    _side: float
    area: float = attrs.field(init=False)

    @area.default
    def _area(self):
        return self._side**2

    @functools.cached_property
    def volume(self):
        return self._side**3


@each_gradient
def test_what_the_constructor_computes_follows_the_fields(grad):
    slope = grad(lambda p: p.omega + p.weights @ p.times)
    for k in (4, 9.0, 16.0):
        g, by_omega = slope(Oscillator(k, 1)), 1 - 2 * math.pi / k
        assert_allclose([g.k, g.m], [by_omega / (2 * k**0.5), -by_omega * k**0.5 / 2])
        assert (g.omega, g.times, g.n) == (None, None, 2)
    square = Square(3.0)
    assert square.volume == 27
    assert grad(lambda p: p.area + p.volume)(square)._side == 6 + 27


def test_it_follows_in_a_vector_and_to_second_order():
    vector, unflatten = duals.flatten(Oscillator(4.0, 1.0))
    assert_array_equal(vector, [4, 1])
    assert unflatten([18, 2]).omega == 3
    assert duals.hessian(lambda p: p.area)(Square(3.0))._side._side == 2
    assert duals.grad(lambda p: duals.grad(lambda q: q.area)(p)._side)(Square(3.0))._side == 2
    assert duals.Dual.variables(Square(3.0)).area.partials == [6]


@each_gradient
def test_a_cached_property_is_computed_again(grad):
    @dataclass(frozen=True)
    class Disc:
        r: float

        @functools.cached_property
        def area(self):
            return 3 * self.r**2

    disc = Disc(2.0)
    assert disc.area == 12
    assert grad(lambda p: p.area)(disc).r == 12


@dataclass
class Flat:
    """What it derives is at first the same for all numbers nearby, or for all that move together."""

    a: float
    b: float

    def __post_init__(self):
        self.gap, self.floor, self.is_high = self.a - self.b, max(self.a, 2.0), self.a > 2


@each_gradient
def test_it_follows_even_where_it_does_not_move(grad):
    g = grad(lambda p: p.gap + p.floor)(Flat(1.0, 1.0))
    assert (g.a, g.b) == (1, -1)
    _, unflatten = duals.flatten(Flat(1.0, 1.0))
    assert vars(unflatten([3.0, 1.0])) == vars(Flat(3.0, 1.0))
    assert_array_equal(grad(lambda v: unflatten(v).floor)(np.array([3.0, 1.0])), [1, 0])


def test_a_field_that_the_constructor_draws_or_leaves_alone_is_a_parameter():
    @dataclass
    class Gain:
        gain: float = field(init=False, default=3.0)
        bias: np.ndarray = field(init=False, default_factory=lambda: np.zeros(1))

    @dataclass
    class Layer:
        n: int
        output: Gain
        w: np.ndarray = field(init=False)

        def __post_init__(self):
            self.rng = np.random.default_rng()
            self.w, self.serial = self.rng.random(self.n), self.rng.integers(2**62)

    layer = Layer(2, Gain())
    layer.scale = 10.0
    g = duals.grad(lambda p: p.scale * (p.output.gain * p.w.sum() + p.output.bias[0]))(layer)
    assert_allclose([*g.w, g.output.gain, *g.output.bias], [30, 30, 10 * layer.w.sum(), 10])


def stale():
    p = Oscillator(4.0, 1.0)
    p.k = 5.0
    return p


@dataclass
class Degrees:
    angle: float

    def __post_init__(self):
        self.angle = np.radians(self.angle)
        self.cosine = np.cos(self.angle)


@dataclass
class Scaled:
    a: float
    factor: InitVar[float]

    def __post_init__(self, factor):
        self.b = factor * self.a


def filled_cache():
    @dataclass
    class Lazy:
        a: float
        square: float = field(init=False, default=None)

    p = Lazy(2.0)
    p.square = 4.0
    return p


def with_attribute(name, read):
    p = Pair(np.ones(2))
    setattr(p, name, read(p))
    return p


@dataclass
class Optional:
    a: float
    factor: InitVar[float] = 0.0

    def __post_init__(self, factor):
        if factor:
            self.b = factor * self.a


@pytest.mark.parametrize(
    ("p", "name"),
    [
        (stale(), "Oscillator.omega"),
        (Degrees(30.0), "Degrees.cosine"),
        (Scaled(1.0, 2.0), "Scaled.b"),
        (filled_cache(), "Lazy.square"),
        (with_attribute("_square", lambda p: p.a**2), "Pair._square"),
        (with_attribute("alias", lambda p: p.a), "Pair.alias"),
        (with_attribute("parent", lambda p: Pair(1.0)), "Pair.parent"),
        (with_attribute("b", lambda p: p.__repr__), "Pair.b"),
        (Optional(1.0, 2.0), "Optional.b"),
    ],
)
def test_what_cannot_be_computed_again_is_refused(p, name):
    with pytest.raises(duals.DualsError, match=f"{name} may depend on the other fields"):
        duals.grad(lambda p: 0.0)(p)


def test_a_constructor_that_works_in_place_leaves_the_input_alone():
    @dataclass
    class Mixture:
        w: np.ndarray

        def __post_init__(self):
            self.w[0] += 1
            self.size = len(self.w)

    p = Mixture(np.ones(2))
    assert_array_equal(duals.grad(lambda p: p.w @ p.w)(p).w, [4, 2])
    assert_array_equal(p.w, [2, 1])


@each_class
def test_compiled_code_serves_any_numbers_and_returns_one(Spring):
    replace = dataclasses.replace if dataclasses.is_dataclass(Spring) else attrs.evolve
    step = duals.jit(lambda p: replace(p, k=p.k + 1, x=p.x + p.k))
    p = Spring(k=1.0, x=np.zeros(2))
    for _ in range(50):
        p = step(p)
    assert (type(p), p.k, *p.x, p.name) == (Spring, 51, 1275, 1275, "steel")
    assert duals.jit_report(step).variants == 1


def test_compiled_code_tells_one_from_an_equal_one():
    @dataclass(eq=False)
    class Key:
        a: float

    default = Key(1.0)
    table = {default: 10.0}
    by_key = duals.jit(lambda p: p.a * table.get(p, 1.0))
    by_identity = duals.jit(lambda p: p.a * (10.0 if p is default else 1.0))
    for f in (by_key, by_identity):
        assert [f(p) for p in (Key(2.0), Key(3.0), Key(1.0), default, Key(1.0))] == [2, 3, 1, 10, 1]


def test_compiled_code_writes_to_the_users_own():
    @duals.jit
    def bump(p):
        if p.b:
            p.a += 1
        return p.a * 2

    assert [bump(Pair(a, False)) for a in (1.0, 2.0, 3.0)] == [2, 4, 6]
    p = Pair(1.0, True)
    assert (bump(p), p.a) == (4, 2)


def test_a_complex_field_is_an_input_of_compiled_code():
    slope = duals.jit(duals.grad(lambda p: p.b * abs(p.a) ** 2))
    for k in range(1, 12):
        g = slope(Pair(complex(k, 2), 0.5))
        assert_allclose([g.a, g.b], [complex(k, 2), k**2 + 4])
    assert duals.jit_report(slope).variants == 1


@pytest.mark.parametrize("Spring", [SPRINGS["plain"], SPRINGS["attrs"]])
@pytest.mark.parametrize(
    "stiffness",
    [
        lambda p: p,
        copy.copy,
        lambda p: duals.flatten(p)[0][0],
        lambda p: duals.value_and_grad(lambda q: duals.flatten(q)[0][0])(p)[0],
        lambda p: duals.grad(lambda t: (t, p), has_aux=True)(1.0)[1],
    ],
)
def test_compiled_code_sees_a_change_of_a_field_that_it_does_not_name(Spring, stiffness):
    p = Spring(k=1.0, x=np.zeros(2))
    by_argument, by_closure = duals.jit(stiffness), duals.jit(lambda: stiffness(p))
    for p.k in (1.0, 2.0, 3.0):
        assert [getattr(y, "k", y) for y in (by_argument(p), by_closure())] == [p.k, p.k]


def test_compiled_code_keeps_large_ones_as_constants():
    total = duals.jit(lambda x, p: x * p.a[-1])
    pairs = [Pair([float(k)] * 5000) for k in (1, 2)]
    assert [total(2.0, p) for p in pairs * 2] == [2, 4, 2, 4]
    assert duals.jit_report(total).variants == 2


MAKERS = {
    "method": lambda self: self.cubed,
    "closure": lambda self: lambda t: self.a**3 * t,
    "default": lambda self: lambda t, a=self.a: a**3 * t,
    "number in a closure": lambda self: (lambda cube: lambda t: cube * t)(self.a**3),
    "partial": lambda self: functools.partial(np.multiply, self.a**3),
    "partial of a method": lambda self: functools.partial(self.cubed),
}


@dataclass
class Law:
    a: float
    maker: str

    def __post_init__(self):
        self.function = MAKERS[self.maker](self)

    def cubed(self, t):
        return self.a**3 * t


def applied(law):
    return law.function(5.0)


@each_gradient
@pytest.mark.parametrize("maker", MAKERS)
def test_a_function_that_the_constructor_makes_follows_the_fields(grad, maker):
    slope = grad(applied)
    for a in (2.0, 3.0, 4.0):
        assert slope(Law(a, maker)).a == 15 * a**2


@pytest.mark.parametrize("maker", MAKERS)
def test_such_a_function_follows_in_a_vector_and_to_second_order(maker):
    law = Law(2.0, maker)
    start, unflatten = duals.flatten(law)
    assert applied(unflatten(start + 1)) == 135
    assert applied(duals.Dual.variables(law)).partials == 60
    assert duals.hessian(applied)(law).a.a == 60
    assert duals.grad(lambda v: duals.grad(applied)(unflatten(v)).a)(start) == 60
    assert duals.propagate(applied, law, std={"a": 0.5}).std == 30


@dataclass
class Filled:
    a: float
    function: object = None

    def __post_init__(self):
        self.function = self.function or functools.partial(np.multiply, self.a)


@pytest.mark.filterwarnings("ignore:duals.jit runs")
@each_gradient
def test_a_function_that_would_go_stale_is_refused(grad):
    changed, bound = Law(2.0, "partial"), Law(2.0, "partial")
    changed.a, bound.function = 3.0, bound.cubed
    for p in (changed, bound):
        with pytest.raises(duals.DualsError, match=r"\.function may depend"):
            grad(applied)(p)


@each_gradient
def test_a_function_that_fills_a_field_follows_and_one_that_is_passed_in_does_not(grad):
    assert grad(applied)(Filled(2.0)).a == 5
    assert grad(lambda p: p.a * applied(p))(Filled(2.0, Law(1.0, "method").cubed)).a == 5
    assert grad(lambda p: p.a * applied(p))(Filled(2.0, functools.partial(np.add, 1.0))).a == 6


@dataclass(frozen=True)
class Filter:
    poles: tuple[float, ...]
    zeros: list[float]
    gains: np.ndarray
    rows: list[list[float]] = field(default_factory=list)
    links: list[list[int]] = field(default_factory=list)


def response(p):
    total = np.polyval((1.0,) + p.poles, 2.0) + sum(1 / x for x in p.zeros + p.zeros)  # noqa: RUF005
    total += sum(p.rows[i][j] ** 2 for i, row in enumerate(p.links) for j in row)
    return total + np.sum(np.square(2 * p.gains)) if p.zeros and isinstance(p.zeros, list) else 0.0


@each_gradient
@pytest.mark.parametrize("poles", [(3.0, 4.0), (3, 4)])
def test_its_lists_stay_lists_unless_they_are_declared_as_arrays(grad, poles):
    g = grad(response)(Filter(poles, [1.0, 2.0], [1.0, 3.0], [[5.0], [6.0, 7.0]], [[0], [1, 1]]))
    assert_allclose([g.poles, g.zeros, g.gains], [[2, 1], [-2, -0.5], [8, 24]])
    assert_allclose(np.concatenate(g.rows), [10, 0, 28])
    assert g.links == [[0], [1, 1]]


def test_the_entries_of_its_lists_keep_their_arithmetic():
    with np.errstate(divide="ignore"):
        g = duals.grad(lambda p: np.exp(-1 / p.zeros[0]) + p.zeros[1])(Filter((), list(np.zeros(2)), ()))
    assert g.zeros[1] == 1


def test_its_lists_stay_lists_in_every_transform():
    p = Filter((3.0, 4.0), [1.0, 2.0], (), [[5.0, 6.0]], [[1]])
    start, unflatten = duals.flatten(p)
    assert unflatten(start) == p
    assert duals.value_and_grad(response)(p)[0] == response(p) == 53
    slopes = [2, 1, -2, -0.5, 0, 12]
    assert_allclose(duals.jit(duals.grad(lambda v: response(unflatten(v))))(start), slopes)
    assert_allclose(response(duals.Dual.variables(p)).partials, slopes)
    assert_allclose(duals.hessian(response)(p).zeros.zeros, np.diag([4, 0.5]))
    assert duals.jvp(response, p, p)[1] == pytest.approx(start @ slopes)
    assert duals.propagate(response, p, cov=np.eye(6)).std == pytest.approx(np.linalg.norm(slopes))
    assert duals.check(response, p)


@pytest.mark.parametrize("annotation", [Final[int], Annotated[int, "of steps"], Literal[1, 2]])
def test_a_qualified_int_stays_out_of_the_vector(annotation):
    kind = dataclasses.make_dataclass("Steps", [("x", float), ("n", annotation)])
    assert_array_equal(duals.flatten(kind(0.5, 2))[0], [0.5])


@pytest.mark.parametrize(("name", "init"), [("cache", False), ("_cache", False), ("_cache", True)])
@pytest.mark.parametrize("factory", [dict, attrs.Factory(dict)], ids=["dataclass", "attrs"])
def test_a_filled_cache_is_refused(name, init, factory):
    if factory is dict:
        kind = dataclasses.make_dataclass("Well", ["k", (name, dict, field(default_factory=dict, init=init))])
    else:
        kind = attrs.make_class("Well", {"k": attrs.field(), name: attrs.field(default=factory, init=init)})

    def square(p):
        return getattr(p, name).setdefault("square", p.k**2)

    p = kind(3.0)
    assert duals.grad(square)(p).k == 6
    assert square(p) == 9
    with pytest.raises(duals.DualsError, match=f"Well.{name} may depend"):
        duals.grad(square)(p)
