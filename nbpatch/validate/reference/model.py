"""The bundled GPT: pre-norm blocks with fused causal attention, and no biases or dropout."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from nbpatch.validate.reference.options import BASE_SIZE, Size

_INIT_STD = 0.02


def _empty(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


def _norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.layer_norm(x, gain.shape, gain)


class TransformerBlock(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads, self.seq_len = size.heads, size.seq_len
        self.attention_gain = _empty(size.width)
        self.qkv = _empty(3 * size.width, size.width)
        self.attention_out = _empty(size.width, size.width)
        self.mlp_gain = _empty(size.width)
        self.mlp_in = _empty(4 * size.width, size.width)
        self.mlp_out = _empty(size.width, 4 * size.width)

    def forward(self, x: Tensor) -> Tensor:
        """`x` has a row for each token of each sequence, so that no product needs a reshape."""
        qkv = functional.linear(_norm(x, self.attention_gain), self.qkv)
        parts = qkv.view(-1, self.seq_len, 3, self.heads, x.size(1) // self.heads).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + functional.linear(attended.transpose(1, 2).reshape(x.shape), self.attention_out)
        hidden = functional.relu(functional.linear(_norm(x, self.mlp_gain), self.mlp_in))
        return x + functional.linear(hidden, self.mlp_out)


class GPT(nn.Module):
    def __init__(self, size: Size, vocab_size: int) -> None:
        super().__init__()
        self.size = size
        self.tokens = _empty(vocab_size, size.width)
        self.positions = _empty(size.seq_len, size.width)
        self.blocks = nn.Sequential(*(TransformerBlock(size) for _ in range(size.layers)))
        self.head_gain = _empty(size.width)
        self.head = _empty(vocab_size, size.width)

    @torch.no_grad()
    def initialise(self, seed: int) -> None:
        """GPT-2's scheme at the base width, scaled to others as muP prescribes.

        It draws from a generator of its own, so that runs can share a process.
        """
        widening = self.size.width / BASE_SIZE.width
        generator = torch.Generator(self.head.device).manual_seed(seed)
        for name, parameter in self.named_parameters():
            if parameter.ndim == 1:
                parameter.fill_(1.0)
                continue
            std = _INIT_STD
            if name == "head":
                std /= widening
            elif name.startswith("blocks"):
                std /= math.sqrt(widening * (2 * len(self.blocks) if name.endswith("_out") else 1))
            parameter.normal_(std=std, generator=generator)

    def in_order(self) -> list[nn.Parameter]:
        """The parameters from the input to the output."""
        return [self.tokens, self.positions, *self.blocks.parameters(), self.head_gain, self.head]

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.blocks.parameters() if parameter.ndim == 2]

    def forward(self, ids: Tensor) -> Tensor:
        """The logits, in a row for each token."""
        return read_out(self.features(ids), self.head_gain, self.head)

    def features(self, ids: Tensor) -> Tensor:
        """The last block's output, in a row for each token."""
        embedded = functional.embedding(ids, self.tokens) + self.positions
        features: Tensor = self.blocks(embedded.flatten(0, 1))
        return features


def read_out(features: Tensor, gain: Tensor, head: Tensor) -> Tensor:
    return functional.linear(_norm(features, gain), head)
