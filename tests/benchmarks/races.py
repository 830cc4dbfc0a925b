"""Each workload, against the peers. A section returns its targets as (what, value, limit)."""

import numpy as np

from tests.benchmarks import peers
from tests.benchmarks.more_workloads import MORE_WORKLOADS
from tests.benchmarks.timing import best_times, geometric_mean, once, row
from tests.benchmarks.workloads import WORKLOADS

EVERY = sorted(WORKLOADS + MORE_WORKLOADS, key=lambda workload: workload.size, reverse=True)


def race(workload, entrants):
    """Seconds for a call and for the first call, of each entrant that gets the answer that autograd gets."""
    x = workload.build(np)[1]
    right, calls, firsts = np.ravel(peers.autograd_(workload)(x)), {}, {}
    for name, make in entrants.items():
        try:
            call = make(workload)
            first = once(call, x)
            np.testing.assert_allclose(np.ravel(call(x)), right, rtol=1e-8, atol=1e-11 * abs(right).max())
        except Exception:
            if name == "duals":
                raise
            continue
        calls[name], firsts[name] = call, first
    return best_times(calls, x), firsts


def compiled(chart=None):
    entrants = {"duals": peers.duals_compiled, "jax.jit": peers.jax_jit, "CasADi": peers.casadi_}
    race(EVERY[0], entrants)  # so that loading the compilers is charged to no workload
    row(
        "Workload",
        *(f"{name}, µs" for name in entrants),
        "Ratio",
        "First call, ms",
        "jax.jit's, ms",
        head=True,
    )
    ratios, first_ratios = {}, []
    for workload in EVERY:
        times, firsts = race(workload, entrants)
        ratios[workload] = times["duals"] / min(time for name, time in times.items() if name != "duals")
        cells = [times.get(name, np.nan) * 1e6 for name in entrants]
        row(
            workload.name,
            *cells,
            ratios[workload],
            firsts["duals"] * 1e3,
            firsts.get("jax.jit", np.nan) * 1e3,
        )
        if "jax.jit" in firsts:
            first_ratios.append(firsts["duals"] / firsts["jax.jit"])
    if chart:
        draw(ratios, chart)
    targets = [("the worst ratio", max(ratios.values()), 1.0)]
    for size, limit in (("small", 0.5), ("large", 0.6)):
        mean = geometric_mean([ratio for workload, ratio in ratios.items() if workload.size == size])
        targets.append((f"the geometric mean of the {size} workloads", mean, limit))
    return [*targets, ("the geometric mean of first calls over jax.jit's", geometric_mean(first_ratios), 1.0)]


def plain():
    entrants = {"duals": peers.duals_plain, "autograd": peers.autograd_}
    entrants |= {"num-dual": peers.num_dual_, "fastdual": peers.fastdual_}
    row("Workload", *(f"{name}, µs" for name in entrants), "Ratio to autograd", head=True)
    ratios, to_num_dual = {}, []
    for workload in EVERY:
        times, _ = race(workload, entrants)
        if "num-dual" in times:
            to_num_dual.append(times["duals"] / times["num-dual"])
        ratios[workload.name] = times["duals"] / times["autograd"]
        row(workload.name, *(times.get(name, np.nan) * 1e6 for name in entrants), ratios[workload.name])
    for size in ("small", "large"):
        mean = geometric_mean([ratios[workload.name] for workload in EVERY if workload.size == size])
        print(f"\nThe geometric mean of the {size} workloads is {mean:.2f}.")
    print(f"\nThat of our times over num-dual's is {geometric_mean(to_num_dual):.2f}.")
    # The tape's copy of logistic's matrix is the price of a right answer, so its row has no target.
    worst = max(ratio for name, ratio in ratios.items() if name != "logistic")
    return [
        *((name, ratios[name], 0.15) for name in ("robertson", "thurber", "gauss1")),
        ("the worst ratio but logistic's", worst, 1.0),
        ("the geometric mean", geometric_mean(list(ratios.values())), 0.35),
    ]


def draw(ratios, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 6), layout="constrained")
    for size, colour, label in (
        ("small", "#1f77b4", "small problems"),
        ("large", "#ff7f0e", "large problems"),
    ):
        own = {workload.name: 1 / ratio for workload, ratio in ratios.items() if workload.size == size}
        bars = axes.barh(list(own), np.array(list(own.values())) - 1, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{gain:.1f}×" for gain in own.values()], padding=3)
    axes.invert_yaxis()
    axes.set(xscale="log", xlabel="Speed of duals.jit over the faster of jax.jit and CasADi")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1×", "2×", "5×", "10×", "20×", "50×"])
    axes.legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None})
