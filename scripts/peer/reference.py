"""Write the values in tests/peer that scripts.peer.compare checks nmt_train against.

PyTorch computes them in double precision; tensors are rounded to fp32 when saved. The corpus is one
ragged batch, so one step of SGD changes every tensor by its gradient times the learning rate.
"""

import argparse
import copy
import json
import math
import random
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from scripts.peer.checkpoint import FORMAT_VERSION
from scripts.peer.compare import CASES_FOLDER
from scripts.peer.model import Batch, Pair, Seq2Seq, make_batch
from scripts.peer.training import linear_schedule
from scripts.peer.workloads import NORM_AND_SCALE, Shape

SPECIAL_TOKENS = ["<pad>", "<unk>", "<s>", "</s>"]
WORDS = {"source": "abcdefg", "target": "fghijklmn"}
# Seven sentences divide evenly among no replicas or micro-batches.
LENGTHS = {"source": (9, 1, 4, 7, 3, 11, 5), "target": (6, 3, 10, 1, 4, 8, 7)}
# The mean of each query's largest attention weight. It would be about 0.2 if attention were flat;
# near 1 the softmax would saturate and pass back no gradient.
ATTENTION_PEAK = (0.45, 0.9)


@dataclass(frozen=True)
class Recipe:
    """Options of nmt_train train."""

    optimizer: str
    learning_rate: float
    clip_norm: float = 0
    train_steps: int = 1
    warmup_steps: int = 0
    lr_schedule: str = "constant"
    decay_start: int = 0
    halve_every: int = 1
    adam_betas: tuple[float, float] = (0.9, 0.999)
    adam_epsilon: float = 1e-8
    weight_decay: float = 0
    loss_normalization: str = "tokens"
    freeze: tuple[str, ...] = ()


RECIPES = {
    # The rate is large so that the change is not lost in the rounding of the fp32 weights.
    "gradient": Recipe("sgd", 1024),
    # Adam hides the scale of a gradient, so clipping is also checked with SGD.
    "clipped-sgd": Recipe("sgd", 16384, clip_norm=0.1),
    "adam": Recipe("adam", 0.01, 0.1, train_steps=5, warmup_steps=2, lr_schedule="linear"),
    "adamw": Recipe(
        "adam",
        0.01,
        train_steps=5,
        lr_schedule="halving",
        decay_start=1,
        halve_every=2,
        adam_betas=(0.8, 0.9),
        adam_epsilon=1e-3,
        weight_decay=0.5,
    ),
    "frozen": Recipe(
        "sgd",
        0.05,
        train_steps=2,
        weight_decay=0.5,
        loss_normalization="sentences",
        freeze=("source_embedding", "encoder.0.weight", "softmax.weight"),
    ),
}


@dataclass(frozen=True)
class Case:
    attention: str
    tie_embeddings: str
    encoder_layers: int
    decoder_layers: int
    embedding_size: int
    hidden_size: int
    label_smoothing: float
    recipes: tuple[str, ...] = ("gradient",)
    choices: dict[str, Any] = field(default_factory=dict)  # those that format 1 lacks

    @property
    def name(self) -> str:
        kinds = [choice for choice in self.choices.values() if isinstance(choice, str)]
        return "-".join([self.attention, self.tie_embeddings, *kinds])


CASES = [
    Case("additive", "none", 2, 2, 3, 3, 0.0, ("gradient", "adam")),
    Case("additive", "target", 4, 3, 2, 3, 0.1),
    Case("additive", "all", 1, 1, 3, 4, 0.1, ("gradient", "clipped-sgd")),
    Case("general", "none", 1, 1, 3, 5, 0.1),
    Case("general", "target", 3, 4, 4, 3, 0.0),
    Case("general", "all", 1, 3, 5, 2, 0.2, ("gradient", "adam")),
    Case(
        "dot",
        "none",
        1,
        1,
        3,
        4,
        0.0,
        ("gradient", "adamw"),
        {"cell": "gru", "decoder": "input-feeding"},
    ),
    Case(
        "additive",
        "none",
        3,
        3,
        3,
        3,
        0.1,
        ("gradient", "frozen"),
        {"cell": "gru", "encoder": "bidirectional"},
    ),
    Case(
        "dot", "target", 2, 3, 3, 4, 0.1, choices={"encoder": "unidirectional", "residual": False}
    ),
    Case(
        "general",
        "all",
        2,
        3,
        3,
        3,
        0.1,
        choices={"encoder": "bidirectional", "decoder": "input-feeding"},
    ),
    Case("additive", "all", 4, 3, 5, 6, 0.1, ("gradient", "adam"), NORM_AND_SCALE),
    Case("general", "none", 1, 2, 4, 3, 0.0, choices={"norm": "rms"}),
    Case(
        "dot",
        "target",
        3,
        3,
        3,
        4,
        0.1,
        choices={"cell": "gru", "encoder": "bidirectional", "decoder": "input-feeding"}
        | NORM_AND_SCALE,
    ),
]


def attention_peak(model: Seq2Seq, batch: Batch) -> float:
    weights: list[Tensor] = []
    with model.attention.register_forward_hook(lambda _, __, output: weights.append(output)):
        model(batch)
    return float(torch.cat(weights, 1).detach().amax(2).T.flatten()[batch.real].mean())


