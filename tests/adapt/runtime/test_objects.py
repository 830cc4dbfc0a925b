"""Code that Python runs with no call in sight. Each piece uses `math`, so it fails unless adapted."""

import collections.abc
import contextlib
import dataclasses
import functools
import itertools
import math
import operator
import typing
import warnings

import numpy as np
import pytest

import duals
from tests.adapt.derivatives import X, assert_followed

T = typing.TypeVar("T")


class Logarithm:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, instance, owner):
        return self if instance is None else math.exp(getattr(instance, self.name)) ** 2

    def __set__(self, instance, value):
        setattr(instance, self.name, math.log(value))


class Body:
    level = Logarithm()

    def __init__(self, k):
        self.k = k

    @property
    def sine(self):
        return math.sin(self.k)

    @sine.setter
    def sine(self, value):
        self.k = math.atan(value)

    @property
    def __hidden(self):
        return math.cos(self.k)

    def shown(self):
        return self.__hidden

    @functools.cached_property
    def root(self):
        return math.sqrt(self.k)

    @functools.singledispatchmethod
    def scaled(self, by):
        return math.exp(self.k * by)

    doubled = functools.partialmethod(lambda self, by: math.exp(self.k * by), 2)


class Heir(Body):
    @property
    def sine(self):
        return math.exp(super().sine + Body.sine.__get__(self))


class Lazy:
    def __setattr__(self, name, value):
        super().__setattr__(name, math.sin(value))

    def __getattr__(self, name):
        if name != "extra":
            raise AttributeError(name)
        return math.exp(self.k)


class Watched(Body):
    def __getattribute__(self, name):
        found = object.__getattribute__(self, name)
        return math.cos(found) if name == "sine" else found


def setters(x):
    body, lazy = Body(x[0]), Lazy()
    body.sine = x[1]
    body.sine += x[2]
    body.level, lazy.k = x[0], x[1]
    setattr(body, "sine", body.k * x[0])  # noqa: B010
    return [body.k, body.level, lazy.extra, getattr(lazy, "other", x[0]) * hasattr(lazy, "extra")]


@functools.total_ordering
class Angle:
    def __init__(self, t):
        self.t = t

    def __add__(self, other):
        return Angle(math.sin(self.t) + getattr(other, "t", other))

    __radd__ = __add__

    def __rmul__(self, other):
        return Angle(other * math.cos(self.t))

    def __isub__(self, other):
        self.t -= math.exp(other)
        return self

    def __neg__(self):
        return Angle(-math.tanh(self.t))

    def __abs__(self):
        return math.hypot(self.t, 1)

    def __eq__(self, other):
        return math.exp(self.t) == math.exp(other.t)

    def __lt__(self, other):
        return math.exp(self.t) < math.exp(other.t)

    def __bool__(self):
        return math.exp(self.t) > 2

    def __float__(self):
        return math.exp(self.t)

    def __repr__(self):
        return f"{math.degrees(self.t):.0f}"


def in_place(x):
    a, held, body = Angle(x[0]), [Angle(x[1])], Body(Angle(x[2]))
    a -= x[1]
    held[0] -= x[2]
    body.k -= x[0]
    a += body.k
    return [a.t, held[0].t]


def comparisons(x):
    a, b, c = map(Angle, x)
    assert a < b <= c != a
    assert f"{a} {b!r}" + str(c) == "{:.0f} {:.0f}{:.0f}".format(*np.degrees(x))
    return [max(a, c).t, min([b, a]).t, sorted([c, a, b])[1].t, b.t if c and not a else a.t]


class Row(collections.abc.Sequence):
    def __init__(self, x):
        self.x = list(x)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, at):
        return math.sin(self.x[at])

    def __setitem__(self, at, value):
        self.x[at] = math.exp(value)


class Countdown:
    def __init__(self, t):
        self.t, self.left = t, 2

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return math.exp(self.t * self.left)


def containers(x):
    row = Row(x)
    row[0] = x[1]
    row[1] += x[2]
    a, b = Countdown(x[0])
    pairs = [p * q for p, q in zip(row, Countdown(x[1]), strict=False)]
    return [a, b, *row, *pairs, *reversed(row), sum(row), math.fsum(row), next(Countdown(x[2])), max(row)]


class Scope:
    def __init__(self, t):
        self.t = t

    def __enter__(self):
        return math.sin(self.t)

    def __exit__(self, kind, error, traceback):
        self.t = math.exp(self.t)
        return kind is KeyError


@contextlib.contextmanager
def scaled(t):
    yield math.cos(t)


def contexts(x):
    scope = Scope(x[0])
    with scope as a, scaled(x[1]) as b, contextlib.ExitStack() as stack:
        c = stack.enter_context(Scope(x[2]))
        raise KeyError
    return [a * b * c, scope.t]


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    k: float
    shift: dataclasses.InitVar[float] = 0.0
    rate: float = dataclasses.field(init=False)

    def __post_init__(self, shift):
        object.__setattr__(self, "rate", math.exp(self.k + shift))


@dataclasses.dataclass
class Record(typing.Generic[T]):
    k: float
    table: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))

    def __post_init__(self):
        self.table[0] += math.exp(self.k)


class Made:
    def __new__(cls, t):
        made = super().__new__(cls)
        made.t = math.sin(t)
        return made


class Counting(type):
    def __call__(cls, t):
        return super().__call__(math.cos(t))


