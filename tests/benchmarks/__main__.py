"""Times duals beside its peers.

usage: python -m tests.benchmarks [SECTION ...] [--chart FILE] [--only PROGRAM ...]

Each section prints a Markdown table and its targets. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import warnings

from tests.benchmarks import costs, implicit, libraries, loops, models, races, sparse

SECTIONS = {
    "compiled": races.compiled,
    "plain": races.plain,
    "loops": loops.whole_programs,
    "gradbench": loops.gradbench_problems,
    "arrays": loops.array_problems,
    "products": loops.product_programs,
    "solvers": loops.solver_programs,
    "implicit": implicit.ratios,
    "libraries": libraries.likelihoods_and_fits,
    "trips": loops.by_trips,
    "scalars": costs.scalars,
    "memory": costs.memory,
    "scaling": costs.scaling,
    "import": costs.import_time,
    "modes": costs.modes,
    "sparse": sparse.bratu,
    "batched": models.batched,
    "workers": models.workers,
}
BY_PROGRAMS = "loops", "gradbench", "arrays", "products", "solvers"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default, all")
    parser.add_argument("--chart", help="where to save the chart of the compiled section")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=loops.EVERY,
        metavar="PROGRAM",
        help=f"the rows of {', '.join(BY_PROGRAMS)}",
    )
    options = parser.parse_args()
    arguments = {"compiled": [options.chart]} | dict.fromkeys(BY_PROGRAMS, (options.only,))
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "duals.jit runs")
    missed = False
    for name in options.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        targets = SECTIONS[name](*arguments.get(name, ()))
        for what, value, limit in targets or ():
            missed |= value > limit
            print(
                f"{'MISSED' if value > limit else 'met'}: {what} is {value:.2f}, at most {limit}", flush=True
            )
    return int(missed)


if __name__ == "__main__":  # worker processes import this module too
    sys.exit(main())
