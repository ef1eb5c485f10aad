"""The base class of optimizers: parameter groups, state and gradient clearing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import _aten
import _native
from torch._grad_mode import enable_grad
from torch._tensor import Tensor
from torch.nn._parameter import _SET_TO_NONE, _zero_grads

_NOT_NEGATIVE = ("lr", "eps", "momentum", "weight_decay", "alpha", "lr_decay", "rho")


def _checked(
    defaults: dict[str, Any], differentiable: bool, capturable: bool = False
) -> dict[str, Any]:
    if differentiable or capturable:
        raise NotImplementedError("differentiable and capturable optimizers need --engine python")
    for name in _NOT_NEGATIVE:
        if defaults.get(name, 0) < 0:
            raise ValueError(f"Invalid {name}: {defaults[name]} is negative")
    return defaults


def _step_counter() -> Tensor:
    return _aten.zeros((), dtype=_native.float32)


def _zeros_like(param: Tensor) -> Tensor:
    # On a simulated GPU, a new tensor counts as device memory only if the call names the device.
    return _aten.zeros_like(param, device=param.device)


def _as_real(tensor: Tensor) -> Tensor:
    return _aten.view_as_real(tensor) if tensor.dtype.is_complex else tensor


class Optimizer:
    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of Tensors or dicts, not one Tensor")
        self.defaults = defaults
        self.state: Any = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else list(given)
        params = [param[1] if isinstance(param, tuple) else param for param in params]
        taken = {id(param) for group in self.param_groups for param in group["params"]}
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"an optimizer works on Tensors, got a {type(param).__name__}")
            if not param.is_leaf and not param.retains_grad:
                raise ValueError("can't optimize a non-leaf Tensor")
            if id(param) in taken:
                raise ValueError("a parameter is in more than one parameter group")
        param_group["params"] = params
        for name, value in self.defaults.items():
            param_group.setdefault(name, value)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = _SET_TO_NONE) -> None:
        for group in self.param_groups:
            _zero_grads(group["params"], set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        was_enabled = _native.set_grad_enabled(False)
        for group in self.param_groups:
            self._update_group(group)
        _native.set_grad_enabled(was_enabled)
        return loss

    def _update_group(self, group: dict[str, Any]) -> None:
        maximize = group.get("maximize")
        for param in group["params"]:
            grad = param.grad
            if grad is not None:
                self._update(param, -grad if maximize else grad, group)

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} defines no step()")

    def _params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        index = {id(param): n for n, param in enumerate(self._params())}
        return {
            "state": {index[id(param)]: state for param, state in self.state.items()},
            "param_groups": [
                {**group, "params": [index[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        saved = state_dict["param_groups"]
        if [len(group["params"]) for group in saved] != [
            len(group["params"]) for group in self.param_groups
        ]:
            raise ValueError("the saved parameter groups do not match this optimizer's")
        params = dict(zip([n for group in saved for n in group["params"]], self._params()))
        self.state = defaultdict(dict)
        for n, state in state_dict["state"].items():
            param = params[n]
            self.state[param] = {
                name: value.to(param.device, param.dtype)
                if isinstance(value, Tensor) and name != "step"
                else value
                for name, value in state.items()
            }
        self.param_groups = [
            {**new, "params": old["params"]} for new, old in zip(saved, self.param_groups)
        ]
