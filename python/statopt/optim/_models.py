"""Truncated steps and dual averaging: their rules, and the optimisers for NumPy arrays."""

import math
from typing import Any

from .. import _checks, _core
from .._stored import check_fields, check_size
from ._backend import Group, Scalar
from ._numpy import Optimizer
from ._rule import Batch, Rule, plain_rate

# An automatic rate is this many times the mean Polyak step of this many first batches.
_POLYAK_MULTIPLE = 8.0
_POLYAK_STEPS = 32

# The distance that dual averaging first assumes, relative to the size of the parameters.
_FIRST_RADIUS = 1e-4


class _Decaying(Rule):
    """A rule that sets ``lr`` by a common factor, which keeps the ratios of the groups."""

    def __init__(self, params: Any, lr: float | None, options: Group, **tallies: float) -> None:
        super().__init__(params, {"lr": 1.0 if lr is None else lr, **options})
        self._tallies = {"automatic": float(lr is None), "steps": 0.0, "factor": 1.0, **tallies}

    def _check_group(self, options: Group) -> None:
        options["lr"] = plain_rate(options["lr"])
        for name in self._OPTIONS[1:]:
            options[name] = _checks.non_negative(name, options[name])

    def _check_groups(self) -> None:
        """Schedulers and users write to them."""
        for group in self.param_groups:
            self._check_group(group)

    def _rescale(self, factor: float) -> None:
        if 0 < factor < math.inf:
            for group in self.param_groups:
                group["lr"] *= factor / self._tallies["factor"]
            self._tallies["factor"] = factor

    def _dump(self) -> dict[str, Any]:
        return dict(self._tallies)

    def _restore(self, saved: dict[str, Any]) -> dict[str, Any]:
        check_fields(saved, **dict.fromkeys(self._tallies, float | int))
        tallies = {key: _checks.real(f"state[{key!r}]", saved[key]) for key in self._tallies}
        for key in tallies.keys() - {"lower_bound"}:
            check_size(key, tallies[key])
        _checks.positive("state['factor']", tallies["factor"])
        if tallies.get("power", 0) > 1:
            raise ValueError(f"state must have power at most 1; got {tallies['power']}")
        return {"_tallies": tallies}


class TruncatedRule(_Decaying):
    _OPTIONS = "lr", "weight_decay"

    def __init__(
        self,
        params: Any,
        lr: float | None = None,
        *,
        lower_bound: float = 0.0,
        weight_decay: float = 0.0,
        power: float = 0.5,
    ) -> None:
        """
        Parameters
        ----------
        params : parameters, or groups of them
        lr : float, optional
            The rate of the first step; too high a one does little harm. By default it is set from
            the first batches, and a group's own ``lr`` is a multiple of that.
        lower_bound : float
            A number that no batch's loss goes below.
        weight_decay : float
            The penalty ``weight_decay / 2 * |x|^2``, which is minimised exactly in each step.
        power : float in [0, 1]
            The rate of step k is ``lr / k**power``, and ``param_groups`` shows it.
        """
        if _checks.non_negative("power", power) > 1:
            raise ValueError(f"power must be at most 1; got {power!r}")
        fixed = {"lower_bound": _checks.real("lower_bound", lower_bound), "power": float(power)}
        super().__init__(
            params, lr, {"weight_decay": weight_decay}, excess=0.0, square=0.0, **fixed
        )

    def _update(self, batch: Batch) -> None:
        if batch.loss is None:
            raise ValueError(
                "TruncatedSGD needs the batch's loss: call step with loss= or a closure"
            )
        self._check_groups()
        run, tallies = self._backend.run, self._tallies
        sums: list[Scalar] = []
        for rows in batch.rows:
            if rows.group["weight_decay"]:
                sums += run(_core.products, [], [rows.gradients, rows.params])[:2]
            else:
                sums += *run(_core.squared_norm, [], [rows.gradients]), 0.0
        loss, *sums = self._backend.fetch([batch.loss, *sums])
        if not math.isfinite(loss + sum(sums)):
            return
        excess, squares, products = loss - tallies["lower_bound"], sums[::2], sums[1::2]
        if excess < -1e-6 * max(1.0, abs(loss)):
            bound = tallies["lower_bound"]
            raise ValueError(f"lower_bound must be at most the loss, {loss}; got {bound}")
        tallies["steps"] += 1
        if tallies["steps"] <= _POLYAK_STEPS or not tallies["excess"] * tallies["square"]:
            tallies["excess"] += max(excess, 0.0)
            tallies["square"] += sum(squares)
        unit = 1.0
        if tallies["automatic"] and tallies["square"]:
            unit = _POLYAK_MULTIPLE * tallies["excess"] / tallies["square"]
        self._rescale(unit / tallies["steps"] ** tallies["power"])

        options = [(rows.group["lr"], rows.group["weight_decay"]) for rows in batch.rows]
        blocks = [(*pair, *own) for pair, *own in zip(options, squares, products, strict=True)]
        share = _core.truncated_share(excess, blocks)
        for rows, (rate, decay) in zip(batch.rows, options, strict=True):
            keep = 1 / (1 + rate * decay)
            run(_core.blend, [rows.params], [rows.gradients], keep, -share * rate * keep)


