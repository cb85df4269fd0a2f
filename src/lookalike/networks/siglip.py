"""SigLIP's two towers. Their parameters are named as in Google's checkpoints."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

from lookalike.core.arrays import Floats
from lookalike.networks.network import convert_to_images

HEAD_WIDTH = 64
NORM_EPSILON = 1e-6


@dataclass(frozen=True)
class TowerShape:
    width: int
    hidden_width: int
    depth: int
    token_count: int

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> Self:
        hidden_width, width = weights["encoder.layers.0.mlp.fc1.weight"].shape
        depth = sum(name.endswith("layer_norm1.weight") for name in weights)
        return cls(width, hidden_width, depth, len(weights["embeddings.position_embedding.weight"]))


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each is (count, tokens, width)."""
    query, key, value = (
        tokens.reshape(*tokens.shape[:2], -1, HEAD_WIDTH).transpose(1, 2)
        for tokens in (query, key, value)
    )
    return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


class _Mlp(nn.Module):
    def __init__(self, shape: TowerShape) -> None:
        super().__init__()
        self.fc1 = nn.Linear(shape.width, shape.hidden_width)
        self.fc2 = nn.Linear(shape.hidden_width, shape.width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(tokens), approximate="tanh"))


class _Layer(nn.Module):
    def __init__(self, shape: TowerShape) -> None:
        super().__init__()
        self.layer_norm1 = nn.LayerNorm(shape.width, NORM_EPSILON)
        self.self_attn = nn.ModuleDict(
            {f"{name}_proj": nn.Linear(shape.width, shape.width) for name in ("q", "k", "v", "out")}
        )
        self.layer_norm2 = nn.LayerNorm(shape.width, NORM_EPSILON)
        self.mlp = _Mlp(shape)

    def forward(self, tokens: Tensor) -> Tensor:
        normalized = self.layer_norm1(tokens)
        attended = _attend(*(self.self_attn[f"{name}_proj"](normalized) for name in "qkv"))
        tokens = tokens + self.self_attn["out_proj"](attended)
        return tokens + self.mlp(self.layer_norm2(tokens))


