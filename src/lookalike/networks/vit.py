"""Making timm's plain vision transformer cheaper, with the same weights and result."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def optimize_vit(vit: Any) -> None:
    from timm.layers import Attention, LayerScale

    # Under autocast the tokens would be converted to float32 and back around every layer.
    vit.pos_drop = _AutocastTokens()
    for block in vit.blocks:
        for name, child in block.named_children():
            if isinstance(child, LayerScale):
                setattr(block, name, _TokenScale(child.gamma))
    last = vit.blocks[-1]
    if (
        vit.global_pool == "token"
        and vit.attn_pool is None
        and type(last).__name__ == "Block"
        and type(last.attn) is Attention
        and last.attn.gate is None
    ):
        vit.blocks[-1] = _ClassTokenBlock(dict(last.named_children()))


class _AutocastTokens(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.bfloat16() if torch.is_autocast_enabled("cpu") else tokens


class _TokenScale(nn.Module):
    def __init__(self, gamma: nn.Parameter) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.gamma.to(tokens.dtype)


class _ClassTokenBlock(nn.ModuleDict):
    """Where only the class token is read, the other tokens supply only keys and values."""

    def forward(self, tokens: Tensor) -> Tensor:
        attention: Any = self["attn"]
        projected = attention.qkv(self["norm1"](tokens))
        heads = projected.reshape(*projected.shape[:2], 3, attention.num_heads, attention.head_dim)
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind(0)
        attended = functional.scaled_dot_product_attention(
            attention.q_norm(query[:, :, :1]), attention.k_norm(key), value
        )
        attended = attention.proj(attention.norm(attended.transpose(1, 2).flatten(2)))
        token = tokens[:, :1] + self["ls1"](attended)
        return token + self["ls2"](self["mlp"](self["norm2"](token)))