class RDARule(_Decaying):
    _OPTIONS = "lr", "l1", "weight_decay", "rho"
    _BUFFERS = "center", "gradient_sum"

    def __init__(
        self,
        params: Any,
        lr: float | None = None,
        *,
        l1: float = 0.0,
        weight_decay: float = 0.0,
        rho: float = 0.0,
    ) -> None:
        """
        Parameters
        ----------
        params : parameters, or groups of them
            In single or double precision: half precision cannot hold a sum of gradients.
        lr : float, optional
            ``1 / gamma``: about the distance to the solution over the norm of a gradient. By
            default the distance travelled so far stands for that, later gradients weigh more as it
            grows, and a group's own ``lr`` is a multiple of the result.
        l1, weight_decay : float
            The penalty ``l1 * |x|_1 + weight_decay / 2 * |x|^2``. Leave it out of the loss.
        rho : float
            Adds ``rho / (lr * sqrt(t))`` to ``l1`` at step t, for sparser early steps.
        """
        options = {"l1": l1, "weight_decay": weight_decay, "rho": rho}
        super().__init__(params, lr, options, radius=0.0, total=0.0, square=0.0)

    def _update(self, batch: Batch) -> None:
        self._check_groups()
        backend, tallies = self._backend, self._tallies
        moving = [rows for rows in batch.rows if rows.group["lr"] and rows.params]
        for rows in moving:
            for x, state in zip(rows.params, rows.states, strict=True):
                if x.itemsize < 4:
                    raise TypeError(f"params of RDA must be float32 or float64; got {x.dtype}")
                if "center" not in state:
                    state.update(center=backend.copy(x, x), gradient_sum=backend.zeros_like(x))
        centers = [[state["center"] for state in rows.states] for rows in moving]
        weight = 1.0
        if tallies["automatic"]:
            params = [x for rows in moving for x in rows.params]
            gradients = [g for rows in moving for g in rows.gradients]
            sums = backend.run(_core.squared_norm, [], [gradients])
            if tallies["radius"]:
                sums += backend.run(
                    _core.squared_distance, [], [params, [c for own in centers for c in own]]
                )
            else:
                sums += backend.run(_core.squared_norm, [], [params])
            square, distance = backend.fetch(sums)
            if not math.isfinite(square):
                return
            reach = math.sqrt(distance)
            weight = (
                max(tallies["radius"], reach) if tallies["radius"] else _FIRST_RADIUS * (1 + reach)
            )
            tallies["radius"] = weight
            tallies["square"] += square
        tallies["steps"] += 1
        tallies["total"] += weight
        if tallies["square"]:
            self._rescale(tallies["total"] / math.sqrt(tallies["steps"] * tallies["square"]))
        for rows, own in zip(moving, centers, strict=True):
            group = rows.group
            # Until a gradient differs from zero, an automatic rate has no scale.
            known = tallies["square"] or not tallies["automatic"]
            length = group["lr"] * math.sqrt(tallies["steps"]) if known else 0.0
            penalties = group["l1"], group["weight_decay"], group["rho"]
            scalars = _core.averaging_scalars(length, (weight, tallies["total"]), penalties)
            written = [rows.params, self._buffers(rows, "gradient_sum")]
            backend.run(_core.dual_averaging, written, [own, rows.gradients], scalars)


class TruncatedSGD(TruncatedRule, Optimizer):
    """SGD that never steps past the point where its linear model meets a bound on the loss.

    A step is ``x -= min(lr, (loss - lower_bound) / |g|^2) * g``, so ``step`` needs ``loss=``.
    It converges at almost any rate, and fast where one point fits every batch.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.array([4.0, -2.0])
    >>> optimizer = TruncatedSGD(x, lr=1000)
    >>> optimizer.step(2 * x, loss=x @ x)
    >>> x
    array([ 2., -1.])

    References
    ----------
    Asi and Duchi (2019), The importance of better models in stochastic optimization.
    """


class RDA(RDARule, Optimizer):
    """Regularised dual averaging, whose iterates have exact zeros although gradients are noisy.

    Step t sets ``x`` to the minimiser of
    ``mean(gradients) @ x + penalty(x) + |x - start|^2 / (2 * lr * sqrt(t))``.

    Examples
    --------
    >>> import numpy as np
    >>> rng, x = np.random.default_rng(0), np.zeros(3)
    >>> optimizer = RDA(x, l1=0.5)
    >>> for _ in range(2000):
    ...     optimizer.step(x - [2.5, 0.2, -0.1] + rng.normal(size=3))
    >>> x.round().tolist(), int(np.count_nonzero(x))
    ([2.0, 0.0, 0.0], 1)

    References
    ----------
    Xiao (2010), Dual averaging methods for regularized stochastic learning and online
    optimization. The automatic rate is not in that paper.
    """
