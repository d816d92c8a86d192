"""The command on a terminal: its line of progress, and completion in each shell."""

import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import xml.etree.ElementTree as ET
from pathlib import Path

import nmt_train

from tests.nmt.python.support import MODEL, PackageTest

PROGRAM = Path(nmt_train.__file__).with_name("nmt_train")
TRAIN = "--train-tsv pairs.tsv --valid-tsv pairs.tsv --hidden-size 8 --devices cpu:0 --threads 1"


class TerminalTest(PackageTest):
    def on_terminal(self, line, until, typed=b"", width=50):
        """What the command writes up to a match of `until`."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        environment = os.environ | {"TERM": "xterm"}
        with subprocess.Popen(line, **streams, env=environment, start_new_session=True) as process:
            os.close(theirs)
            os.write(ours, typed)
            screen = ""
            with contextlib.suppress(OSError):  # It has ended.
                while not re.search(until, screen) and select.select([ours], [], [], 100)[0]:
                    screen += os.read(ours, 1 << 16).decode(errors="replace")
            process.kill()
        os.close(ours)
        self.assertRegex(screen, until)
        return screen

    def test_training_shows_one_line_within_the_window(self):
        options = "--train-steps 100000000 --log-every 0 --valid-every 0 --save-every 0"
        screen = self.on_terminal(
            [PROGRAM, *TRAIN.split(), *options.split()], r"(left.*\r\x1b\[K.*){3}"
        )
        lines = screen[screen.rindex("\n") + 1 :].split("\r\x1b[K")[:-1]
        self.assertGreater(len(lines), 2)
        for line in lines:
            self.assertRegex(line, r"^training .* left")
            self.assertLess(len(line), 50)

    def test_translating_a_file_shows_the_time_left(self):
        Path("input").write_text("a b c d e f\n" * 1_000_000)
        line = [PROGRAM, "translate", "--model", MODEL, "--input", "input", "--output", "output"]
        self.on_terminal(
            [*line, "--devices", "cpu:0", "--threads", "1"], r"translating .*\d+% +\w+ left"
        )

    def test_translations_that_a_pipe_brings_to_the_terminal_meet_no_progress(self):
        Path("input").write_text("a b c d e f\n" * 1_000_000)
        line = f"{PROGRAM} translate --model {MODEL} --devices cpu:0 --threads 1 < input"
        screen = self.on_terminal(["sh", "-c", f"timeout 2 {line} | cat; echo done"], "done")
        self.assertNotIn("translating", screen)

    def test_a_pipe_gets_plain_lines_and_the_run_keeps_its_curves(self):
        options = "--time-limit 1.5s --train-steps 100000000 --save-every 0 --valid-every 50"
        line = [PROGRAM, *TRAIN.split(), *options.split(), "--output-dir", "run"]
        log = subprocess.run(line, capture_output=True, env=os.environ | {"TERM": "xterm"}).stderr
        self.assertIn(b"reached --time-limit", log)
        self.assertNotRegex(log, b"[\r\x1b]")
        self.command("train", *TRAIN.split(), train_steps=4, log_every=1, output_dir="short")
        words = " ".join(ET.parse("short/curves.svg").getroot().itertext())
        self.assertRegex(words, r"Training loss: \S+ at step 4 (?s:.*)Validation perplexity")
        Path("short/curves.svg").write_text("<svg>mine</svg>")
        self.command("train", train_steps=5, output_dir="short", devices="cpu:0")
        self.assertEqual(Path("short/curves.svg").read_text(), "<svg>mine</svg>")

    def test_each_shell_completes_commands_options_choices_and_files(self):
        for shell in ("bash", "zsh", "fish"):
            Path(shell).write_text(self.command("completion", shell))
        for start, end in [
            ("transl", "translate"),
            ("serve --api", "serve --api-key-file"),
            ("plan --offload op", "plan --offload optimizer"),
            ("plan --hardware 4xa100-8", "plan --hardware 4xa100-80gb"),
            ("--cell g", "--cell gru"),
            ("bench --dec --round", "bench --dec --rounds"),
            ("train --train-tsv pai", "train --train-tsv pairs.tsv"),
            ("completion z", "completion zsh"),
        ]:
            with self.subTest(start):
                script = f"source fish; complete -C 'nmt_train {start}'"
                offered = subprocess.check_output(["fish", "--no-config", "-c", script], text=True)
                self.assertEqual(offered.split()[0], end.split()[-1])
                for line, setup in [
                    (["bash", "--norc", "-i"], ""),
                    (["zsh", "-fi"], "autoload compinit; compinit -uD; "),
                ]:
                    typed = f'{setup}source ./{line[0]}; nmt_train() {{ echo "<$*>"; }}\n'
                    typed += f"nmt_train {start}\t\n"
                    screen = self.on_terminal(line, r"<[-a-z].*>\r", typed.encode(), width=200)
                    self.assertRegex(screen, f"<{end}=?>")
