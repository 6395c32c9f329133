"""Timing and tables for the benchmarks."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence


def best_times(
    calls: Mapping[str, Callable[[], object]], *, repeats: int = 5, patience: float = 3.0
) -> dict[str, float]:
    """The least seconds of each call. Calls take turns, so all see the same machine.

    A call is not repeated once it has used ``patience`` seconds.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            if sum(times[name]) < patience:
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: min(seconds) for name, seconds in times.items()}


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


def print_row(*cells: object) -> None:
    """A row of a Markdown table, with floats to three digits."""
    texts = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(names: Sequence[str]) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
