"""Whole programs beside their peers. Each entrant has a process of its own."""

import importlib
import math
import multiprocessing
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

import duals
from tests.benchmarks import gradbench, gradbench_arrays, products, programs, solvers
from tests.benchmarks.cases import jax_jit
from tests.benchmarks.timing import best_times, geometric_mean, row

EVERY = programs.LOOPS | gradbench.LOOPS | gradbench_arrays.ARRAYS | products.PRODUCTS | solvers.SOLVERS
PATIENCE = 120  # seconds for one entrant


class Result(NamedTuple):
    answer: np.ndarray
    time: float  # seconds for the best call
    first: float  # seconds for building and the first call
    memory: float  # megabytes by which that raised the peak resident size


def _flat(answer):
    if sparse.issparse(answer):
        return answer @ np.cos(np.arange(answer.shape[1]))
    if isinstance(answer, tuple | list):
        return np.concatenate([_flat(part) for part in answer])
    return np.ravel(answer)


def _megabytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def _load_compiler(entrant):
    if entrant == "duals":
        duals.jit(duals.grad(np.sin))(1.0)
    if entrant in ("jax", "diffrax"):
        jax_jit(lambda x: x + 1)(1.0)
    if entrant in ("casadi", "diffrax"):
        importlib.import_module(entrant)


def _measure(name, entrant):
    warnings.simplefilter("ignore")
    case = EVERY[name]()
    _load_compiler(entrant)
    before, start = _megabytes("VmRSS"), time.perf_counter()
    call = duals.jit(case.derive()) if entrant == "duals" else case.peers[entrant]()
    answer = call(*case.args)
    first, grown = time.perf_counter() - start, _megabytes("VmHWM") - before
    if entrant == "duals" and (fallbacks := duals.jit_report(call).fallbacks):
        raise RuntimeError(f"fell back: {fallbacks[0]}")
    return Result(_flat(answer), best_times({"": call}, *case.args, budget=0.2)[""], first, grown)


def _in_a_process(name, entrant):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_measure, (name, entrant)).get(PATIENCE)
        except multiprocessing.TimeoutError:
            raise TimeoutError(f"{entrant} gave no answer in {PATIENCE} s") from None


def _race(name, case):
    """Our result, and the name and the result of the fastest peer. Every peer must give our answer."""
    ours = _in_a_process(name, "duals")
    peers = {peer: _in_a_process(name, peer) for peer in case.peers}
    for answer, *_ in peers.values():
        np.testing.assert_allclose(ours.answer, answer, 0, case.rtol * abs(answer).max(), equal_nan=False)
    return ours, *min(peers.items(), key=lambda item: item[1].time)


def _table(names, only, mean_limit, memory_factor=1):
    heads = "duals, ms", "Peer, ms", "Ratio", "First call, s", "Peer's, s", "Memory, MB", "Peer's, MB"
    row("Program", "Peer", *heads, head=True)
    ratios, firsts, memories, failures, allowances = {}, {}, {}, {}, {}
    for name in (name for name in names if not only or name in only):
        try:
            case = EVERY[name]()
            ours, peer, theirs = _race(name, case)
        except Exception as error:  # the other rows are still worth having
            failures[name] = error
            row(name, "failed", *[math.nan] * len(heads))
            continue
        if case.allowance != 1:
            allowances[name] = case.allowance
        ratio = ours.time / theirs.time
        ratios[name] = ratio / case.allowance
        firsts[name] = ours.first / max(1, theirs.first)
        memories[name] = ours.memory / max(50, memory_factor * theirs.memory)
        times = ours.time * 1e3, theirs.time * 1e3
        row(name, peer, *times, ratio, ours.first, theirs.first, ours.memory, theirs.memory)
    for name, error in failures.items():
        print(f"\n{name} failed with {error!r}")
    if allowances:
        listed = ", ".join(f"{allowance} for {name}" for name, allowance in allowances.items())
        print(f"\nThe targets take each ratio over its allowance: {listed}.")
    multiple = "" if memory_factor == 1 else f"{memory_factor} times "
    targets = [("the number of failures", len(failures), 0)]
    for what, values in (
        ("time over the peer's", ratios),
        ("first call over the greater of 1 s and the peer's", firsts),
        (f"memory over the greater of 50 MB and {multiple}the peer's", memories),
    ):
        worst = max(values.values(), default=0)
        targets += [
            (f"{name}'s {what}", value, 1.0) for name, value in values.items() if value > 1 or value == worst
        ]
    if len(ratios) == len(names):
        targets.append(("the geometric mean of the ratios", geometric_mean(ratios.values()), mean_limit))
    return targets


def whole_programs(only=None):
    return _table(programs.LOOPS, only, 0.35)


def gradbench_problems(only=None):
    return _table(gradbench.LOOPS, only, 0.5)


def array_problems(only=None):
    return _table(gradbench_arrays.ARRAYS, only, 0.15, memory_factor=1.2)


def product_programs(only=None):
    return _table(products.PRODUCTS, only, 0.7, memory_factor=1.2)


def solver_programs(only=None):
    return _table(solvers.SOLVERS, only, 0.6, memory_factor=1.5)


def _euler(x, p, steps):
    """A step of x' = p₀ sin x + p₁. All the steps span one unit of time, so no derivative underflows."""
    return x + (p[0] * np.sin(x) + p[1]) / steps


def recurrence(steps):
    def f(p):
        x = 1.0
        for _ in range(steps):
            x = _euler(x, p, steps)
        return x

    return f


def append(steps):
    def f(p):
        x, path = 1.0, []
        for _ in range(steps):
            x = _euler(x, p, steps)
            path.append(x)
        return np.mean(np.array(path) ** 2)

    return f


def scan(steps):
    def f(p):
        path = duals.scan(lambda x, _: (_euler(x, p, steps),) * 2, 1.0, length=steps)[1]
        return np.mean(path**2)

    return f


def by_trips():
    p, targets = np.array([0.7, 0.3]), []
    row("Gradient of", "Trips", "Compiling, s", "Running, ms", "A trip, ns", head=True)
    for program in (recurrence, append, scan):
        duals.jit(duals.grad(program(1000)))(p)  # so that no row pays for loading the compiler
        compiling, running = [], []
        for steps in (10**4, 10**5, 10**6):
            gradient = duals.jit(duals.grad(program(steps)))
            gradient(p)
            if (report := duals.jit_report(gradient)).fallbacks or report.unrolled:
                raise RuntimeError(str(report))
            best = best_times({"": gradient}, p, rounds=3)[""]
            row(program.__name__, f"{steps:,}", report.compile_time, best * 1e3, best / steps * 1e9)
            compiling.append(report.compile_time)
            running.append(best)
        for what, times, limit in (("compile time", compiling, 1.5), ("run time", running, 15.0)):
            growth = max(np.divide(times[1:], times[:-1]))
            targets.append(
                (f"the growth of {program.__name__}'s {what} at ten times the trips", growth, limit)
            )
    return targets
