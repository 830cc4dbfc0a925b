import math
import time
import tracemalloc


def best_times(calls, *args, rounds=5, budget=0.06):
    """Seconds for the fastest of many runs of each call. They take turns, so drift touches all alike."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.01)  # the last one's worker threads may still be spinning
            loops, end = 1, time.perf_counter() + budget
            while time.perf_counter() < end:
                start = time.perf_counter()
                for _ in range(loops):
                    call(*args)
                best[name] = min(best[name], (time.perf_counter() - start) / loops)
                loops = max(1, int(0.005 / best[name]))
    return best


def once(call, *args):
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def peak_bytes(call, *args):
    tracemalloc.start()
    try:
        call(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def geometric_mean(values):
    return math.exp(sum(map(math.log, values)) / len(values))


def row(*cells, head=False):
    """Print one line of a Markdown table, with floats to about three digits."""

    def text(cell):
        if not isinstance(cell, float):
            return str(cell)
        if 0 < cell < 0.01:
            return f"{cell:.2g}"
        return "–" if math.isnan(cell) else f"{cell:,.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}"

    print("| " + " | ".join(map(text, cells)) + " |", flush=True)
    if head:
        print("|---" + "|--:" * (len(cells) - 1) + "|")
