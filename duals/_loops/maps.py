"""Loops whose trips do not depend on each other, which become operations on whole arrays.

No mode needs a rule for them, so they get vectors and threads, and patterns of sparsity see through them.
"""

from duals._core.types import Value
from duals._loops.lanes import Batch, Lanes, bare, is_lanes, marked, one_by_one
from duals._loops.loop import Values
from duals._loops.routine import Routine, Variable, is_uneven
from duals._loops.schedule import call, tables
from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, reshaped
from duals._tricks.callers import unwatched

MOST_ENTRIES = 1 << 24  # in one array of a block of lanes, unless the inputs and outputs have more
_FEW_LANES = 8
_SMALL_STATE = 1024  # entries in a lane's carries, beyond which choosing them on each trip costs too much


def _has_large_uneven_loop(routine: Routine, marks: list[bool], is_inner: bool = False) -> bool:
    """One that would choose between the old and the new of a large carry, again and again."""
    found = routine.reached(marks, slopes=False)
    for step in (x for x in routine.steps if x.body):
        body, given = step.params["body"], [type(x) is Variable and x in found for x in step.operands]
        inner = body.settled([False, *given[2:]], slopes=False)
        if is_uneven(step, given):
            inner = [True] * len(step.results) + inner[len(step.results) :]
            chosen = body.carries if step.params["most"] != 1 else [body.carries[at] for at in tables(body)]
            if (is_inner or step.params["most"] != 1) and sum(x.size for x in chosen) > _SMALL_STATE:
                return True
        if _has_large_uneven_loop(body, inner, is_inner or step.params["most"] != 1):
            return True
    return False


def mapped(routine: Routine, values: Values, count: int) -> Values:
    """The outputs of `routine` for each of `count` lanes, stacked."""
    marks = list(map(is_lanes, values))
    own = routine.reached(marks, slopes=False)
    inner = (x.body.largest for x in routine.steps if x.body)
    largest = max([1, *(x.size for x in own), *inner])
    given = sum(x.size for x in (*routine.inputs, *routine.outputs) if type(x) is Variable and x in own)
    size = max(MOST_ENTRIES, given * count) // largest
    if size < min(count, _FEW_LANES) or _has_large_uneven_loop(routine, marks):
        return one_by_one(lambda *inputs: call(routine, inputs), count, values, routine.outputs)

    def block(size: int, *inputs: Value) -> Values:
        batch = Batch(size)
        with unwatched(routine.is_ours):
            return list(map(batch.spread, batch.run(routine, marked(inputs, marks))))

    def part(span: slice) -> list[Value]:
        return [index(x.value, key=along(-x.value.ndim, span)) if is_lanes(x) else x for x in values]

    if count <= size:
        return block(count, *map(bare, values))
    blocks, whole = count // size, count - count % size
    pairs = zip(part(slice(whole)), marks, strict=True)
    split = [Lanes(reshaped(x, (blocks, size, *x.shape[1:]))) if has else x for x, has in pairs]
    forms = [Variable((size, *y.shape), y.dtype) for y in routine.outputs]
    results = one_by_one(lambda *inputs: block(size, *inputs), blocks, split, forms)
    results = [reshaped(y, (whole, *y.shape[2:])) for y in results]
    if whole == count:
        return results
    rest = block(count - whole, *part(slice(whole, None)))
    return [concatenate(y, more, axis=-y.ndim) for y, more in zip(results, rest, strict=True)]