class AttentionPool(nn.Module):
    def __init__(self, shape: TowerShape) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.randn(1, 1, shape.width))
        self.attention = nn.MultiheadAttention(shape.width, shape.width // HEAD_WIDTH)
        self.layernorm = nn.LayerNorm(shape.width, NORM_EPSILON)
        self.mlp = _Mlp(shape)

    def forward(self, tokens: Tensor) -> Tensor:
        inputs = self.probe.expand(tokens.shape[0], -1, -1), tokens, tokens
        weights, biases = self.attention.in_proj_weight, self.attention.in_proj_bias
        projected = map(functional.linear, inputs, weights.chunk(3), biases.chunk(3), strict=False)
        return self._apply_mlp(_attend(*projected))[:, 0]

    def compute_keys(self) -> Tensor:
        """Return (heads, width): a token's product with a row is its logit, up to a constant."""
        return torch.einsum("hd,hdw->hw", self._compute_queries(), self._split_weights()[1])

    def pool(self, tokens: Tensor, keys: Tensor) -> Tensor:
        """As `forward`, but it averages the tokens before projecting them, which costs far less."""
        means = (tokens @ keys.T).softmax(dim=1).transpose(1, 2) @ tokens
        values = torch.einsum("nhw,hdw->nhd", means, self._split_weights()[2]).flatten(1)
        return self._apply_mlp(values + self.attention.in_proj_bias.chunk(3)[2])

    @torch.no_grad()
    def shift_keys(self, offsets: Tensor) -> None:
        """Change the weights so that `compute_keys` gains `offsets`."""
        queries = self._compute_queries()
        directions = queries / queries.square().sum(dim=1, keepdim=True)
        self._split_weights()[1].add_(directions[:, :, None] * offsets[:, None])

    def _split_weights(self) -> tuple[Tensor, ...]:
        """Return the (heads, head width, width) weights of the queries, keys and values."""
        return self.attention.in_proj_weight.unflatten(0, (3, -1, HEAD_WIDTH)).unbind()

    def _compute_queries(self) -> Tensor:
        biases = self.attention.in_proj_bias.chunk(3)[0].view(-1, HEAD_WIDTH)
        return (self._split_weights()[0] @ self.probe[0, 0] + biases) / HEAD_WIDTH**0.5

    def _apply_mlp(self, attended: Tensor) -> Tensor:
        pooled = self.attention.out_proj(attended)
        return pooled + self.mlp(self.layernorm(pooled))


class _Tower(nn.Module):
    checkpoint_prefix: str

    def __init__(self, shape: TowerShape) -> None:
        super().__init__()
        positions = nn.Embedding(shape.token_count, shape.width)
        self.embeddings = nn.ModuleDict({"position_embedding": positions})
        layers = nn.Sequential(*(_Layer(shape) for _ in range(shape.depth)))
        self.encoder = nn.ModuleDict({"layers": layers})

    def get_checkpoint_key(self, parameter_name: str) -> str:
        return self.checkpoint_prefix + parameter_name

    def encode_tokens(self, tokens: Tensor) -> Tensor:
        positions = self.embeddings.get_parameter("position_embedding.weight")
        return self.encoder["layers"](tokens + positions)


class ImageTower(_Tower):
    """From (count, height, width, 3) uint8 pixels to unit vectors."""

    checkpoint_prefix = "vision_model."

    def __init__(self, shape: TowerShape, patch_side: int) -> None:
        super().__init__(shape)
        self.returns_tokens = False  # those that enter the head
        self.embeddings["patch_embedding"] = nn.Conv2d(3, shape.width, patch_side, patch_side)
        self.post_layernorm = nn.LayerNorm(shape.width, NORM_EPSILON)
        self.head = AttentionPool(shape)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.embeddings["patch_embedding"](2 * convert_to_images(pixels) - 1)
        tokens = self.encode_tokens(patches.flatten(2).transpose(1, 2))
        tokens = self.post_layernorm(tokens)
        return tokens if self.returns_tokens else functional.normalize(self.head(tokens))


class TextTower(_Tower):
    """From (count, tokens, width) token embeddings to unit vectors.

    The embedding table is half of the checkpoint, so it is read by row and is not in the graph.
    """

    checkpoint_prefix = "text_model."

    def __init__(self, shape: TowerShape) -> None:
        super().__init__(shape)
        self.final_layer_norm = nn.LayerNorm(shape.width, NORM_EPSILON)
        self.head = nn.Linear(shape.width, shape.width)

    def forward(self, tokens: Tensor) -> Tensor:
        last_token = self.encode_tokens(tokens)[:, -1]
        return functional.normalize(self.head(self.final_layer_norm(last_token)))


def load_image_tower(weights_path: Path) -> ImageTower:
    weights = _read_weights(weights_path, ImageTower.checkpoint_prefix)
    patch_side = weights["embeddings.patch_embedding.weight"].shape[-1]
    tower = ImageTower(TowerShape.from_weights(weights), patch_side)
    tower.load_state_dict(weights)
    return tower.eval()


def load_attention_pool(weights: Mapping[str, Floats]) -> AttentionPool:
    hidden_width, width = weights["mlp.fc1.weight"].shape
    head = AttentionPool(TowerShape(width, hidden_width, depth=0, token_count=0))
    head.load_state_dict({key: torch.from_numpy(values) for key, values in weights.items()})
    return head


def load_text_tower(weights_path: Path) -> TextTower:
    weights = _read_weights(weights_path, TextTower.checkpoint_prefix)
    tower = TextTower(TowerShape.from_weights(weights))
    tower.load_state_dict(weights)
    return tower.eval()


def _read_weights(path: Path, prefix: str) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {
            name.removeprefix(prefix): file.get_tensor(name)
            for name in names
            if "token_embedding" not in name
        }
