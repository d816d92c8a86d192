"""Reads nmt_train's checkpoints."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file

from scripts.peer.model import Seq2Seq
from scripts.peer.workloads import Shape

FORMAT_VERSION = 3


def find_checkpoint(model: Path) -> Path:
    """A checkpoint folder itself, or a run folder's best checkpoint, else its last."""
    for folder in (model, model / "best", model / "last"):
        if (folder / "model.safetensors").is_file():
            return folder
    raise SystemExit(f"error: {model} is neither a checkpoint nor a run that has saved one")


def read_shape(checkpoint: Path) -> Shape:
    config = json.loads((checkpoint / "config.json").read_text(encoding="utf-8"))
    if config["format_version"] > FORMAT_VERSION:
        raise SystemExit(f"error: {checkpoint} has the newer format {config['format_version']}")
    return Shape(**config["model"])


def load_model(checkpoint: Path) -> Seq2Seq:
    """The model on the CPU in fp32, without dropout."""
    model = Seq2Seq(read_shape(checkpoint))
    tensors, stored = model.tensors(), load_file(checkpoint / "model.safetensors")
    expected = {(name, tuple(tensor.shape)) for name, tensor in tensors.items()}
    found = {(name, tuple(tensor.shape)) for name, tensor in stored.items()}
    if found != expected:
        raise SystemExit(
            f"error: {checkpoint} does not match its config.json: "
            f"it lacks {sorted(expected - found)} and has {sorted(found - expected)}"
        )
    with torch.no_grad():
        for name, tensor in tensors.items():
            tensor.copy_(stored[name])
    return model
