"""Rounds to a relative error of 1e-6: ``python benches/bench_clusters_rounds.py [DATA ...]``.

Rounds do not depend on where the shards are, so these run in one process. A baseline is stopped
once it has taken ``CAP`` times the rounds of the method that it is compared with.
"""

import sys

from sklearn.preprocessing import normalize

import statopt
from clusters import load, rounds_to, run
from timing import geometric_mean, print_header, print_row

CAP = 8
VARIANTS = [{"memory": 50}, {"scaled": True}, {"scaled": True, "memory": 50}]


def problem_and_goal(X, y, l2, intercept):
    keywords = {"loss": "logistic", "l2": l2, "fit_intercept": intercept}
    best = statopt.minimize(statopt.problems.ERM(X, y, **keywords), tol=1e-8).fun
    return statopt.problems.ERM([X], y, **keywords), best * (1 + 1e-6)


def baseline(problem, method, most, goal, **options):
    """The rounds, which are a lower bound if the goal was not reached, and their text."""
    rounds = rounds_to(run(problem, method, most, goal, **options), goal)
    return min(rounds, most), f"{rounds:.0f}" if rounds <= most else f"more than {most:.0f}"


def main(names):
    ratios, accelerations = [], []
    print_header(
        ["data", "l2", "auto", "auto, certified", "L-BFGS", "ratio", "best L-BFGS", "spag", "agd"]
    )
    for name in names:
        X, y = load(name)
        for l2 in 1e-5, 1e-7:
            problem, goal = problem_and_goal(X, y, l2, True)
            result = run(problem, "auto", 500)
            ours = rounds_to(result, goal)
            plain = best = baseline(problem, "lbfgs", CAP * ours, goal)
            for options in VARIANTS[::-1]:
                best = min(
                    best, baseline(problem, "lbfgs", min(best[0], 2 * ours), goal, **options)
                )
            ratios.append(plain[0] / ours)
            pair = "", ""
            if name != "adult":  # Whose rows are all one column once they are scaled.
                problem, goal = problem_and_goal(normalize(X), y, l2, False)
                spag = baseline(problem, "spag", 300, goal)
                agd = baseline(problem, "agd", CAP * spag[0], goal)
                accelerations.append(agd[0] / spag[0])
                pair = spag[1], agd[1]
            print_row(name, l2, int(ours), result.rounds, plain[1], ratios[-1], best[1], *pair)
    print(f"\nL-BFGS over auto: at least {geometric_mean(ratios):.1f}")
    if accelerations:
        print(f"agd over spag, on unit rows: at least {geometric_mean(accelerations):.1f}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["a9a", "w8a", "adult", "fashion", "rcv1-shaped"])
