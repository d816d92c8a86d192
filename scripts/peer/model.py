"""The model. S and T are the source and target lengths, B the batch; sequences are time-major."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from scripts.peer.workloads import Shape

PAD, UNK, BOS, EOS = range(4)

Pair = tuple[list[int], list[int]]  # source and target ids, without <s> or </s>


@dataclass(frozen=True)
class Batch:
    """Where there is no padding the optional fields are None, and the model skips that work."""

    source: Tensor  # [S, B]
    source_lengths: Tensor | None  # [B], on the CPU
    target: Tensor  # [T, B], what the decoder reads
    real: Tensor | None  # [tokens], the positions in the flattened target that are not padding
    labels: Tensor  # [tokens]


def make_batch(pairs: Sequence[Pair], device: str = "cpu") -> Batch:
    sources = [torch.tensor([*source, EOS]) for source, _ in pairs]
    lengths = torch.tensor([len(source) for source in sources])
    target = pad_sequence([torch.tensor([BOS, *target]) for _, target in pairs])
    labels = pad_sequence([torch.tensor([*target, EOS]) for _, target in pairs]).flatten()
    real = (labels != PAD).nonzero().squeeze(1)
    return Batch(
        source=pad_sequence(sources).to(device),
        source_lengths=lengths if lengths.min() < lengths.max() else None,
        target=target.to(device),
        real=real.to(device) if len(real) < len(labels) else None,
        labels=labels[real].to(device),
    )


class Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.additive = shape.attention == "additive"
        self.key = nn.Linear(shape.memory_size, shape.hidden_size, bias=False)
        general = shape.attention == "general"
        self.query = nn.Identity() if general else nn.Linear(shape.hidden_size, shape.hidden_size)
        if self.additive:
            self.score = nn.Linear(shape.hidden_size, 1, bias=False)

    def forward(self, query: Tensor, key: Tensor, padding: Tensor | None) -> Tensor:
        """Weights [B, T, S] from query [B, T, H], key [B, S, H] and padding [B, S]."""
        query = self.query(query)
        if self.additive:
            score = self.score((query[:, :, None] + key[:, None]).tanh_()).squeeze(3)
        else:
            score = query @ key.mT
        if padding is not None:
            score = score.masked_fill(padding[:, None], -math.inf)
        return score.softmax(2)


def mirrored(x: Tensor, lengths: Tensor | None) -> Tensor:
    """[S, B, any] with each sentence turned round, and its padding still at the end."""
    if lengths is None:
        return x.flip(0)
    times = (lengths - 1 - torch.arange(len(x))[:, None]) % len(x)
    return x.gather(0, times.to(x.device)[:, :, None].expand_as(x))


class Seq2Seq(nn.Module):
    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        hidden, embedding = shape.hidden_size, shape.embedding_size
        cell = nn.GRU if shape.cell == "gru" else nn.LSTM
        self.drop = nn.Dropout(dropout)
        self.source_embedding = nn.Embedding(shape.source_vocab_size, embedding)
        self.target_embedding = nn.Embedding(shape.target_vocab_size, embedding)
        # One reverse layer is PyTorch's own. A stack of them meets the other only at the top.
        stacked = shape.reverse_layers if shape.reverse_layers > 1 else 0
        self.encoder = nn.ModuleList(
            cell(
                shape.encoder_input_size(i),
                hidden,
                bidirectional=i + 1 == shape.reverse_layers == 1,
            )
            for i in range(shape.encoder_layers)
        )
        self.reverse = nn.ModuleList(
            cell(shape.encoder_input_size(i), hidden) for i in range(stacked)
        )
        self.decoder = nn.ModuleList(
            cell(shape.decoder_input_size(i), hidden) for i in range(shape.decoder_layers)
        )
        self.attention = Attention(shape)
        self.output = nn.Linear(hidden + shape.memory_size, embedding)
        self.softmax = nn.Linear(embedding, shape.target_vocab_size)
        if shape.tie_embeddings == "all":
            self.target_embedding.weight = self.source_embedding.weight
        if shape.tie_embeddings != "none":
            self.softmax.weight = self.target_embedding.weight

        # Of PyTorch's second bias the model has only a GRU's last third. The rest stays zero.
        for name, parameter in self.named_parameters():
            nn.init.zeros_(parameter)
            if "bias_hh" in name and shape.cell == "lstm":
                parameter.requires_grad_(False)
        bound = min(0.1, 1.6 / math.sqrt(hidden))
        for tensor in self.tensors().values():
            nn.init.uniform_(tensor.detach(), -bound, bound)

    def tensors(self) -> dict[str, Tensor]:
        """The parameters under their names in a checkpoint; a tied one appears once."""
        found: dict[str, Tensor] = {}
        for own_name, parameter in self.named_parameters():
            name = own_name.replace("_l0", "").replace("bias_ih", "bias")
            if name.startswith("reverse."):
                name = name.replace("reverse.", "encoder.") + "_reverse"
            if "bias_hh" not in name:
                found[name] = parameter
            elif self.shape.cell == "gru":
                found[name.replace("bias_hh", "bias_hn")] = parameter[2 * self.shape.hidden_size :]
        return found

    def trained(self) -> list[Tensor]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def clear_unused_gradients(self) -> None:
        for name, parameter in self.named_parameters():
            if "bias_hh" in name and parameter.grad is not None:
                parameter.grad[: 2 * self.shape.hidden_size] = 0

    def embed(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        vectors: Tensor = table(ids)
        return vectors * math.sqrt(table.embedding_dim) if self.shape.scale_embeddings else vectors

    def normalized(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], eps=1e-6) if self.shape.norm == "rms" else x

    def joined(self, layer: int, x: Tensor, y: Tensor) -> Tensor:
        """A layer's output, from its input and its recurrence's output."""
        y = self.normalized(y)
        return x + y if self.shape.residual and layer >= 2 else y

    def above_first(self, layers: nn.ModuleList, first: Tensor) -> Tensor:
        x = self.normalized(first)
        for i in range(1, len(layers)):
            x = self.joined(i, x, layers[i](self.drop(x))[0])
        return x

    def encode(self, batch: Batch) -> Tensor:
        """The memory, [S, B, M]."""
        words = self.drop(self.embed(self.source_embedding, batch.source))
        lengths = batch.source_lengths
        if lengths is None or self.shape.reverse_layers != 1:
            x, _ = self.encoder[0](words)
        else:
            # Only the reverse direction meets padding before words, so only this layer is packed.
            packed = pack_padded_sequence(words, lengths, enforce_sorted=False)
            x, _ = pad_packed_sequence(self.encoder[0](packed)[0])
        x = self.above_first(self.encoder, x)
        if not self.reverse:
            return x
        y = self.above_first(self.reverse, self.reverse[0](mirrored(words, lengths))[0])
        return torch.cat([x, mirrored(y, lengths)], 2)

    def decode(self, words: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
        """The top layer's output beside the context, [T, B, H + M]."""
        x = self.normalized(self.decoder[0](self.drop(words))[0])
        context = attend(x)
        for i in range(1, len(self.decoder)):
            x = self.joined(i, x, self.decoder[i](self.drop(torch.cat([x, context], 2)))[0])
        return torch.cat([x, context], 2)

    def decode_feeding(self, words: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
        context = words.new_zeros(words.shape[1], self.shape.memory_size)
        hidden = [words.new_zeros(words.shape[1], self.shape.hidden_size)] * len(self.decoder)
        cells, outputs = hidden.copy(), []
        for word in words:
            x = torch.cat([word, context], 1)
            for i, layer in enumerate(self.decoder):
                weights = layer.parameters()
                if self.shape.cell == "gru":
                    hidden[i] = torch.gru_cell(self.drop(x), hidden[i], *weights)
                else:
                    hidden[i], cells[i] = torch.lstm_cell(
                        self.drop(x), (hidden[i], cells[i]), *weights
                    )
                x = self.joined(i, x, hidden[i])
            context = attend(x[None])[0]
            outputs.append(torch.cat([x, context], 1))
        return torch.stack(outputs)

    def forward(self, batch: Batch) -> Tensor:
        """The logits of the real target tokens, [tokens, vocabulary]."""
        memory = self.encode(batch).transpose(0, 1).contiguous()
        key = self.attention.key(memory)
        padding = None if batch.source_lengths is None else batch.source.T == PAD

        def attend(query: Tensor) -> Tensor:
            return (self.attention(query.transpose(0, 1), key, padding) @ memory).transpose(0, 1)

        decode = self.decode_feeding if self.shape.decoder == "input-feeding" else self.decode
        x = decode(self.embed(self.target_embedding, batch.target), attend).flatten(0, 1)
        if batch.real is not None:
            x = x.index_select(0, batch.real)
        return self.softmax(self.drop(self.output(x).tanh()))

    def loss(self, batch: Batch, label_smoothing: float = 0.0) -> Tensor:
        return functional.cross_entropy(self(batch), batch.labels, label_smoothing=label_smoothing)
