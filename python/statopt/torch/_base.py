"""What all of our torch optimisers share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._stored import check_fields, check_kind, check_seal, seal
from ..optim._backend import Group
from ..optim._rule import Batch, Rows, Rule, check_callable, kind_of
from ._backend import TorchBackend
from ._trial import Trials


class Distributed:
    _backend: Any

    @property
    def process_group(self) -> Any:
        """The processes that decide together; by default, all of a distributed job.

        Set it if only some of them train this model.
        """
        return self._backend.process_group

    @process_group.setter
    def process_group(self, group: Any) -> None:
        self._backend.process_group = group


class Optimizer(Rule, Distributed, torch.optim.Optimizer):
    """A ``torch.optim.Optimizer`` that runs a :class:`Rule`."""

    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        Rule.__init__(self, params, defaults)
        self._backend = TorchBackend()
        torch.optim.Optimizer.__init__(self, params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        """Adds parameters, with options of their own."""
        param_group.update(self._complete(param_group, self.defaults))
        super().add_param_group(param_group)

    def step(
        self,
        closure: Callable[[], Any] | None = None,
        *,
        loss: Any = None,
        evaluate: Callable[[], Any] | None = None,
    ) -> Any:
        """Takes one step, and returns the loss if there is one.

        Parameters
        ----------
        closure : callable, optional
            Clears the gradients, computes the loss, calls ``backward`` and returns the loss.
        loss : tensor or float, optional
            The batch's loss, for a method that needs it and has no closure.
        evaluate : callable, optional
            Returns the batch's loss, with no backward pass. A method that searches needs either
            this or, at greater cost, a closure.
        """
        check_callable("closure", closure)
        check_callable("evaluate", evaluate)
        trials = None
        if self._searching() and (function := evaluate or closure):
            params = [x for group in self.param_groups for x in group["params"]]
            trials = Trials(function, params, backward=evaluate is None)
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
            if loss is None and evaluate is None:
                trials = None  # Lightning's closure, for a skipped batch or in manual optimisation
        known = loss.detach() if isinstance(loss, Tensor) else loss
        if trials is not None and evaluate is not None:
            known = None  # it was computed with other random numbers than the trials will be
        self._update(Batch([self._rows(group) for group in self.param_groups], known, trials))
        return loss

    def _rows(self, group: Group) -> Rows:
        params, gradients = with_gradients(group["params"])
        state = self.state
        return Rows(group, params, gradients, [state[x] for x in params])

    def state_dict(self) -> dict[str, Any]:
        """As torch's, with one more entry. It holds only tensors and plain data."""
        return super().state_dict() | {"statopt": seal(kind_of(self), method=self._dump())}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continues from :meth:`state_dict`. Its options replace this optimiser's."""
        check_kind("its outermost part", state_dict, dict)
        restored: dict[str, Any] = {}
        # As the last hook, the check sees what the user's hooks have made of the state.
        with self.register_load_state_dict_pre_hook(lambda _, s: self._checked(s, restored)):
            super().load_state_dict(state_dict)
        vars(self).update(restored)

    def _checked(self, state_dict: dict[str, Any], restored: dict[str, Any]) -> dict[str, Any]:
        """What torch is to load. The attributes that it does not know go into ``restored``."""
        envelope = self._envelope(state_dict)
        check_seal(kind_of(self), envelope)
        check_fields(envelope, method=dict)
        check_fields(state_dict, param_groups=list, state=dict)
        groups = [self._restored_options(saved) for saved in state_dict["param_groups"]]
        for group in groups:
            check_fields(group, params=list)
        sizes, saved = ([len(g["params"]) for g in gs] for gs in (self.param_groups, groups))
        if saved != sizes:
            raise ValueError(f"state must have groups of {sizes} parameters; got {saved}")
        keys, params = ([x for g in gs for x in g["params"]] for gs in (groups, self.param_groups))
        for key in keys:
            check_kind("each of params", key, int | str)
        if len({*keys}) < len({*params}) or not state_dict["state"].keys() <= {*keys}:
            raise ValueError(f"state must name each parameter once; got the names {keys}")
        self._check_states([state_dict["state"].get(key, {}) for key in keys], params)
        restored.update(self._restore(envelope["method"]))
        # Torch's own cast to the parameter's type is to become optional.
        state = {
            key: {k: v.to(x.dtype) if k in self._BUFFERS else v for k, v in own.items()}
            for key, x in zip(keys, params, strict=True)
            if (own := state_dict["state"].get(key)) is not None
        }
        return {**state_dict, "state": state, "param_groups": groups}

    def _envelope(self, state_dict: dict[str, Any]) -> Any:
        """Our entry. The helpers of ``torch.distributed.checkpoint`` keep only torch's two."""
        if state_dict.keys() != {"state", "param_groups"}:
            return state_dict.get("statopt", {})
        if self._dump():
            raise ValueError(
                f"state must come from {kind_of(self)}.state_dict(); got one without 'statopt'. "
                "With torch.distributed.checkpoint's helpers, use a scheduler and a plain optimiser"
            )
        return seal(kind_of(self), method={})

    def __getstate__(self) -> dict[str, Any]:
        """Torch's leaves out the attributes of a subclass. Hooks and wrappers are not wanted."""
        hooks = "_optimizer_", "_statopt_hooks"
        return {k: v for k, v in vars(self).items() if not k.startswith(hooks) and not callable(v)}


def with_gradients(params: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """The parameters that have a gradient, and those gradients, dense."""
    having, gradients = [], []
    for x in params:
        if (g := x.grad) is not None:
            having.append(x)
            # DLPack would drop the bit by which torch negates lazily.
            plain = g.layout is torch.strided and not g.is_neg()
            gradients.append(g if plain else g.to_dense().resolve_neg())
    return having, gradients
