"""Model shapes and the reference workloads, without importing PyTorch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DEFAULT_BINARY = Path(__file__).resolve().parents[2] / "build" / "nmt_train"

# Every workload trains with Adam and these.
DROPOUT = 0.2
LABEL_SMOOTHING = 0.1
CLIP_NORM = 5.0
ADAM_BETAS = (0.9, 0.98)
WEIGHT_DECAY = 0.4

NORM_AND_SCALE: dict[str, Any] = {"norm": "rms", "scale_embeddings": True}  # nmt_train's defaults


@dataclass(frozen=True)
class Shape:
    """The "model" object of a checkpoint's config.json. Defaults are those of format 1."""

    source_vocab_size: int
    target_vocab_size: int
    embedding_size: int
    hidden_size: int
    encoder_layers: int
    decoder_layers: int
    attention: str = "additive"
    tie_embeddings: str = "none"
    cell: str = "lstm"
    encoder: str = "gnmt"
    decoder: str = "gnmt"
    residual: bool = True
    norm: str = "none"
    scale_embeddings: bool = False

    @property
    def reverse_layers(self) -> int:
        return {"gnmt": 1, "unidirectional": 0, "bidirectional": self.encoder_layers}[self.encoder]

    @property
    def memory_size(self) -> int:
        return self.hidden_size * (2 if self.reverse_layers == self.encoder_layers else 1)

    def encoder_input_size(self, layer: int) -> int:
        if layer == 0:
            return self.embedding_size
        return self.hidden_size * (2 if layer == self.reverse_layers else 1)

    def decoder_input_size(self, layer: int) -> int:
        reads_context = (layer == 0) == (self.decoder == "input-feeding")
        size = self.embedding_size if layer == 0 else self.hidden_size
        return size + (self.memory_size if reads_context else 0)


@dataclass(frozen=True)
class Workload:
    layers: int  # in each stack
    hidden_size: int
    vocab_size: int
    batch_size: int
    length: int  # of every source and target, with </s>
    steps: int  # timed in each round
    choices: dict[str, Any] = field(default_factory=NORM_AND_SCALE.copy)  # of its Shape

    @property
    def shape(self) -> Shape:
        vocab, width = self.vocab_size, self.hidden_size
        return Shape(vocab, vocab, width, width, self.layers, self.layers, **self.choices)

    @property
    def flops_per_target_token(self) -> int:
        """Six for each matrix weight outside the embeddings: two forward and four backward."""
        shape, hidden = self.shape, self.hidden_size
        both_ways = (*range(shape.reverse_layers), *range(self.layers))
        inputs = [shape.encoder_input_size(i) for i in both_ways]
        inputs += [shape.decoder_input_size(i) for i in range(self.layers)]
        gates = 3 if shape.cell == "gru" else 4
        cells = sum(gates * hidden * (size + hidden) for size in inputs)
        attention = hidden * (shape.memory_size + hidden + 1)
        output = hidden * (hidden + shape.memory_size + self.vocab_size)
        return 6 * (cells + attention + output)


WORKLOADS = {
    "tiny": Workload(2, 32, 100, batch_size=8, length=6, steps=5),  # only checks the set-up
    "small": Workload(2, 256, 8_000, batch_size=64, length=16, steps=20),
    "medium": Workload(4, 512, 32_000, batch_size=64, length=25, steps=3),
    # tf-seq2seq's nmt_small.yml, as import-config converts it
    "nmt-small": Workload(
        1,
        128,
        8_000,
        batch_size=16,
        length=16,
        steps=100,
        choices={"cell": "gru", "decoder": "input-feeding", "attention": "dot"},
    ),
    "gnmt": Workload(4, 1_024, 32_320, batch_size=128, length=28, steps=50),
    "gnmt-384": Workload(4, 1_024, 32_320, batch_size=384, length=28, steps=30),
    "huge-cpu": Workload(2, 4_096, 30_000, batch_size=8, length=10, steps=2),
    "huge-gpu": Workload(2, 4_096, 30_000, batch_size=64, length=50, steps=10),
}


def flags(**options: object) -> list[str]:
    """Command-line arguments: flags(batch_size=4) is ["--batch-size", "4"]. None is left out."""
    words = []
    for name, value in options.items():
        values = value if isinstance(value, list | tuple) else [] if value is None else [value]
        if values:
            words += ["--" + name.replace("_", "-"), *map(str, values)]
    return words
