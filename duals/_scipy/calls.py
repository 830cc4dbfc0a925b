"""A call of one of SciPy's solvers from adapted code, and the parts of its result with no derivative."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from duals._adapt.arrays.promotable import PromotableArray, find_model
from duals._adapt.runtime.calls import itself
from duals._array.handle import NUMBERS, Handle, as_value, unwrap, wrap
from duals._array.trees import map_leaves
from duals._core.notes import Notes
from duals._core.tags import Tracer, pin, tags_of
from duals._core.types import Value
from duals._loops.schedule import Unforeseen
from duals._rules.constant import detach
from duals._scipy.on_values import OnValues
from duals._scipy.sparse.matrix import entries_of, holds_ours
from duals._solvers.callbacks import Callback, Values, as_a_guess, aside, compiling
from duals._solvers.reach import Baseline, baseline, doubt_stored
from duals._solvers.sensitivities import without_a_slope
from duals._solvers.sources import Source
from duals.errors import ConvergenceError, DerivativeLostError

Error = Callable[[], Exception]

_signature = functools.cache(inspect.signature)
_PASSED_ON = ("args", "kwargs")
_GUESSES = {"x0", "p0", "xin", "v0", "y", "p"}
_USES = """array array_ufunc array_function call bool float int index len iter getitem contains neg abs
    eq ne lt le gt ge add radd sub rsub mul rmul truediv rtruediv pow matmul rmatmul"""


class Call:
    """Raises TypeError if the arguments do not fit. All are then `given` by name, with their defaults."""

    has_met_ours = False  # whether anything that SciPy was given has depended on a number with a derivative
    before: Baseline | None = None  # the state before SciPy's run, if that has changed it
    integrates = False  # whether every point on the solver's way bears on the result
    met: Values = ()  # one such number for each set of transforms
    operands: list[Value]  # of a `frozen` call

    def __init__(self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.original, self.name, signature = original, original.__name__, _signature(original)
        bound = signature.bind(*args, **kwargs)
        rest = (name for name, x in signature.parameters.items() if x.kind is x.VAR_KEYWORD)
        others = bound.arguments.pop(next(rest, ""), {})
        self.given: dict[str, Any] = {name: itself(x) for name, x in (bound.arguments | others).items()}
        for name in _GUESSES & self.given.keys():
            self.given[name] = map_leaves(as_a_guess, self.given[name])
        self._defaults = {name: x.default for name, x in signature.parameters.items()}
        self.first = next(iter(signature.parameters))
        self.sources: list[Source] = []  # of the user's functions

    def __getitem__(self, name: str) -> Any:
        return self.given[name] if name in self.given else self._defaults[name]

    def get(self, name: str, default: Any = None) -> Any:
        return default if (x := self.given.get(name, self._defaults.get(name))) is None else x

    def number(self, name: str, default: Any = None) -> float:
        """A setting. Of several, the least."""
        return float(np.min(pin(detach(as_value(self.get(name, default))))))

    @property
    def args(self) -> tuple[Any, ...]:
        """Those for the user's function, of which SciPy mostly takes a single one bare."""
        args = self.get("args", ())
        return args if isinstance(args, tuple) else (args,)

    def require_none(self, *names: str) -> None:
        """Under `jit`, for arguments that only a plain call can honour."""
        for name in names:
            if (x := self.get(name)) is not None and not (isinstance(x, list | tuple) and not x):
                compiling().give_up(f"{self.name} has the argument {name}")  # type: ignore[union-attr]

    def stripped(self, x: Any) -> Any:
        """`x` as the plain call would have it."""
        return self._plain(x) if sparse.issparse(x) else map_leaves(self._plain, x)

    def _plain(self, x: Any) -> Any:
        kind = type(x)
        if kind is PromotableArray:
            return x._array
        if issubclass(kind, Handle):
            if tags_of([value := unwrap(x)]) - tags_of(self.met):
                self.has_met_ours, self.met = True, [*self.met, value]
            value = pin(detach(value))
            return value.item() if kind in NUMBERS else value
        if holds_ours(x):
            a = entries_of(x)
            return a.kind(a.filled(self._plain(wrap(a.data))))
        if kind is np.ndarray and x.dtype == object:
            return x if (plain := self.stripped(items := x.tolist())) is items else np.array(plain)
        if hasattr(kind, "rmatvec"):
            from duals._scipy.sparse.operators import product

            def side(adjoint: bool) -> Any:
                return lambda v: self._plain(product(x, v, adjoint))

            return sparse.linalg.LinearOperator(x.shape, side(False), side(True), dtype=x.dtype)
        return x

    def plainly(self, **changes: Any) -> Any:
        """SciPy's own result, on the plain values. The `changes` are passed as they are."""
        functions, runs = list[Any](), list[OnValues]()

        def for_scipy(x: Any) -> Any:
            if not callable(x) or isinstance(x, type) or hasattr(x, "get_matrix"):
                return self._plain(x)
            functions.append(itself(x))
            if hasattr(x, "rmatvec"):
                return self._plain(x)
            runs.append(OnValues(functions[-1], self.stripped))
            return runs[-1]

        arguments = {
            name: self.stripped(x) if name in _PASSED_ON else _in_settings(for_scipy, x)
            for name, x in self.given.items()
            if name not in changes
        }
        before = baseline((*functions, *map(arguments.get, _PASSED_ON))) if functions else None
        with aside() as outer, Notes(outer.setting) as notes:  # points on the solver's way need no witness
            notes.is_unread = False
            result = self.original(**arguments, **changes)
        self.has_met_ours |= any(reason.kind in ("decision", "tolerance") for reason in notes.doubts)
        if before and (self.has_met_ours or changes) and before.has_changed():
            self._require_no_memory(arguments.get(self.first), before)
            if doubt_stored(before):
                before.restore(tallies=False)
                with aside():
                    for f in runs:
                        f.jolt()
            for source in self.sources:
                source.note_state(before)
            self.before = before
        return result

    def _require_no_memory(self, f: Any, before: Baseline) -> None:
        with aside():
            after = self.integrates and type(f) is OnValues and baseline(before.things)
            if not after or not f.has_a_memory(before, after):
                return
        raise DerivativeLostError(
            f"The function of {self.name} depends on its earlier calls, and so on the solver's steps. End "
            "the integration at each switch or delay, by its span or by a terminal event, and change the "
            "state there."
        )

    def as_a_constant(self, refusal: Error | None = None) -> Any:
        """For a call that is not to meet any number with a derivative."""
        result = self.plainly()
        if self.has_met_ours:
            raise refusal() if refusal else self._has_no_rule()
        return result

    def _has_no_rule(self) -> DerivativeLostError:
        return DerivativeLostError(
            f"SciPy's {self.name} would drop the derivative, since duals has no rule for it. The manual's "
            "pages on SciPy and on differentiating solvers list the functions that keep it. If its answer is "
            "the root of some equations, such as a gradient or the active constraints, duals.root can run "
            "it. For a constant answer, pass its inputs through duals.stop_gradient."
        )

    def frozen(self, *dropped: str) -> Call:
        """For compiled code to make again, without these arguments. Its `operands` have left gaps."""
        kept, new = {name: x for name, x in self.given.items() if name not in dropped}, copy.copy(self)
        new.operands = operands = []

        def leaf(x: Any) -> Any:
            if isinstance(x, Handle) and isinstance(value := unwrap(x), Tracer):
                operands.append(detach(value))
                return _Gap(len(operands) - 1)
            if isinstance(x, Handle | np.ndarray):
                return unwrap(x).copy()
            if holds_ours(x) or (callable(x) and not isinstance(x, type)):
                compiling().give_up(f"{self.name} has a {x.__class__.__name__} among its settings")  # type: ignore[union-attr]
            return x

        new.given = _in_settings(leaf, kept)
        return new

    def filled(self, values: Values) -> Call:
        """A `frozen` call with these values in its gaps."""
        new, given = copy.copy(self), [wrap(x) if isinstance(x, Tracer) else np.array(x)[()] for x in values]
        new.given = _in_settings(lambda x: given[x.at] if type(x) is _Gap else x, self.given)
        return new

    def unknown(self, x: Any, causes: Values, error: Error) -> Any:
        """A part of SciPy's result that depends on the `causes`, and whose derivative is not known."""
        if isinstance(x, dict):
            x.update({key: self.unknown(item, causes, error) for key, item in x.items()})
        elif isinstance(x, tuple | list):
            items = [self.unknown(item, causes, error) for item in x]
            return items if isinstance(x, list) else tuple.__new__(type(x), items)
        elif isinstance(x, float | complex) or (type(x) is np.ndarray and x.dtype.kind in "fc"):
            return wrap(without_a_slope(as_value(x), causes, error))
        return Withheld(x, error) if callable(x) or sparse.issparse(x) else x

    def has_no_slope(self) -> Error:
        return lambda: DerivativeLostError(
            f"The derivative is not known. It may depend on a field in the result of {self.name} that tells "
            "how the solver went, as hess_inv does, and is no function of the problem. Compute that from "
            "the solution, or pass it through duals.stop_gradient."
        )


