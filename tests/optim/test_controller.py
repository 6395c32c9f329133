"""The default controller, on noisy quadratics."""

import logging
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statopt.optim import QHM, SALSA, SASA, SSLS, AutoLR, StationaryLR

CURVATURES = np.geomspace(0.05, 1, 20)
NAMES = "SASA", "SSLS", "SALSA", "AutoLR", "StationaryLR"


def build(name, x, rate=0.3, momentum=0.9, **options):
    """The optimiser, and the object that sets its rate."""
    if name.endswith("LR"):
        optimizer = QHM(x, rate, momentum=momentum)
        return optimizer, {"AutoLR": AutoLR, "StationaryLR": StationaryLR}[name](
            optimizer, **options
        )
    kind = {"SASA": SASA, "SSLS": SSLS, "SALSA": SALSA}[name]
    return (kind(x, rate, momentum=momentum, **options),) * 2


def train(optimizer, x, steps, *, scale=1.0, optimum=3.0):
    """Returns the rate after each step. The noise of a step depends only on its number."""
    rates, steps = [], range(steps) if isinstance(steps, int) else steps
    for noise in np.random.default_rng(0).normal(size=(steps.stop, 20))[steps.start :]:

        def loss(noise=noise):
            return scale * (CURVATURES @ (x - optimum - noise) ** 2) / 2

        optimizer.step(scale * CURVATURES * (x - optimum - noise), evaluate=loss)
        rates.append(optimizer.param_groups[0]["lr"])
    return np.array(rates)


def excess(x):
    return CURVATURES @ (x - 3) ** 2 / 2


def cuts(paced):
    return [d for d in paced.decisions if d.verdict in ("stationary", "overdue")]


def test_the_default_rate_does_not_collapse_as_the_published_one_does():
    x, y = np.zeros(20), np.zeros(20)
    default, printed = SASA(x, 1.0, steps_per_epoch=20), SASA.published(y, 1.0, steps_per_epoch=20)
    assert 1 / 32 <= train(default, x, 20_000)[-1] <= 1 / 8
    assert train(printed, y, 20_000)[-1] < 1e-4
    stretches = np.diff([0] + [d.step for d in cuts(default)])
    assert all(later >= 2 * earlier for earlier, later in pairwise(stretches))
    assert all(d.interval.low <= 0 <= d.interval.high for d in cuts(default))


def test_the_interval_is_that_of_the_drift_statistic():
    x, drifts = np.zeros(20), []
    optimizer = SASA(x, 0.3, momentum=0, steps_per_epoch=100)
    for noise in np.random.default_rng(0).normal(size=(400, 20)):
        d = x - noise
        drifts.append(x @ d - 0.3 / 2 * d @ d)
        optimizer.step(d)
    means = np.reshape(drifts[-100:], (10, 10)).mean(axis=1)
    interval = optimizer.decisions[-1].interval
    assert (interval.mean, interval.variance) == pytest.approx((means.mean(), means.var(ddof=1)))


@pytest.mark.parametrize("options", [{}, {"statistic": "yaida"}, {"center": True}])
def test_cuts_at_stationarity_and_not_while_the_weights_travel(options):
    settled, travelling = np.zeros(20), np.zeros(20)
    assert train(SASA(settled, 0.3, **options), settled, 1900)[-1] == 0.15
    assert train(SASA(travelling, 1e-3, **options), travelling, 1900)[-1] == 1e-3


def test_centring_sees_drift_that_hides_far_from_the_origin():
    def verdicts(**options):
        x = np.tile([1e4, -1e4], 10)  # the way to the optimum is at right angles to this
        optimizer = SASA(x, 1e-3, momentum=0, **options)
        for noise in np.random.default_rng(0).normal(size=(1900, 20)):
            optimizer.step(noise - 1)
        return {d.verdict for d in optimizer.decisions[1:]}

    assert "stationary" in verdicts()
    assert verdicts(center=True) == {"drifting"}


@pytest.mark.parametrize("name", ["SASA", "SALSA", "AutoLR", "StationaryLR"])
def test_with_no_budget_the_rate_comes_down_though_the_norm_grows_for_ever(name):
    x = np.ones(2)
    optimizer, paced = build(name, x, **({} if name in ("SASA", "StationaryLR") else {"max_lr": 1}))
    for _ in range(20_000):
        optimizer.step(-np.ones(2))
    assert [d.verdict for d in cuts(paced)] == ["overdue"] * 2
    assert paced.rate == max(d.rate for d in paced.decisions) / 4


