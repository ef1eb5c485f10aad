"""`torch.autograd`: entry points to libtorch's backward engine."""

from __future__ import annotations

from typing import Any

import _aten
import _native
from torch._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from torch._tensor import Tensor, _retains_graph


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _seeds(outputs: list[Tensor], gradients: Any) -> list[Any]:
    if gradients is None:
        return [None] * len(outputs)
    seeds = _listed(gradients)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(seeds)} gradients")
    for output, seed in zip(outputs, seeds):
        # libtorch would sum a broadcastable gradient, which Python refuses.
        if seed is not None and seed.shape != output.shape:
            raise RuntimeError(
                f"Mismatch in shape: a gradient of {seed.shape} for an output of {output.shape}"
            )
    return seeds


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    outputs = _listed(tensors)
    targets = [] if inputs is None else _listed(inputs)
    if inputs is not None and not targets:
        raise RuntimeError("the inputs of backward() cannot be empty")
    retain = _retains_graph(retain_graph, create_graph)
    _native.backward(outputs, _seeds(outputs, grad_tensors), retain, bool(create_graph), targets)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    if is_grads_batched:
        raise NotImplementedError("is_grads_batched needs vmap, so it needs --engine python")
    outputs, inputs = _listed(outputs), _listed(inputs)
    retain = _retains_graph(retain_graph, create_graph)
    unused = materialize_grads if allow_unused is None else allow_unused
    grads = _native.grad(
        outputs, inputs, _seeds(outputs, grad_outputs), retain, bool(create_graph), bool(unused)
    )
    if not materialize_grads:
        return grads
    return tuple(
        [
            _aten.zeros_like(x, requires_grad=bool(create_graph)) if g is None else g
            for x, g in zip(inputs, grads)
        ]
    )


def Variable(data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Tensor:
    """A detached alias. `volatile` has had no effect since PyTorch 0.4."""
    return data.detach().requires_grad_(requires_grad)
