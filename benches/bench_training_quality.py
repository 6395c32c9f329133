"""One untuned run against the best of a sweep, Prodigy and Schedule-Free: validation loss.

About an hour of one core. Results are cached, so it can be stopped and started. Name tasks to run
only those; ``--fresh`` forgets statopt's own results first.
"""

import argparse
import shutil
from statistics import mean

import torch

import training_runs as runs
from timing import geometric_mean, print_header, print_row
from training_tasks import HARD, MAIN, TASKS, UNSEEN

OURS = runs.autolr, runs.autolr_no_budget, runs.salsa
STARTS = 1e-6, 1e-3, 1.0  # a starting rate for each seed


def ratios(name, best, everything):
    """Each method's mean loss over the sweep's best."""

    def ours(method):
        pairs = zip(STARTS, runs.SEEDS, strict=True)
        return mean(runs.cached(name, method, rate, seed) for rate, seed in pairs) / best

    found = {"AutoLR": ours(runs.autolr)}
    if TASKS[name].optimizer in ("sgd", "momentum"):
        found["SALSA"] = ours(runs.salsa)
    if everything:
        found["Prodigy"] = runs.mean_loss(name, runs.prodigy) / best
        found["Schedule-Free"] = runs.mean_loss(name, runs.schedule_free) / best
        found["AutoLR, no budget"] = ours(runs.autolr_no_budget)
    return found


def table(names, everything):
    columns = ["AutoLR", "SALSA"] + ["Prodigy", "Schedule-Free", "AutoLR, no budget"] * everything
    print_header(["Task", "Best rate", "Its loss", *columns])
    rows = []
    for name in names:
        best, rate = runs.tuned(name)
        rows.append(ratios(name, best, everything))
        print_row(name, rate, f"{best:.4g}", *(cell(rows[-1].get(c)) for c in columns))
    means = (
        geometric_mean([row[c] for row in rows if c in row] or [float("nan")]) for c in columns
    )
    print_row("geometric mean", "", "", *map(cell, means))


def cell(ratio):
    return "" if ratio is None else f"{ratio:.3f}" if ratio < 100 else "diverged"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="task", help=", ".join(TASKS))
    parser.add_argument("--fresh", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"no such task: {', '.join(unknown)}")
    for method in OURS * arguments.fresh:
        shutil.rmtree(runs.CACHE / method.__name__, ignore_errors=True)
    torch.set_num_threads(1)
    for group in MAIN, HARD, UNSEEN:
        if names := [name for name in group if name in (arguments.tasks or TASKS)]:
            table(names, everything=group is not HARD)


if __name__ == "__main__":
    main()
