import json
import os
import signal
import threading
from datetime import timedelta
from pathlib import Path

import nmt_train

from tests.nmt.python.support import CPU, TINY, PackageTest

ENDLESS = TINY | {"train_steps": 10**8}


def weights_of(folder):
    return Path(folder, "last/model.safetensors").read_bytes()


class TrainingTest(PackageTest):
    def test_gives_the_command_lines_run(self):
        run = nmt_train.train(**TINY, output_dir=Path("ours"), residual=False, seed=None)
        self.assertEqual(run, nmt_train.Run(Path("ours"), 6, finished=True))
        self.assertEqual([f"{run}/last", run / "last"], ["ours/last", Path("ours/last")])
        self.command("train", **TINY, output_dir="theirs", residual="false")
        self.assertEqual(weights_of(run), weights_of("theirs"))

    def test_metrics_are_the_logs_objects_and_come_on_the_calling_thread(self):
        Path("more.tsv").write_text("2\tb\n")
        seen = []
        nmt_train.train(
            **TINY,
            output_dir="run",
            valid_tsv=["pairs.tsv", "more.tsv"],
            on_metrics=lambda line: seen.append((line, threading.current_thread())),
        )
        logged = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())
        self.assertEqual(seen, [(line, threading.main_thread()) for line in logged])
        self.assertEqual({line["event"] for line, _ in seen}, {"train", "valid", "valid_set"})

    def test_a_callbacks_exception_saves_a_run_that_then_continues_exactly(self):
        with self.assertRaises(ZeroDivisionError):
            nmt_train.train(**TINY, output_dir="run", on_metrics=lambda _: 1 / 0)
        self.assertEqual(Path("run/last").resolve().name, "step-00000002")
        nmt_train.train(output_dir="run", **CPU)
        self.assertEqual(weights_of("run"), weights_of(nmt_train.train(**TINY, output_dir="whole")))

    def test_ctrl_c_saves_the_run(self):
        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        # It is a Python thread, so it can act only if training has released the GIL.
        ctrl_c = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
        with self.assertRaises(KeyboardInterrupt):
            nmt_train.train(
                **ENDLESS, output_dir="run", on_metrics=lambda _: ctrl_c.ident or ctrl_c.start()
            )
        saved = int(Path("run/last").resolve().name.removeprefix("step-"))
        self.assertEqual(
            nmt_train.train(output_dir="run", train_steps=saved + 1, **CPU).step, saved + 1
        )

    def test_a_time_limit_returns_an_unfinished_run(self):
        run = nmt_train.train(**ENDLESS, output_dir="run", time_limit=timedelta(milliseconds=1))
        self.assertFalse(run.finished)
        self.assertTrue(weights_of(run))

    def test_keywords_win_over_a_config_that_serves_other_commands_too(self):
        Path("run.yaml").write_text("hidden-size: 4\ndropout: 0.5\nhardware: 8xk80\nn-best: 2\n")
        nmt_train.train(config="run.yaml", **TINY, output_dir="ours")
        self.command("train", **TINY, dropout=0.5, output_dir="theirs")
        self.assertEqual(weights_of("ours"), weights_of("theirs"))

    def test_accidents_raise_and_lose_nothing(self):
        weights = weights_of(nmt_train.train(**TINY, output_dir="run"))
        config = Path("run/last/config.json").read_bytes()
        for accident, error, message in [
            ({"dropout": 0.4}, ValueError, "other options"),
            ({"init_from": "run"}, ValueError, "started from random weights"),
            ({"trace": "run/last/config.json"}, ValueError, "would overwrite"),
            ({"learning_rate": 1000}, RuntimeError, "diverged"),
        ]:
            with self.subTest(accident), self.assertRaisesRegex(error, message):
                nmt_train.train(**TINY | {"train_steps": 12} | accident, output_dir="run")
        self.assertEqual(weights_of("run"), weights)
        self.assertEqual(Path("run/last/config.json").read_bytes(), config)

    def test_a_dry_run_writes_nothing(self):
        plan = nmt_train.dry_run(**TINY, output_dir="run")
        self.assertEqual([device["name"] for device in plan["devices"]], ["cpu:0"])
        self.assertFalse(Path("run").exists())

    def test_bad_options_raise_with_the_command_lines_message(self):
        for wrong in [
            {"hiden_size": 8},
            {"dropout": 2},
            {"train_tsv": "nowhere"},
            {"precision": "int8"},
            {"model": "run"},
        ]:
            with self.subTest(wrong), self.assertRaises(ValueError) as caught:
                nmt_train.train(**TINY | wrong)
            printed = self.command("train", status=2, **TINY | wrong)
            self.assertEqual(printed.splitlines()[-1], f"error: {caught.exception}")

    def test_values_that_no_option_takes_raise(self):
        for wrong, error, message in [
            ({"on_metrics": 3}, TypeError, "takes a function"),
            ({"dropout": {}}, TypeError, "dropout is dict"),
            ({"dropout": float("nan")}, ValueError, "--dropout"),
            ({"hidden_size": True}, ValueError, "--hidden-size"),
            ({"hidden_size": [8, 9]}, ValueError, "one value"),
            ({"train_tsv": []}, ValueError, "needs a value"),
            ({"train_tsv": "a\0b"}, ValueError, "zero byte"),
            ({"train_tsv": b"\xff"}, ValueError, "cannot read"),
            ({"dry_run": True}, ValueError, "nmt_train.dry_run"),
        ]:
            with self.subTest(wrong), self.assertRaisesRegex(error, message):
                nmt_train.train(**TINY | wrong)