def _in_settings(function: Callable[[Any], Any], settings: Any) -> Any:
    """`map_leaves`, which here opens SciPy's bounds and constraints too."""

    def leaf(x: Any) -> Any:
        if type(x).__module__ != "scipy.optimize._constraints":
            return function(x)
        vars(new := copy.copy(x)).update(_in_settings(function, vars(x)))
        return new

    return map_leaves(leaf, settings, opens=())


class _Gap:
    def __init__(self, at: int) -> None:
        self.at = at


def with_a_callback(
    call: Call,
    source: Source,
    models: Values,
    differentiate: Callable[[Callback, Values, Any], Any],
    *others: Source,
) -> Any:
    """``differentiate(callback, parameters, plain)``, if there is anything to follow.

    `plain` is the callback on the inputs alone, for SciPy to call; or None if that needs the user's own.
    """
    is_ours = any(x.has_our_numbers for x in (source, *others)) or find_model(call.given) is not None
    if not is_ours and not Source(call.name, source.apply, (call.get("events"),)).has_our_numbers:
        return call.as_a_constant(source.out_of_reach)
    call.sources, call.integrates = [source, *others], True

    def run(may_record: bool) -> Any:
        callback, parameters = source.lifted(models, may_record=may_record)
        if callback.routine is None or source.has_effects or compiling():
            return differentiate(callback, parameters, None)
        values = [pin(detach(x)) for x in parameters]
        return differentiate(callback, parameters, lambda *inputs: callback.plain(*inputs, *values))

    try:
        return run(may_record=True)
    except Unforeseen as error:  # the user's function then raises, if it should
        source.reason = str(error)
    return run(may_record=False)


def failure(name: str, message: Any) -> Error:
    return lambda: ConvergenceError(f"{name} has failed, so its result has no derivative: {message}")


class Withheld:
    """A part of a result that raises when it is used, but for printing what is `shown`."""

    _is_sealed = True

    def __init__(self, shown: Any, error: Error) -> None:
        self._shown, self._error = shown, error

    def __repr__(self) -> str:
        return repr(self._shown)

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise self._error()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self.refuse()

    vars().update(dict.fromkeys((f"__{name}__" for name in _USES.split()), refuse))


class NotCompiled(Withheld):
    """Under `jit`, one that only SciPy's own run has. Any use of it leaves the call to Python."""

    def __init__(self, name: str, field: str, advice: str = "") -> None:
        self._reason = f"it uses {field} from {name}, which only SciPy's own run has{advice}"
        self._trace = compiling()

    def _error(self) -> Exception:
        (compiling() or self._trace).give_up(self._reason)  # type: ignore[union-attr]
        return DerivativeLostError(self._reason)

    def __repr__(self) -> str:
        self.refuse()
