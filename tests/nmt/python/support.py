import contextlib
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND = Path("nmt/python/command.py").read_text()
# It writes its source in capitals.
MODEL = Path("tests/nmt/commands/format-1/checkpoints/step-00000010").resolve()
CPU = {"devices": "cpu:0", "threads": 1}
TINY = {
    "train_tsv": "pairs.tsv",
    "tokenizer": "whitespace",
    "hidden_size": 8,
    "train_steps": 6,
    "log_every": 2,
    "save_every": 0,
    "valid_every": 0,
    **CPU,
}


class PackageTest(unittest.TestCase):
    """Each test runs in an empty folder but for pairs.tsv."""

    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback(os.chdir, Path.cwd())
        os.chdir(folder)
        Path("pairs.tsv").write_text("1\ta\n2 1\tb a\n")

    def command(self, name, *words, text="", status=0, **options):
        flags = [f"--{option}={value}" for option, value in options.items()]
        line = [sys.executable, "-c", COMMAND, name, *words, *flags]
        done = subprocess.run(line, input=text, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status else done.stdout

    def script(self, text):
        """Runs in an interpreter of its own, which must end well and in silence."""
        names = f"MODEL, CPU, TINY = {str(MODEL)!r}, {CPU}, {TINY}\n"
        done = subprocess.run(
            [sys.executable, "-c", names + text], capture_output=True, text=True, timeout=200
        )
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout
