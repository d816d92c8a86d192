"""Every example config, and the script that measures the dialogue example."""

import gzip
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = os.environ.get("NMT_TRAIN", "build/nmt_train")
CPU = ("--devices", "cpu:0", "--threads", "1")

# The hardware that each is meant for, and the devices that it must keep busy there.
PLANS = {
    "dailydialog.yaml": (CPU, 1),
    "dialogue-4096.yaml": (("--hardware", "4xv100-16gb"), 4),
    "gnmt-8gpu.yaml": (("--hardware", "8xa100-80gb"), 8),
    "multi30k-best.yaml": (CPU, 1),
    "multi30k.yaml": (CPU, 1),
    "quickstart.yaml": (CPU, 1),
}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()))


class ExamplesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def output_of(self, *command: str | Path) -> str:
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_each_has_a_plan_on_its_hardware(self) -> None:
        self.assertCountEqual([path.name for path in Path("examples").glob("*.yaml")], PLANS)
        for name, (hardware, devices) in PLANS.items():
            with self.subTest(name):
                config = Path("examples", name)
                plan = json.loads(
                    self.output_of(PROGRAM, "plan", "--config", config, "--json", *hardware)
                )
                busy = [device for device in plan["devices"] if device["busy"] > 0]
                self.assertEqual(len(busy), devices)

    def test_each_trains_and_decodes_when_narrowed(self) -> None:
        shutil.copytree("examples", self.folder / "examples")
        write(self.folder / "text", "good day\n")
        for config in sorted((self.folder / "examples").glob("*.yaml")):
            files = re.findall(r"^(?:train|valid)-(\w+): (\.\./.+)$", config.read_text(), re.M)
            for kind, path in files:
                line = '["good day", "hello"]\n' if kind == "dialogues" else "good day\n"
                write((config.parent / path).resolve(), line)
            data = [f"--train-{side}={self.folder}/text" for side in ("source", "target")]
            run = self.folder / config.stem
            with self.subTest(config.name):
                self.output_of(
                    *(PROGRAM, "--config", config, "--output-dir", run, *CPU),
                    *("--hidden-size=8", "--train-steps=2", *([] if files else data)),
                )
                answer = self.output_of(
                    PROGRAM, "translate", "--model", run, "--input", self.folder / "text", *CPU
                )
                self.assertEqual(answer.count("\n"), 1)

    def test_the_dialogue_report(self) -> None:
        train, valid = self.folder / "train.txt.gz", self.folder / "validation.txt.gz"
        write(train, "a __eou__ x __eou__\nb __eou__ y y __eou__\n" * 8)
        write(valid, "a  __eou__ x __eou__\n" + "a a __eou__ x\nb b __eou__ y y\n" * 4)
        write(self.folder / "unseen", "a a __eou__ x\nb b __eou__ y y\n")
        run = self.folder / "run"
        self.output_of(
            *(PROGRAM, "--train-dialogues", train, "--valid-dialogues", self.folder / "unseen"),
            *("--output-dir", run, "--tokenizer=whitespace", "--hidden-size=16", "--dropout=0"),
            *("--train-steps=80", "--valid-every=0", "--save-every=0", "--warmup-steps=0"),
            *("--learning-rate=0.03", "--num-layers=1", *CPU),
        )
        report = self.output_of(
            sys.executable,
            "scripts/dialogue_report.py",
            run,
            self.folder,
            "--program",
            PROGRAM,
            *CPU,
        )
        figures = {name: float(x) for name, x in re.findall(r"^(.+?): (\d+\.\d+)", report, re.M)}
        self.assertIn("conversations: 8 of 9", report)
        logged = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
        self.assertAlmostEqual(figures["perplexity"], logged["perplexity"], delta=0.006)
        # Training has 8 x, 16 y and 16 ends, and there are 6 tokens that can come.
        unigram = math.prod([46 / 9, *[46 / 17] * 4]) ** (1 / 5)
        self.assertAlmostEqual(figures["unigram perplexity"], unigram, delta=0.006)
        self.assertGreater(figures["perplexity with shuffled contexts"], figures["perplexity"])
        self.assertRegex(report, r"beam of 5: distinct-1 0\.167, distinct-2 0\.250, 2 different")
