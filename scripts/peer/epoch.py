"""Time the first epoch of the Multi30k recipe in PyTorch.

The shape and the SentencePiece model come from an nmt_train checkpoint; the weights start afresh.
"""

import argparse
import gzip
import math
import os
import random
from pathlib import Path

import torch
from sentencepiece import SentencePieceProcessor

from scripts.peer.checkpoint import find_checkpoint, read_shape
from scripts.peer.model import Pair, Seq2Seq, make_batch
from scripts.peer.training import DTYPES, Trainer, clock, configure, linear_schedule

# The defaults for Multi30k.
BATCH_SIZE = 64
LEARNING_RATE = 0.003
WARMUP_STEPS = 200
EPOCHS = 9

POOL_SIZE = 100 * BATCH_SIZE


def read_pairs(stem: Path, pieces: SentencePieceProcessor) -> list[Pair]:
    sides = []
    for language in ("en", "de"):
        with gzip.open(f"{stem}.{language}.gz", "rt", encoding="utf-8", newline="\n") as lines:
            sides.append(pieces.encode([line.strip() for line in lines]))
    return list(zip(sides[0], sides[1], strict=True))


def cut_batches(pairs: list[Pair]) -> list[list[Pair]]:
    """Batches in random order, cut from pools that are sorted by length."""
    generator = random.Random(1)
    shuffled = generator.sample(pairs, len(pairs))
    batches = []
    for start in range(0, len(shuffled), POOL_SIZE):
        pool = sorted(shuffled[start : start + POOL_SIZE], key=lambda p: (len(p[1]), len(p[0])))
        batches += [pool[i : i + BATCH_SIZE] for i in range(0, len(pool), BATCH_SIZE)]
    generator.shuffle(batches)
    return batches


def perplexity(model: Seq2Seq, pairs: list[Pair], device: str) -> float:
    batches = [make_batch(batch, device) for batch in cut_batches(pairs)]
    model.eval()
    with torch.no_grad():
        total = sum(model.loss(batch).item() * len(batch.labels) for batch in batches)
    return math.exp(total / sum(len(batch.labels) for batch in batches))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a checkpoint or run folder")
    parser.add_argument("--data-dir", type=Path, default=Path("data/multi30k"))
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--precision", choices=DTYPES, default="fp32")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--steps", type=int, help="stop after this many")
    options = parser.parse_args()

    configure(options.device, options.precision, options.threads)
    checkpoint = find_checkpoint(options.model)
    pieces = SentencePieceProcessor(model_file=str(checkpoint / "sentencepiece.model"))
    epoch = cut_batches(read_pairs(options.data_dir / "train", pieces))
    batches = [make_batch(pairs, options.device) for pairs in epoch[: options.steps]]
    trainer = Trainer(read_shape(checkpoint), options.device, options.precision)

    start = clock(options.device)
    for step, batch in enumerate(batches, 1):
        factor = linear_schedule(step, WARMUP_STEPS, last_step=EPOCHS * len(epoch))
        trainer.step(batch, LEARNING_RATE * factor)
    seconds = clock(options.device) - start

    speed = sum(len(batch.labels) for batch in batches) / seconds
    print(f"{len(batches)} of {len(epoch)} steps in {seconds:.1f} s, {speed:,.0f} target tokens/s")
    valid = read_pairs(options.data_dir / "val", pieces)
    print(f"validation perplexity {perplexity(trainer.model, valid, options.device):.1f}")


if __name__ == "__main__":
    main()
