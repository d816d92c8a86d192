"""ONNX Runtime gives the library's results for each model of the family."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import nmt_train
import nmt_train.onnx
import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file, save_file

from tests.nmt.python.support import CPU, MODEL, PackageTest

EXAMPLE = Path("examples/onnx_translate.py").resolve()
# Random weights, which PyTorch's results are checked with too.
FAMILY = sorted(path.parent.resolve() for path in Path("tests/peer").glob("*/config.json"))
END = 3


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def padded(rows):
    return np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])


class OnnxTest(PackageTest):
    def check(self, model):
        shutil.rmtree("graphs", ignore_errors=True)
        folder = nmt_train.onnx.export_onnx(model, "graphs")
        for name in ("greedy", "encoder", "decoder"):
            onnx.checker.check_model(folder / f"{name}.onnx", full_check=True)
        tokens = json.loads((folder / "tokens.json").read_text())
        draw = random.Random(1)
        words = range(END + 1, len(tokens["source"]))
        sources = [[*draw.choices(words, k=length), END] for length in (5, 1, 9, 3, 7)]
        lines = [" ".join(tokens["source"][i] for i in source[:-1]) for source in sources]
        translator = nmt_train.Translator(model, **CPU, beam_size=1, split_sentences="false")
        expected = [found[0] for found in translator.search(lines)]
        targets = [[tokens["target"].index(token) for token in one.tokens] for one in expected]

        (found,) = session(folder / "greedy.onnx").run(None, {"source": padded([*sources, [END]])})
        self.assertEqual(found.tolist(), padded([*targets, [END]]).tolist())

        names = ["memory", "keys", "padding", "state"]
        encoded = session(folder / "encoder.onnx").run(names, {"source": padded(sources)})
        inputs = dict(zip(names, encoded, strict=True), token=np.full(len(sources), 2))
        decoder = session(folder / "decoder.onnx")
        for time, column in enumerate(padded(targets).T):
            scores, inputs["state"], attention = decoder.run(None, inputs)
            inputs["token"] = column
            self.assertFalse(attention[inputs["padding"]].any())
            for row in np.flatnonzero(column):
                wanted = expected[row].token_scores[time]
                self.assertAlmostEqual(scores[row, column[row]], wanted, delta=1e-4)

    def test_every_model_of_the_family(self):
        self.assertGreater(len(FAMILY), 10)
        for model in [*FAMILY, MODEL]:
            # Some have weights so large that fp32's own rounding grows to 1e-4 in a long output.
            shutil.rmtree("model", ignore_errors=True)
            path = nmt_train.export(model, "model") / "model.safetensors"
            save_file({name: 0.5 * values for name, values in load_file(path).items()}, path)
            with self.subTest(model.name):
                self.check("model")

    def test_choices_in_every_pairing(self):
        draw = random.Random(2)
        choices = {
            "cell": ["lstm", "gru"],
            "encoder": ["gnmt", "unidirectional", "bidirectional"],
            "decoder": ["gnmt", "input-feeding"],
            "attention": ["additive", "general", "dot"],
            "tie_embeddings": ["none", "target", "all"],
            "norm": ["rms", "none"],
            "scale_embeddings": [True, False],
            "residual": [True, False],
            "encoder_layers": [1, 2, 3],
            "decoder_layers": [1, 2, 4],
            "no_repeat_ngram": [0, 1, 2, 3],
            "min_length": [0, 6],
            "max_output_length": [None, 7],
        }
        pairs = [(" ".join(draw.choices("abcdef", k=4)), " ".join("GHI" * 5))] * 2
        for number in range(24):
            options = {name: draw.choice(values) for name, values in choices.items()}
            with self.subTest(**options):
                run = nmt_train.train(
                    train_pairs=pairs,
                    output_dir=f"run{number}",
                    tokenizer="whitespace",
                    hidden_size=8,
                    embedding_size=6,
                    train_steps=3,
                    learning_rate=0.1,
                    **CPU,
                    **options,
                )
                self.check(run)

    def test_a_large_models_weights_lie_beside_its_graphs(self):
        with mock.patch.object(nmt_train.onnx, "MOST_BYTES_INSIDE", 0):
            self.check(FAMILY[0])
        self.assertTrue(Path("graphs/greedy.data").is_file())

    def test_the_example_translates_as_the_command_does(self):
        lines = ["a dog runs", "the cat sits", "a cat runs fast"]
        run = nmt_train.train(
            train_pairs=[(line, line[::-1]) for line in lines * 3],
            output_dir="run",
            tokenizer="sentencepiece",
            hidden_size=16,
            train_steps=40,
            save_every=0,
            **CPU,
        )
        command = [sys.executable, "-m", "nmt_train.onnx", run, "graphs"]
        subprocess.run(command, check=True, capture_output=True)
        text = "\n".join(lines) + "\n"
        found = subprocess.check_output(
            [sys.executable, EXAMPLE, "graphs"], input="\ufeff" + text, text=True
        )
        options = {"model": run, "beam_size": 1, **CPU}
        self.assertEqual(found, self.command("translate", text=text, **options))

        again = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(again.returncode, 2)
        self.assertIn("overwrites nothing", again.stderr)
