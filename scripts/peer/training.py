"""A fast training step: fused Adam, mixed precision, and no wait for the device."""

import ctypes
import time

import torch
from torch import Tensor, nn

from scripts.peer.model import Batch, Seq2Seq
from scripts.peer.workloads import (
    ADAM_BETAS,
    CLIP_NORM,
    DROPOUT,
    LABEL_SMOOTHING,
    WEIGHT_DECAY,
    Shape,
)

DTYPES = {
    "fp32": torch.float32,
    "tf32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
}


def keep_freed_memory() -> None:
    """Otherwise glibc hands large tensors back to the system, and each step faults them in anew."""
    trim_threshold, mmap_max = -1, -4  # from malloc.h
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(mmap_max, 0)


def configure(device: str, precision: str, threads: int) -> None:
    torch.manual_seed(1)
    torch.set_flush_denormal(True)  # before the worker threads start, so that they inherit it
    torch.set_num_threads(threads)
    if device == "cpu":
        keep_freed_memory()
    else:
        torch.cuda.set_device(torch.device(device).index or 0)
        torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
        torch.backends.cudnn.allow_tf32 = precision != "fp32"
        torch.backends.cudnn.benchmark = True


def clock(device: str) -> float:
    """The time in seconds, once the device has finished its work."""
    if device != "cpu":
        torch.cuda.synchronize()
    return time.perf_counter()


def linear_schedule(step: int, warmup_steps: int, last_step: int) -> float:
    """The learning rate's factor at a step, counted from 1."""
    if step <= warmup_steps:
        return step / warmup_steps
    return (last_step - step + 1) / (last_step - warmup_steps)


class Trainer:
    def __init__(self, shape: Shape, device: str, precision: str) -> None:
        self.model = Seq2Seq(shape, DROPOUT).to(device)
        self._parameters = self.model.trained()
        self._optimizer = torch.optim.AdamW(
            self._parameters, betas=ADAM_BETAS, weight_decay=WEIGHT_DECAY, fused=True
        )
        self._device_type = torch.device(device).type
        self._dtype = DTYPES[precision]
        self._scaler = torch.amp.GradScaler(self._device_type, enabled=precision == "fp16")

    def step(self, batch: Batch, learning_rate: float) -> Tensor:
        """Updates the model and returns the loss."""
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.zero_grad()
        mixed = self._dtype != torch.float32
        with torch.autocast(self._device_type, self._dtype if mixed else None, enabled=mixed):
            loss = self.model.loss(batch, LABEL_SMOOTHING)
        self._scaler.scale(loss).backward()
        self.model.clear_unused_gradients()
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self._parameters, CLIP_NORM, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return loss.detach()