class Counted(Body, metaclass=Counting):
    pass


def waves(x):
    for t in x:
        yield math.sin(t)
    yield from Countdown(x[0])


@functools.lru_cache
def power(t, n):
    return 1.0 if n == 0 else (power(t, n - 1) + power(t, n - 1)) * math.cos(t) / 2


@functools.singledispatch
def size(t):
    return math.exp(t)


@size.register(list)
def _(ts):
    return math.hypot(*ts)


CASES = [
    lambda x: [Body(x[0]).sine, Body(x[1]).root, Body(x[2]).shown(), Heir(x[0]).sine, Watched(x[1]).sine],
    lambda x: [Body(x[2]).doubled(), operator.attrgetter("sine")(Body(x[1]))],
    setters,
    lambda x: [(Angle(x[0]) + x[1]).t, (x[1] * Angle(x[2])).t, (np.float64(2) * Angle(x[0])).t],
    lambda x: [abs(-Angle(x[0])), sum(map(Angle, x)).t, functools.reduce(operator.add, map(Angle, x)).t],
    lambda x: [float(Angle(x[0])), math.sin(Angle(x[1])), (np.ones(2) * Angle(x[2]))[0].t],
    in_place,
    comparisons,
    containers,
    contexts,
    lambda x: [Frozen(x[0], x[1]).rate, dataclasses.replace(Frozen(1.0), k=x[2], shift=0).rate],
    lambda x: dataclasses.replace(Record[float](x[0]), k=x[1]).table,
    lambda x: [Made(x[0]).t, Counted(x[1]).sine],
    lambda x: list(waves(x)),
    lambda x: [power(x[0], 40), size(x[1]), size([x[0], x[2]])],
]


@pytest.mark.parametrize("f", CASES)
def test_implicit_calls_are_followed(f):
    assert_followed(f)


# Early releases of Python 3.13 keep each such bound method in a cache, which to jit is changing state.
@pytest.mark.filterwarnings("ignore:duals.jit runs .* since it changes")
def test_a_method_that_dispatches_on_type_is_followed():
    assert_followed(lambda x: Body(x[0]).scaled(x[1]))


def test_attrs():
    attrs = pytest.importorskip("attrs")

    @attrs.define
    class Spring:
        k: float = attrs.field(converter=float, validator=attrs.validators.gt(0))
        rate: float = attrs.field(init=False)

        def __attrs_post_init__(self):
            self.rate = math.sqrt(self.k)

    assert_followed(lambda x: [Spring(x[0]).rate, attrs.evolve(Spring(1.0), k=x[1]).rate])


def test_a_cache_keeps_plain_results_and_none_of_our_numbers():
    power.cache_clear()
    duals.grad(duals.adapt(lambda t: power(t, 3) * power(0.5, 1)))(0.3)
    assert power.cache_info().currsize == 2


def logging_classes(log):
    """Operands whose methods accept, decline, are inherited, or are missing."""

    def methods(label, result):
        def make(name):
            return lambda self, other: log.append((label, name)) or result

        names = ("add", "radd", "iadd", "mul", "rmul", "imul", "lt", "gt", "eq", "pow", "rpow")
        return {f"__{name}__": make(name) for name in names}

    accepts, declines = type("A", (), methods("A", 1)), type("D", (), methods("D", NotImplemented))
    yield from (accepts, declines, type("Bare", (), {}), type("Heir", (declines,), {}))
    yield type("Child", (declines,), methods("Child", NotImplemented))
    yield type("Eager", (accepts,), methods("Eager", 2))
    yield type("Sub", (list,), {})
    yield type("List", (list,), {"__radd__": methods("List", NotImplemented)["__radd__"]})


def added_to(a, b):
    a += b
    return a


def multiplied_by(a, b):
    a *= b
    return a


@pytest.mark.parametrize(
    "f",
    [
        *(lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a**b, added_to, multiplied_by),
        *(lambda a, b: a < b, lambda a, b: a == b, lambda a, b: a != b, lambda a, b: a < b > a),
    ],
)
def test_operators_dispatch_as_in_python(f):
    log = []
    makers = [*logging_classes(log), lambda: 2, lambda: [1], lambda: "a", lambda: np.float64(2)]
    makers.append(lambda: np.ones(2))

    def outcome(g, a, b):
        log.clear()
        try:
            result = g(a(), b())
        except (TypeError, ValueError) as error:
            return isinstance(error, TypeError), list(log)
        return type(result), repr(result).partition(" at ")[0], list(log)

    for a, b in itertools.product(makers, repeat=2):
        assert outcome(duals.adapt(f), a, b) == outcome(f, a, b), (a(), b())


def test_the_frame_is_the_users():
    def f(x):
        y = x[0]
        y += 1
        warnings.warn("here", stacklevel=1)
        return sorted(locals())

    with pytest.warns(UserWarning, match="here") as caught:
        assert duals.adapt(f)(X) == ["x", "y"]
    assert caught[0].filename == __file__


class Indexed:
    """Has no `__iter__`, so Python counts up until an IndexError."""

    def __init__(self, x):
        self.x = list(x)

    def __getitem__(self, at):
        return math.sin(self.x[at])


def test_iteration_by_index():
    assert_followed(lambda x: [*Indexed(x), sum(Indexed(x)), next(iter(Indexed(x))), 2.0 in Indexed(x)])
