"""nmt_train against the values that scripts.peer.reference computed with PyTorch."""

import json
import math
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = os.environ.get("NMT_TRAIN", "build/nmt_train")


def compare(*arguments):
    # -S hides installed packages.
    command = [sys.executable, "-BS", "-m", "scripts.peer.compare", "--binary", PROGRAM, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


class PeerTest(unittest.TestCase):
    def test_every_case_agrees_on_every_layout(self):
        done = compare()
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertIn("\n128 passed, 0 failed", done.stdout)

    def test_each_kind_of_wrong_value_fails(self):
        with tempfile.TemporaryDirectory() as folder:
            case = shutil.copytree("tests/peer/additive-none", Path(folder, "case"))
            expected = json.loads((case / "expected.json").read_text())
            expected["scores"][0] *= 1.001
            expected["runs"]["adam"]["metrics"]["loss"][-1] *= 1.01
            expected["runs"]["adam"]["metrics"]["grad_norm"][0] = math.nan
            (case / "expected.json").write_text(json.dumps(expected))
            data = (case / "gradient.safetensors").read_bytes()
            (last,) = struct.unpack("<f", data[-4:])
            (case / "gradient.safetensors").write_bytes(data[:-4] + struct.pack("<f", last * 1.01))
            done = compare(case, "--layout=--devices cpu:0")
        self.assertEqual(done.returncode, 1, done.stdout)
        self.assertRegex(done.stdout, r"score .* FAILED: scores \S+\n")
        self.assertRegex(done.stdout, r"gradient .* FAILED: target_embedding.weight \S+\n")
        self.assertRegex(done.stdout, r"adam .* FAILED: loss \S+, grad_norm inf\n")
