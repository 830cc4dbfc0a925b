"""One call of a user's function, seen as a function from leaves to leaves."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._array.boundary import as_float_input, as_owned_result, own_copy
from duals._array.foreign.operands import LABELS, is_foreign
from duals._array.foreign.wrappers import arrays_in, is_labelled, map_inside
from duals._array.handle import NUMBERS, Handle, as_value, wrap
from duals._array.python_numbers import as_number
from duals._array.trees import Tree, find_handle, flatten, kinds_in, leaves_like, paths, unflatten
from duals._array.trees.containers import is_record
from duals._array.trees.derived import derive
from duals._array.trees.parameters import split, split_result, without
from duals._array.trees.settings import number_kinds
from duals._core.notes import Doubt, Notes, Setting, current, doubt, unwitnessed
from duals._core.tags import Tracer, is_active, is_recording, leaked, peek, running
from duals._core.types import Argnums, Value
from duals._rules.structure import converted, reshaped
from duals._transforms.running.lessons import adapted
from duals.errors import DualsIndexError, DualsTypeError, DualsValueError

Leaves = list[Value]
# From input leaves to output leaves, and to extra values that pass through undifferentiated.
Flat = Callable[[Leaves], tuple[Leaves, Leaves]]

derive_attributes = functools.partial(derive, adapted)

CONSTANT = Doubt(
    "convention",
    "the result does not depend on the input by any step that duals has seen",
    "If f has kept it from an earlier call, differentiate the function behind the cache. If it searches "
    "for the root of an equation, use duals.root.",
)
CAUGHT = Doubt("foreign", "f has caught an error", "Let it through, to see what it says.")
HANDLER = Doubt(
    "foreign",
    "f may have caught an error with which compiled code has refused one of our numbers",
    "Narrow the except clause, to see what it says.",
)
_RECORD = ("caught", "values", "_aux", "leaves", "on_result")
_COMMONEST = (np.ndarray, float, int)


class Begun(NamedTuple):
    """A first pass that `head_start.py` has made, as far as the end of `f`."""

    notes: Notes
    tag: Any  # which is still alive
    leaf: Any  # the input, if that is a tape
    result: Any
    raised: list[BaseException]  # which gives up its error, since that would make a cycle with its traceback


def has_iterator(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    others = (x for x in (*args, *kwargs.values()) if type(x) not in _COMMONEST)
    return any(hasattr(type(x), "__next__") and not hasattr(x, "write") for x in others)  # which a log has


class BoundCall:
    """`f` with every argument bound but those to differentiate, whose leaves are `inputs`.

    It is a `Flat`, whose extras are our numbers in `aux`. Calling it records the structure of the result.
    """

    setting = Setting()
    begun: Begun | None = None  # until its first run has taken that over
    has_iterator = False  # among the other arguments, so that `f` can run only once
    is_running = False  # whether the last run has not come back from `f`
    is_counted = False  # whether plain calls have shown which integers pass through
    fixes_ints = False  # whether fields that are annotated as ints pass through from the start
    caught: Exception | None = None  # an error of ours that the last run has survived
    values: Leaves  # of its result, plain
    on_result: Callable[[Leaves, Leaves], None] | None = None  # is shown the outputs and extras of each run

    def __init__(
        self,
        name: str,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Argnums = 0,
        has_aux: bool = False,
    ) -> None:
        if not callable(f):
            raise DualsTypeError(f"{name} takes a function, not {type(f).__name__}.")
        self.name, self.has_aux = name, has_aux
        self.f = self.original = f  # an attempt may adapt the first
        self.args, self.kwargs = args, kwargs
        self.scalar = False  # whether the result must be a real or complex scalar
        self._several = isinstance(argnums, (tuple, list))
        if isinstance(argnums, (tuple, list)):
            self.places = [self._place(int(at)) for at in argnums]
            if len(set(self.places)) < len(self.places):
                raise DualsValueError(f"argnums={argnums} names an argument twice.")
        else:
            self.places = [self._place(int(argnums))]
        self._take(*self._split())
        if kwargs or len(args) > 1:
            self.has_iterator = has_iterator(args, kwargs)
        self.output_tree: Tree | None = None

    def _split(self) -> tuple[list[Any], Tree | None]:
        if not self._several:
            return split(self._argument(self.places[0]), adapted, self.fixes_ints)
        parts = [split(self._argument(at), adapted, self.fixes_ints) for at in self.places]
        leaves = [leaf for found, _ in parts for leaf in found]
        return leaves, Tree(tuple, None, tuple(tree for _, tree in parts))

    def _take(self, leaves: list[Any], tree: Tree | None) -> None:
        self.leaves, self.input_tree = leaves, tree  # the first as the user gave them
        self.numbers: list[int] = []  # the places of Python's own
        self._foreign: dict[int, Any] = {}
        self.inputs: Leaves = []
        for at, leaf in enumerate(leaves):
            if type(leaf) in (float, int) or type(leaf) in NUMBERS:
                self.numbers.append(at)
            elif type(leaf) is not np.ndarray and is_foreign(leaf):
                self._foreign[at] = leaf
                with unwitnessed():  # each run of `f` leaves the doubt
                    leaf = as_float_input(leaf)
            # `f` may overwrite the caller's array under another name, and so may the caller after `vjp`.
            self.inputs.append(np.float64(leaf) if type(leaf) is float else own_copy(as_float_input(leaf)))

    def integers(self) -> dict[int, Any]:
        """Those leaves, as the user gave them, that may hold counts."""
        kinds = list(map(number_kinds, self.leaves))
        if self.is_counted or kinds == [{"int"}]:
            return {}
        return {at: leaf for at, leaf in enumerate(self.leaves) if "int" in kinds[at]}

    def path(self, at: int) -> str:
        return list(paths(self.input_tree, "x"))[at]

    def pass_through(self, places: set[int]) -> bool:
        """These leaves are inputs no longer. If none would be left, the user has meant them to be."""
        leaves, tree = without(self.leaves, self.input_tree, places)
        if leaves:
            self.is_counted = len(leaves) == len(self.leaves) - len(places)  # or a list has been opened
            self._take(leaves, tree)
        return bool(leaves)

    def pass_declared_ints(self) -> bool:
        """From now on the fields that are annotated as ints pass through. True if any did not."""
        if self.fixes_ints or self.has_iterator or not any(map(is_record, kinds_in(self.input_tree))):
            return False
        before, self.fixes_ints = set(paths(self.input_tree, "")), True
        leaves, tree = self._split()
        if not leaves or before <= set(paths(tree, "")):
            return False
        self.is_counted = False
        self._take(leaves, tree)
        return True

    def _argument(self, place: int | str) -> Any:
        return self.args[place] if isinstance(place, int) else self.kwargs[place]

    def _place(self, at: int) -> int | str:
        """Where argument number `at` is: a position, or a name if it came by keyword or default."""
        if -len(self.args) <= at < len(self.args):
            return at % len(self.args)
        try:
            parameter = list(inspect.signature(self.f).parameters.values())[at]
        except (ValueError, IndexError):
            pass
        else:
            if parameter.name in self.kwargs:
                return parameter.name
            if parameter.default is not parameter.empty and parameter.kind is not parameter.POSITIONAL_ONLY:
                self.kwargs = {**self.kwargs, parameter.name: parameter.default}
                return parameter.name
        raise DualsIndexError(
            f"{self.name} is to differentiate argument {at} (argnums), "
            f"but the call has {len(self.args)} positional arguments."
        )

    def __call__(self, inputs: Leaves) -> tuple[Leaves, Leaves]:
        notes = current.notes
        if notes is None or notes.setting is not self.setting:  # in a worker
            with Notes(self.setting, is_unread=True):
                return BoundCall.__call__(self, inputs)
        self.caught, self.is_running = None, True
        if self.begun is None:
            notes.error, notes.checks, notes.split_sign = None, [], 0
            result = self.result_for(self.as_given(inputs))
        else:
            (*_, result, raised), self.begun = self.begun, None
            if raised:
                raise raised.pop()
        if notes.split_sign:  # the error of a wide split is odd in its direction
            notes.split_sign = -1
            result = _mean(result, self.result_for(self.as_given(inputs)))
        for check in notes.checks:
            check()
        self.is_running = False
        if notes.error is not None:
            self.caught = notes.error
            doubt(CAUGHT)
        outputs, extras = self._taken_apart(result)
        self.values = list(map(peek, outputs))
        if self.on_result is not None:
            self.on_result(outputs, extras)
        # The body of a loop has no cache, and each of its searches leaves a doubt of its own.
        if not any(map(is_active, outputs)) and not is_recording():
            doubt(CONSTANT)
        return outputs, extras

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no record of an earlier run, which may hold numbers that do not pickle."""
        return {name: x for name, x in vars(self).items() if name not in _RECORD}

    def as_given(self, inputs: Leaves) -> Leaves:
        """What `f` gets for each leaf. Python's numbers keep their meaning."""
        given = list(map(wrap, inputs))
        for at in () if self.setting.numpy_scalars else self.numbers:
            given[at] = as_number(given[at])
        for at, model in self._foreign.items():
            if is_labelled(type(model)):
                given[at] = map_inside(lambda _, x=given[at]: x, model)  # type: ignore[misc]
            elif isinstance(given[at], Handle):
                doubt(LABELS)
            else:  # a plain call, which gets what the user has passed
                given[at] = model + (given[at] - peek(self.inputs[at]))
        return given

    def result_for(self, leaves: Iterable[Any]) -> Any:
        given = unflatten(self.input_tree, leaves, derive_attributes)
        if self.places == [0] and not self._several:
            return self.f(given, *self.args[1:], **self.kwargs)
        args, kwargs = list(self.args), dict(self.kwargs)
        for at, argument in zip(self.places, given if self._several else (given,), strict=True):
            (args if isinstance(at, int) else kwargs)[at] = argument  # type: ignore[index]
        return self.f(*args, **kwargs)

    def _taken_apart(self, result: Any) -> tuple[Leaves, Leaves]:
        extras = []
        if self.has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise DualsTypeError("With has_aux=True, f must return a pair (result, aux).")
            result, aux = result
            self._aux, self._aux_tree = flatten(aux, None)
            extras = [
                self._checked(as_value(x)) for leaf in self._aux for x in arrays_in(leaf) if _is_extra(x)
            ]
        leaves, self.output_tree = split_result(result)
        outputs = []
        for leaf in leaves:
            if leaf is None:
                raise DualsTypeError(f"{self.name} needs a result to differentiate, but f returned None.")
            outputs.append(self._checked(as_float_input(leaf)))
        return [self._as_scalar(outputs, result)] if self.scalar else outputs, extras

    def _checked(self, value: Value) -> Value:
        if isinstance(value, Tracer):
            if not value.tag.alive:
                raise leaked()
            if value.tag.order > running.tag.order:
                raise DualsTypeError(
                    "f returned a number that it built by hand, whose perturbation ends with this call. "
                    "Return one of its parts, such as .value or .tangent."
                )
        return value

    def _as_scalar(self, outputs: Leaves, result: Any) -> Value:
        if self.output_tree is not None or outputs[0].size != 1:
            got = f"a {self.output_tree.kind.__name__}" if self.output_tree else f"shape {outputs[0].shape}"
            is_pair = isinstance(result, tuple) and len(result) == 2 and not self.has_aux
            aux = ", or has_aux=True for (result, aux)" if is_pair else ""
            raise DualsValueError(
                f"{self.name} needs a function that returns a scalar, but it returned {got}. "
                f"Use duals.jacobian{aux}."
            )
        return reshaped(outputs[0], ()) if outputs[0].shape else outputs[0]

    def require_real(self) -> None:
        for x in self.inputs:
            if x.dtype.kind == "c":
                raise DualsTypeError(
                    f"{self.name} needs real inputs. "
                    "Pass the real and imaginary parts, and join them inside f."
                )

    def like_inputs(self, leaves: Sequence[Value], is_fresh: bool = False) -> Any:
        if self.input_tree is not None:
            return unflatten(self.input_tree, map(as_owned_result, leaves))
        (x,) = leaves
        return (
            x
            if is_fresh and type(x) is np.ndarray and x.ndim and x.flags.c_contiguous
            else as_owned_result(x)
        )

    def like_outputs(self, leaves: Sequence[Value]) -> Any:
        return unflatten(self.output_tree, map(as_owned_result, leaves))

    def with_aux(self, result: Any, extras: Leaves) -> Any:
        """`result`, paired with the plain `aux` if `f` has one."""
        if not self.has_aux:
            return result
        released = map(as_owned_result, extras)
        restored = functools.partial(map_inside, lambda x: next(released) if _is_extra(x) else x)
        return result, unflatten(self._aux_tree, map(restored, self._aux))


def _mean(first: Any, second: Any) -> Any:
    (leaves, tree), (others, _) = flatten(first, None), flatten(second, None)
    pairs = zip(leaves, others, strict=True)
    return unflatten(tree, ((a + b) / 2 if find_handle(a) is not None else a for a, b in pairs))


def _is_extra(leaf: object) -> bool:
    return isinstance(leaf, Handle | np.ndarray) and find_handle(leaf) is not None


def matching(tree: Tree | None, models: Leaves, given: Any, what: str) -> Leaves:
    """The leaves of `given`, a tangent or cotangent, in the shapes and dtypes of `models`."""
    leaves = [as_float_input(leaf) for leaf in leaves_like(tree, given, what)]
    for leaf, model in zip(leaves, models, strict=True):
        if leaf.shape != model.shape:
            raise DualsValueError(f"{what} has the shape {leaf.shape}, where {model.shape} is needed.")
        if leaf.dtype.kind == "c" != model.dtype.kind:
            raise DualsTypeError(f"{what} is complex, but it belongs to a real value.")
    return [converted(leaf, model.dtype) for leaf, model in zip(leaves, models, strict=True)]