def test_the_anneal_is_a_line_over_the_second_half_and_stays_positive():
    x = np.zeros(20)
    with pytest.warns(UserWarning, match="past total_steps=200"):
        rates = train(SASA(x, 0.2, total_steps=200), x, 210)
    np.testing.assert_allclose(rates, 0.2 * np.clip((199 - np.arange(210)) / 100, 0.01, 1))


@pytest.mark.parametrize("name", ["AutoLR", "SSLS", "SALSA"])
@pytest.mark.parametrize("momentum", [0.0, 0.9])
@settings(max_examples=5)
@given(st.floats(-6, 6))
def test_finds_a_good_rate_at_any_scale_of_the_loss(name, momentum, exponent):
    x = np.zeros(20)
    optimizer, _ = build(name, x, momentum=momentum, total_steps=1500)
    train(optimizer, x, 1500, scale=10**exponent)
    assert excess(x) < 0.05  # from 31; the noise at a constant rate of 1 is 1.3


@pytest.mark.parametrize("name", ["AutoLR", "SSLS", "SALSA"])
def test_the_starting_rate_changes_no_bit_and_the_ceiling_holds(name):
    runs = []
    for rate in 1e-6, 1.0:
        x = np.zeros(20)
        runs.append(train(build(name, x, rate, total_steps=400, max_lr=0.01)[0], x, 400))
    assert (runs[0] == runs[1]).all()
    assert runs[0].max() == 0.01


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("total", [1, 2, 3, 7, 30])
def test_tiny_budgets(name, total):
    x = np.zeros(20)
    optimizer, paced = build(name, x, total_steps=total)
    assert (train(optimizer, x, total) > 0).all()
    assert paced.decisions[-1].phase == "anneal"
    assert excess(x) < excess(np.zeros(20))


@pytest.mark.parametrize("seed", range(10))
def test_rare_large_gradients_early_on_do_not_pin_the_rate(seed):
    rng, x = np.random.default_rng(seed), np.ones(20)
    optimizer, _ = build("AutoLR", x, total_steps=600)
    for step in range(600):
        outlier = 100 if step in (2, 6, 12) else 1
        optimizer.step(CURVATURES * (x - 3 - outlier * rng.normal(size=20)))
    assert excess(x) < 0.5  # from 13


def test_a_short_run_warms_up_until_it_has_a_rate():
    x = np.zeros(20)
    train(build("AutoLR", x, momentum=0, total_steps=80)[0], x, 80)
    assert excess(x) < 1


def test_salsa_switches_by_a_test_and_then_stops_evaluating():
    x = np.zeros(20)
    optimizer = SALSA(x)
    train(optimizer, x, 600)
    switch = next(d for d in optimizer.decisions if d.phase == "hold")
    assert switch.step < 600
    assert switch.verdict in ("stationary", "flat")
    optimizer.step(x, evaluate=lambda: pytest.fail("evaluated after the switch"))


def test_the_average_has_the_stated_weights_and_beats_the_last_iterate():
    x, expected = np.zeros(20), 0.0
    optimizer, scheduler = build("AutoLR", x, average=True)
    for t, noise in enumerate(np.random.default_rng(0).normal(size=(1500, 20)), 1):
        optimizer.step(CURVATURES * (x - 3 - noise))
        expected += 9 / (t + 8) * (x - expected)
    last = x.copy()
    with scheduler.averaged():
        np.testing.assert_allclose(x, expected)
        assert excess(x) < excess(last) / 3
    assert (x == last).all()
    with pytest.raises(ValueError, match=r"^average must"), SASA(x, 1.0).averaged():
        pass


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("pause", [0, 1, 50, 1033, 1900])
def test_resumes_bit_for_bit(name, pause):
    options = {"total_steps": 3000, "steps_per_epoch": 50, "average": True}
    x = np.zeros(20)
    optimizer, paced = build(name, x, **options)
    train(optimizer, x, pause)
    y, *states = pickle.loads(pickle.dumps((x, optimizer.state_dict(), paced.state_dict())))
    resumed = build(name, y, rate=7.0)
    for target, state in zip(resumed, states, strict=True):
        target.load_state_dict(state)
    rest = range(pause, pause + 400)
    assert (train(optimizer, x, rest) == train(resumed[0], y, rest)).all()
    assert (x == y).all()
    assert paced.decisions == resumed[1].decisions


