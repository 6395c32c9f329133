"""Time, extra memory and the wait for Ctrl-C as the rows grow tenfold. Linux only."""

import ctypes
import re
import signal
import time
from pathlib import Path

import numpy as np

import corpora
from linear_cells import Cell
from timing import best_times, print_header, print_row


def resident(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def measure(cell: Cell, method: str) -> None:
    ctypes.CDLL(None).malloc_trim(0)  # Or freed memory would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, moments = resident("VmRSS"), [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    result = cell.solve(method=method)
    signal.setitimer(signal.ITIMER_REAL, 0)
    extra = (resident("VmHWM") - before) / (cell.X.data.nbytes + cell.X.indices.nbytes)
    seconds = best_times({"": lambda: cell.solve(method=method)}, repeats=3)[""]
    assert result.success
    print_row(
        f"{len(cell.y):,}", method, seconds, result.passes, extra, 1e3 * np.diff(moments).max()
    )


if __name__ == "__main__":
    print_header(
        ["rows", "method", "seconds", "passes", "extra memory / data", "longest ms deaf to signals"]
    )
    for rows in (200_000, 2_000_000):
        cell = Cell("", "", *corpora.rcv1_shaped(rows), "logistic", intercept=True, l2=1 / rows)
        for method in ("auto", "saga", "svrg"):
            measure(cell, method)