def make_model(shape: Shape, batch: Batch) -> Seq2Seq:
    """In fp32, with weights large enough that every layer affects the loss."""
    torch.manual_seed(1)
    model = Seq2Seq(shape)
    tensors = model.tensors()
    for name, tensor in tensors.items():
        is_linear = tensor.dim() == 2 and "embedding" not in name
        nn.init.normal_(tensor.detach(), std=2 / math.sqrt(tensor.shape[1]) if is_linear else 0.7)
    sharpness = tensors.get("attention.score.weight", tensors["attention.key.weight"]).detach()
    for _ in range(20):
        if ATTENTION_PEAK[0] < attention_peak(model, batch) < ATTENTION_PEAK[1]:
            return model
        sharpness *= 1.5
    raise SystemExit(f"error: attention is flat or saturated in {shape}")


def train(model: Seq2Seq, batch: Batch, recipe: Recipe, smoothing: float) -> dict[str, list[float]]:
    """Updates the model, and returns each step's metrics."""
    for name, tensor in model.tensors().items():
        if name.startswith(recipe.freeze):
            tensor.requires_grad_(False)
    parameters, decay = model.trained(), recipe.weight_decay
    optimizer = (
        torch.optim.AdamW(
            parameters, betas=recipe.adam_betas, eps=recipe.adam_epsilon, weight_decay=decay
        )
        if recipe.optimizer == "adam"
        else torch.optim.SGD(parameters, weight_decay=decay)
    )
    per_sentence = recipe.loss_normalization == "sentences"
    metrics: dict[str, list[float]] = {"loss": [], "grad_norm": []}
    for step in range(1, recipe.train_steps + 1):
        rate = recipe.learning_rate
        if recipe.lr_schedule == "linear":
            rate *= linear_schedule(step, recipe.warmup_steps, recipe.train_steps)
        if recipe.lr_schedule == "halving":
            rate /= 2 ** (max(step - 1 - recipe.decay_start, 0) // recipe.halve_every)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        loss = model.loss(batch, smoothing)
        (loss * (len(batch.labels) / batch.source.shape[1] if per_sentence else 1)).backward()
        model.clear_unused_gradients()
        norm = nn.utils.clip_grad_norm_(parameters, recipe.clip_norm or math.inf).item()
        assert norm > recipe.clip_norm, "the gradient is too small to be clipped"
        optimizer.step()
        metrics["loss"].append(loss.item())
        metrics["grad_norm"].append(norm)
    return metrics


def write_json(path: Path, value: dict[str, Any]) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_case(case: Case, corpus: dict[str, list[list[str]]]) -> None:
    folder = CASES_FOLDER / case.name
    folder.mkdir(exist_ok=True)
    fields = {name: x for name, x in asdict(case).items() if name in Shape.__annotations__}
    ids = {}
    for side, sentences in corpus.items():
        words = "".join(WORDS.values()) if case.tie_embeddings == "all" else WORDS[side]
        vocabulary = SPECIAL_TOKENS + sorted(set(words))
        (folder / f"{side}.vocab").write_text("\n".join(vocabulary) + "\n")
        fields[f"{side}_vocab_size"] = len(vocabulary)
        ids[side] = [[vocabulary.index(word) for word in sentence] for sentence in sentences]
    pairs: list[Pair] = list(zip(ids["source"], ids["target"], strict=True))
    batch = make_batch(pairs)

    shape = Shape(**fields, **case.choices)
    model = make_model(shape, batch)
    version, described = (FORMAT_VERSION, asdict(shape)) if case.choices else (1, fields)
    write_json(folder / "config.json", {"format_version": version, "model": described})
    save_file(
        {name: x.detach().clone() for name, x in model.tensors().items()},
        folder / "model.safetensors",
    )

    before = model.double().tensors()
    singles = [make_batch([pair]) for pair in pairs]
    scores = [-model.loss(single).item() * len(single.labels) for single in singles]
    runs = {}
    for name in case.recipes:
        trained = copy.deepcopy(model)
        metrics = train(trained, batch, RECIPES[name], case.label_smoothing)
        options = {"batch_size": len(pairs), "label_smoothing": case.label_smoothing, "dropout": 0}
        runs[name] = {"options": asdict(RECIPES[name]) | options, "metrics": metrics}
        changes = {key: (after - before[key]).float() for key, after in trained.tensors().items()}
        save_file(changes, folder / f"{name}.safetensors")
    write_json(folder / "expected.json", {"scores": scores, "runs": runs})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="their folders' names; default: all")
    names = parser.parse_args().cases
    torch.set_num_threads(1)
    generator = random.Random(1)
    corpus = {side: [generator.choices(WORDS[side], k=n) for n in LENGTHS[side]] for side in WORDS}
    for side, sentences in corpus.items():
        (CASES_FOLDER / f"{side}.txt").write_text("".join(" ".join(s) + "\n" for s in sentences))
    for case in CASES:
        if case.name in names or not names:
            write_case(case, corpus)


if __name__ == "__main__":
    main()
