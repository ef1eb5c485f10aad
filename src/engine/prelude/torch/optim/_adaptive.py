"""Optimizers that scale each step by past squared gradients: RMSprop, Adagrad and Adadelta."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from torch._tensor import Tensor
from torch.optim._optimizer import Optimizer, _as_real, _checked, _step_counter, _zeros_like


def _begin_step(
    state: dict[str, Any], names: Sequence[str], param: Tensor, grad: Tensor, decay: float
) -> Tensor:
    """Counts the step, creates the named state on the first, and returns the decayed gradient."""
    if grad.is_sparse:
        raise RuntimeError(
            "the libtorch engine does not support sparse gradients in this optimizer"
        )
    if not state:
        state["step"] = _step_counter()
        for name in names:
            state[name] = _zeros_like(param)
    state["step"].add_(1)
    return _as_real(grad if decay == 0 else grad.add(param, alpha=decay))


class RMSprop(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, _checked(defaults, differentiable, capturable))

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[param]
        alpha, momentum = group["alpha"], group["momentum"]
        names = ["square_avg"]
        if momentum > 0:
            names.append("momentum_buffer")
        if group["centered"]:
            names.append("grad_avg")
        grad = _begin_step(state, names, param, grad, group["weight_decay"])
        square = _as_real(state["square_avg"]).mul_(alpha).addcmul_(grad, grad, value=1 - alpha)
        if group["centered"]:
            mean = _as_real(state["grad_avg"]).lerp_(grad, 1 - alpha)
            scale = square.addcmul(mean, mean, value=-1).sqrt_()
        else:
            scale = square.sqrt()
        scale.add_(group["eps"])
        if momentum > 0:
            velocity = _as_real(state["momentum_buffer"]).mul_(momentum).addcdiv_(grad, scale)
            _as_real(param).add_(velocity, alpha=-group["lr"])
        else:
            _as_real(param).addcdiv_(grad, scale, value=-group["lr"])


class Adagrad(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "maximize": maximize,
        }
        super().__init__(params, _checked(defaults, differentiable))
        # Unlike the others, PyTorch's Adagrad allocates its state before the first step.
        for param in self._params():
            total = _zeros_like(param)
            _as_real(total).fill_(initial_accumulator_value)
            self.state[param] = {"step": _step_counter(), "sum": total}

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[param]
        grad = _begin_step(state, ("sum",), param, grad, group["weight_decay"])
        lr = group["lr"] / (1 + (state["step"].item() - 1) * group["lr_decay"])
        total = _as_real(state["sum"]).addcmul_(grad, grad, value=1)
        _as_real(param).addcdiv_(grad, total.sqrt().add_(group["eps"]), value=-lr)


class Adadelta(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, _checked(defaults, differentiable, capturable))

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[param]
        rho, eps = group["rho"], group["eps"]
        grad = _begin_step(state, ("square_avg", "acc_delta"), param, grad, group["weight_decay"])
        square = _as_real(state["square_avg"]).mul_(rho).addcmul_(grad, grad, value=1 - rho)
        moved = _as_real(state["acc_delta"])
        delta = moved.add(eps).sqrt_().div_(square.add(eps).sqrt_()).mul_(grad)
        moved.mul_(rho).addcmul_(delta, delta, value=1 - rho)
        _as_real(param).add_(delta, alpha=-group["lr"])
