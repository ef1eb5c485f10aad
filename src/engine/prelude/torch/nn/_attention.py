"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

import _aten
import _native
import torch.nn.init as init
from torch._tensor import Tensor
from torch.amp import is_autocast_enabled
from torch.nn._linear import Linear
from torch.nn._module import Module
from torch.nn._parameter import _empty

_HAS_SDPA = _native.has_operator("scaled_dot_product_attention")
# The fused inference kernels took their masks differently before this release.
_HAS_FUSED = _native.version_info >= (2, 1)


def _additive(mask: Tensor | None, dtype: Any) -> Any:
    """A mask as numbers to add to the scores."""
    if mask is None or mask.dtype.is_floating_point:
        return mask
    if mask.dtype != _native.bool:
        raise TypeError(f"a mask must be bool or floating point, got {mask.dtype}")
    return _aten.zeros_like(mask, dtype=dtype).masked_fill_(mask, -math.inf)


def _split_last(projected: Tensor, count: int) -> list[Tensor]:
    stacked = projected.unflatten(-1, (count, -1)).movedim(-2, 0).contiguous()
    return [stacked[n] for n in range(count)]


def _one_more_key(mask: Tensor | None) -> Tensor | None:
    return None if mask is None else _aten.pad(mask, (0, 1))


class MultiheadAttention(Module):
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads != 0:
            raise ValueError(
                f"embed_dim must be divisible by num_heads, got {embed_dim} and {num_heads}"
            )
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.batch_first = batch_first
        self.add_zero_attn = add_zero_attn
        packed = self.kdim == embed_dim and self.vdim == embed_dim
        self.in_proj_weight: Any = (
            _empty((3 * embed_dim, embed_dim), device, dtype) if packed else None
        )
        self.q_proj_weight = None if packed else _empty((embed_dim, embed_dim), device, dtype)
        self.k_proj_weight = None if packed else _empty((embed_dim, self.kdim), device, dtype)
        self.v_proj_weight = None if packed else _empty((embed_dim, self.vdim), device, dtype)
        self.in_proj_bias = _empty((3 * embed_dim,), device, dtype) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self.bias_k = _empty((1, 1, embed_dim), device, dtype) if add_bias_kv else None
        self.bias_v = _empty((1, 1, embed_dim), device, dtype) if add_bias_kv else None
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for weight in (
            self.in_proj_weight,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
        ):
            if weight is not None:
                init.xavier_uniform_(weight)
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                init.zeros_(bias)
        for extra in (self.bias_k, self.bias_v):
            if extra is not None:
                init.xavier_normal_(extra)

    def _can_fuse(self, x: Tensor, owner: Module) -> bool:
        """Whether PyTorch would run `owner`'s self-attention over `x` in one inference kernel."""
        return (
            not owner.training
            and _HAS_FUSED
            and self.batch_first
            and x.dim() == 3
            and self.num_heads % 2 == 0
            and self.in_proj_weight is not None
            and self.in_proj_bias is not None
            and self.in_proj_weight.dtype == x.dtype
            and self.bias_k is None
            and not self.add_zero_attn
            and not is_autocast_enabled()
            and not (
                _native.is_grad_enabled() and any(t.requires_grad for t in [x, *owner.parameters()])
            )
        )

    def _fused_weights(self) -> tuple[Any, ...]:
        return (
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.out_proj.weight,
            self.out_proj.bias,
        )

    def _fused_mask(
        self, x: Tensor, mask: Tensor | None, padding: Tensor | None
    ) -> tuple[Tensor | None, int | None]:
        """One mask for a fused kernel, and the number by which the kernel knows its kind."""
        if mask is None:
            return padding, None if padding is None else 1
        batch, length = x.size(0), x.size(1)
        if mask.dim() == 3:
            merged = mask.view(batch, -1, length, length)
        else:
            merged = mask.expand(batch, self.num_heads, length, length)
        return merged if padding is None else merged + padding.view(batch, 1, 1, length), 2

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if weight is not None and key is value:
            if query is key:
                return _split_last(_aten.linear(query, weight, bias), 3)
            sizes = [self.embed_dim, 2 * self.embed_dim]
            w_q, w_kv = weight.split(sizes)
            b_q, b_kv = (None, None) if bias is None else bias.split(sizes)
            return [_aten.linear(query, w_q, b_q), *_split_last(_aten.linear(key, w_kv, b_kv), 2)]
        weights = (
            (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
            if weight is None
            else weight.chunk(3)
        )
        biases = (None, None, None) if bias is None else bias.chunk(3)
        return [_aten.linear(x, w, b) for x, w, b in zip((query, key, value), weights, biases)]

    def _attend(
        self, inputs: list[Tensor], mask: Any, padding: Any, need_weights: bool, is_causal: bool
    ) -> tuple[Tensor, Any]:
        """Attention over inputs of (length, batch, features), with weights for each head."""
        length, batch, heads = inputs[0].size(0), inputs[0].size(1), self.num_heads
        is_causal = is_causal and padding is None and not need_weights and _HAS_SDPA
        if is_causal:
            mask = None
        elif mask is not None:
            scores = (length, inputs[1].size(0))
            if tuple(mask.shape) not in (scores, (batch * heads, *scores)):
                raise RuntimeError(f"an attn_mask of {mask.shape} does not fit scores of {scores}")
            mask = mask.unsqueeze(0) if mask.dim() == 2 else mask
        q, k, v = self._project(*inputs)
        if self.bias_k is not None and self.bias_v is not None:
            k = _aten.cat([k, self.bias_k.repeat(1, batch, 1)])
            v = _aten.cat([v, self.bias_v.repeat(1, batch, 1)])
            mask, padding = _one_more_key(mask), _one_more_key(padding)
        q, k, v = [
            x.view(x.size(0), batch * heads, self.head_dim).transpose(0, 1) for x in (q, k, v)
        ]
        if self.add_zero_attn:
            k, v = [
                _aten.cat([x, x.new_zeros((batch * heads, 1, self.head_dim))], 1) for x in (k, v)
            ]
            mask, padding = _one_more_key(mask), _one_more_key(padding)
        keys = k.size(1)
        if padding is not None:
            padding = (
                padding.view(batch, 1, 1, keys)
                .expand(-1, heads, -1, -1)
                .reshape(batch * heads, 1, keys)
            )
            mask = padding if mask is None else mask + padding
        dropout = self.dropout if self.training else 0.0
        weights = None
        if need_weights or not _HAS_SDPA:
            q, k = q * math.sqrt(1.0 / self.head_dim), k.transpose(1, 2)
            weights = (_aten.bmm(q, k) if mask is None else _aten.baddbmm(mask, q, k)).softmax(-1)
            if dropout > 0:
                weights = _aten.dropout(weights, dropout, True)
            mixed = _aten.bmm(weights, v).transpose(0, 1)
            weights = weights.view(batch, heads, length, keys) if need_weights else None
        else:
            if mask is not None:
                mask = mask.unsqueeze(0) if mask.size(0) == 1 else mask.view(batch, heads, -1, keys)
            q, k, v = [x.view(batch, heads, -1, self.head_dim) for x in (q, k, v)]
            mixed = _aten.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal).permute(
                2, 0, 1, 3
            )
        output = _aten.linear(
            mixed.reshape(length * batch, self.embed_dim), self.out_proj.weight, self.out_proj.bias
        )
        return output.view(length, batch, self.embed_dim), weights

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        mask, padding = _additive(attn_mask, query.dtype), _additive(key_padding_mask, query.dtype)
        bool_masks = all(
            m is None or m.dtype == _native.bool for m in (attn_mask, key_padding_mask)
        )
        if query is key and key is value and bool_masks and self._can_fuse(query, self):
            mask, kind = self._fused_mask(query, mask, padding)
            return _aten._native_multi_head_attention(
                query,
                key,
                value,
                *self._fused_weights(),
                mask,
                need_weights,
                average_attn_weights,
                kind,
            )
        if is_causal and mask is None:
            raise RuntimeError(
                "is_causal is only a hint, so the causal attn_mask must be passed too"
            )
        inputs = [query, key, value]
        batched = query.dim() == 3
        if not batched:
            inputs = [x.unsqueeze(1) for x in inputs]
        elif self.batch_first:
            # Inputs that are one tensor stay one, so that they are projected together.
            flipped = {id(x): x.transpose(0, 1) for x in inputs}
            inputs = [flipped[id(x)] for x in inputs]
        output, weights = self._attend(inputs, mask, padding, need_weights, is_causal)
        if weights is not None and average_attn_weights:
            weights = weights.mean(1)
        if not batched:
            return output.squeeze(1), None if weights is None else weights.squeeze(0)
        return output.transpose(0, 1) if self.batch_first else output, weights
