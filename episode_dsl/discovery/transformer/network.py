"""The embedder and the encoder-decoder transformer."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from episode_dsl.discovery.transformer.inputs import PATCH_WIDTH, PATCHES, SUMMARY_WIDTH
from episode_dsl.discovery.transformer.tokens import LONGEST, VOCABULARY

WIDTH, HEADS, HIDDEN = 128, 4, 384
ENCODER_LAYERS, DECODER_LAYERS = 3, 3

Memory = tuple[Tensor, Tensor]  # the keys and values that one attention reads


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(WIDTH, WIDTH, bias=False)
        self.key_and_value = nn.Linear(WIDTH, 2 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        nn.init.zeros_(self.out.weight)

    def memory(self, source: Tensor) -> Memory:
        keys, values = self.key_and_value(source).chunk(2, dim=-1)
        return _heads(keys), _heads(values)

    def forward(self, stream: Tensor, memory: Memory, causal: bool = False) -> Tensor:
        # Sequences that share a memory, as a beam does, are read as one long row of queries.
        queries = _heads(self.query(stream).reshape(len(memory[0]), -1, WIDTH))
        read = functional.scaled_dot_product_attention(queries, *memory, is_causal=causal)
        result: Tensor = self.out(read.transpose(1, 2).reshape(stream.shape))
        return result


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention, self.feed_forward = Attention(), _feed_forward(WIDTH)

    def forward(self, stream: Tensor) -> Tensor:
        normal = _normal(stream)
        stream = stream + self.attention(normal, self.attention.memory(normal))
        result: Tensor = stream + self.feed_forward(_normal(stream))
        return result


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention, self.reading, self.feed_forward = Attention(), Attention(), _feed_forward(WIDTH)

    def forward(self, stream: Tensor, data: Memory, past: Memory | None) -> tuple[Tensor, Memory]:
        normal = _normal(stream)
        keys, values = self.attention.memory(normal)
        if past is not None:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        stream = stream + self.attention(normal, (keys, values), causal=past is None)
        stream = stream + self.reading(_normal(stream), data)
        return stream + self.feed_forward(_normal(stream)), (keys, values)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed_patch, self.embed_summary = _feed_forward(PATCH_WIDTH), _feed_forward(SUMMARY_WIDTH)
        self.patch_places = nn.Parameter(0.05 * torch.randn(PATCHES, WIDTH))
        self.token_vectors = nn.Parameter(0.5 * torch.randn(VOCABULARY, WIDTH))
        self.token_places = nn.Parameter(0.1 * torch.randn(LONGEST, WIDTH))
        self.encoder = nn.ModuleList(EncoderLayer() for _ in range(ENCODER_LAYERS))
        self.decoder = nn.ModuleList(DecoderLayer() for _ in range(DECODER_LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def encode(self, patches: Tensor, summaries: Tensor) -> list[Memory]:
        """What each decoder layer reads of the data."""
        summary = self.embed_summary(summaries)[:, None]
        stream = torch.cat([summary, self.embed_patch(patches) + self.patch_places + summary / 2], dim=1)
        for layer in self.encoder:
            stream = layer(stream)
        stream = _normal(stream)
        return [layer.reading.memory(stream) for layer in self.decoder if isinstance(layer, DecoderLayer)]

    def decode(
        self, tokens: Tensor, data: list[Memory], past: list[Memory] | None = None
    ) -> tuple[Tensor, list[Memory]]:
        """The logits after each token. With the past of an earlier call, `tokens` is just the one that follows."""
        done = 0 if past is None else past[0][0].shape[2]
        stream = (
            functional.embedding(tokens, self.token_vectors)
            + self.token_places[done : done + tokens.shape[1]]
        )
        present = []
        for depth, layer in enumerate(self.decoder):
            stream, memory = layer(stream, data[depth], None if past is None else past[depth])
            present.append(memory)
        return self.head(_normal(stream)), present


def load_network(path: Path) -> Network:
    network = Network()
    network.load_state_dict(load_file(path))
    return network.eval()


def _feed_forward(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH))


def _normal(stream: Tensor) -> Tensor:
    return functional.layer_norm(stream, (WIDTH,))


def _heads(stream: Tensor) -> Tensor:
    return stream.view(len(stream), -1, HEADS, WIDTH // HEADS).transpose(1, 2)
