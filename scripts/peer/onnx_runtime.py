"""Greedy decoding beside ONNX Runtime's on the exported model, in turn on the same cores.

    python -m scripts.peer.onnx_runtime MODEL INPUT

It needs nmt_train[onnx], onnxruntime and sentencepiece, and a model of subwords. Both sides go from
text to text, and take a file in batches of 64 sentences of like length.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nmt_train
import nmt_train.onnx
import numpy as np
import onnxruntime
import sentencepiece
from onnxruntime.quantization import QuantType, quantize_dynamic

BATCH = 64
TIMED_ALONE = 200
END = 3

Translate = Callable[[list[str]], list[str]]


def onnx_translator(graph: Path, threads: int) -> Translate:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options)
    pieces = sentencepiece.SentencePieceProcessor(str(graph.with_name("sentencepiece.model")))

    def translate(lines: list[str]) -> list[str]:
        sources = [[*pieces.encode(line), END] for line in lines]
        order = sorted(range(len(lines)), key=lambda i: len(sources[i]))
        texts = [""] * len(lines)
        for first in range(0, len(order), BATCH):
            chosen = order[first : first + BATCH]
            longest = len(sources[chosen[-1]])
            batch = np.array([sources[i] + [0] * (longest - len(sources[i])) for i in chosen])
            for i, row in zip(
                chosen, session.run(None, {"source": batch})[0].tolist(), strict=True
            ):
                texts[i] = " ".join(pieces.decode(row).split())
        return texts

    return translate


def measure(translate: Translate, lines: list[str]) -> tuple[float, float]:
    """Sentences a second for the file, and milliseconds for one sentence."""
    time.sleep(0.3)  # The other side's threads stop spinning.
    start = time.perf_counter()
    translate(lines)
    middle = time.perf_counter()
    for line in lines[:TIMED_ALONE]:
        translate([line])
    alone = (time.perf_counter() - middle) / len(lines[:TIMED_ALONE])
    return len(lines) / (middle - start), 1e3 * alone


def compare(ours: Translate, theirs: Translate, lines: list[str], rounds: int) -> dict[str, Any]:
    equal = sum(a == b for a, b in zip(ours(lines), theirs(lines), strict=True))
    results = [(*measure(ours, lines), *measure(theirs, lines)) for _ in range(rounds)]
    own_rate, own_ms, rate, ms = (
        statistics.median(column) for column in zip(*results, strict=True)
    )
    return {
        "equal translations": equal,
        "sentences/s": [round(own_rate), round(rate), round(own_rate / rate, 2)],
        "ms alone": [round(own_ms, 2), round(ms, 2), round(ms / own_ms, 2)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("input", type=Path, help="a sentence on each line")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    lines = arguments.input.read_text().splitlines()
    print("nmt_train, ONNX Runtime, and the ratio")
    with tempfile.TemporaryDirectory() as scratch:
        folder = nmt_train.onnx.export_onnx(arguments.model, scratch)
        graphs = {"fp32": folder / "greedy.onnx", "int8": folder / "int8.onnx"}
        # Without VNNI, ONNX Runtime's sums saturate unless the weights have 7 bits.
        quantize_dynamic(
            *graphs.values(),
            weight_type=QuantType.QInt8,
            reduce_range=True,
            extra_options={"EnableSubgraph": True},
        )
        for precision, graph in graphs.items():
            ours = nmt_train.Translator(
                arguments.model,
                devices="cpu:0",
                threads=arguments.threads,
                precision=precision,
                beam_size=1,
                split_sentences="false",
            )
            theirs = onnx_translator(graph, arguments.threads)
            print(precision, json.dumps(compare(ours.translate, theirs, lines, arguments.rounds)))


if __name__ == "__main__":
    main()