def test_refuses_a_state_that_does_not_fit_and_keeps_its_own():
    x = np.zeros(20)
    optimizer = SALSA(x)
    train(optimizer, x, 5)
    good, longer = optimizer.state_dict(), SALSA(np.ones(21))
    longer.step(np.ones(21))
    broken = good | {"method": good["method"] | {"controller": {"adaptive": {}}}}
    others = [SASA(x, 1.0).state_dict(), good | {"format": 2}, longer.state_dict(), {}, broken]
    for state in others:
        with pytest.raises(ValueError, match=r"^state must"):
            optimizer.load_state_dict(state)
    np.testing.assert_equal(optimizer.state_dict(), good)


def test_every_decision_is_logged(caplog):
    caplog.set_level(logging.DEBUG, "statopt")
    x = np.zeros(20)
    optimizer, scheduler = build("AutoLR", x, steps_per_epoch=50)
    train(optimizer, x, 1500)
    assert [record.decision for record in caplog.records] == scheduler.decisions
    notable = [r.decision.verdict for r in caplog.records if r.levelno == logging.INFO]
    assert notable == ["began", "began", "stationary"]
    assert "stationary; hold at rate" in caplog.text


@pytest.mark.parametrize("name", NAMES)
def test_the_plot_follows_the_rate(name):
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    from statopt import plot

    x = np.zeros(20)
    optimizer, paced = build(name, x, total_steps=5000, steps_per_epoch=50)
    rates = train(optimizer, x, 4000)
    figure = plot.learning_rate(paced)
    steps, drawn = figure.axes[0].lines[0].get_data()
    at = np.array([1450, 3000, 4000])
    np.testing.assert_allclose(np.interp(at, steps, drawn), rates[at - 1])
    assert len(figure.axes) == (1 if name == "SSLS" else 2)
    figure.canvas.draw()
    pyplot.close(figure)
    with pytest.raises(TypeError, match=r"^optimizer_or_scheduler must"):
        plot.learning_rate(QHM(x, 1.0))


X = np.ones(2)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: QHM(X, -1.0), "lr"),
        (lambda: QHM(X, "0.1"), "lr"),
        (lambda: QHM(X, 0.1, momentum=1), "momentum"),
        (lambda: QHM([{"params": X, "nu": 1.5}], 0.1), "nu"),
        (lambda: QHM(X, 0.1, weight_decay=np.nan), "weight_decay"),
        (lambda: SASA(X, 0.0), "lr"),
        (lambda: SASA(X, 0.1, total_steps=0), "total_steps"),
        (lambda: SASA(X, 0.1, total_steps=1e4), "total_steps"),
        (lambda: SASA(X, 0.1, steps_per_epoch=-3), "steps_per_epoch"),
        (lambda: SASA(X, 0.1, statistic="norm"), "statistic"),
        (lambda: SASA(X, 0.1, statistic=None), "statistic"),
        (lambda: SASA(X, 0.1, statistic="yaida", nu=0.5), "nu"),
        (lambda: SASA(X, 0.1, statistic="yaida", center=True), "center"),
        (lambda: SASA(X, 0.1, average="yes"), "average"),
        (lambda: SASA.published(X, 0.1, steps_per_epoch=9, method="mb"), "method"),
        (lambda: SASA.published(X, 0.1, steps_per_epoch=9, cut_factor=10), "cut_factor"),
        (lambda: SASA.published(X, 0.1, steps_per_epoch=9, confidence=5), "confidence"),
        (lambda: SASA.published(X, 0.1, steps_per_epoch=9, fraction=8), "fraction"),
        (lambda: SASA.published(X, 0.1, steps_per_epoch=9, test_every=0), "test_every"),
        (lambda: SSLS(X, max_lr=0), "max_lr"),
        (lambda: SSLS.published(X, steps_per_epoch=9, decrease=0.5), "decrease"),
        (lambda: SSLS.published(X, steps_per_epoch=9, smoothing=2), "smoothing"),
        (lambda: SALSA.published(X, steps_per_epoch=9, tries=0), "tries"),
        (lambda: AutoLR(SASA(X, 0.1)), "optimizer"),
        (lambda: AutoLR([X]), "optimizer"),
        (lambda: StationaryLR(QHM(X, 0.0)), "lr"),
    ],
)
def test_bad_options_are_refused_at_construction(call, name):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        call()
