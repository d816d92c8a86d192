import io
import json
import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nmt_train import Translator

from tests.nmt.python.support import CPU, MODEL, PackageTest

SOURCES = ["a b", "", "c d e f g a", "b a", "g"]
KEYS = ["index", "text", "score"]


class TranslatorTest(PackageTest):
    def setUp(self):
        super().setUp()
        self.model = Translator(MODEL, **CPU)

    def test_gives_the_command_lines_results(self):
        Path("sources").write_text("\n".join(SOURCES) + "\n")
        files = {"source": "sources", "target": "sources"}
        for precision in ["fp32", "bf16", "int8"]:
            options = {"model": MODEL, "precision": precision, **CPU}
            model = Translator(**options)
            for search in [{}, {"beam_size": 7, "n_best": 3}, {"temperature": 2, "seed": 5}]:
                lines = self.command("translate", "--jsonl", input="sources", **options, **search)
                expected = [tuple(json.loads(x)[key] for key in KEYS) for x in lines.splitlines()]
                found = enumerate(model.search(SOURCES, **search))
                self.assertEqual([(i, *one) for i, some in found for one in some], expected)
            scores = [f"{score:.6f}" for score in model.score(SOURCES, SOURCES)]
            self.assertEqual(scores, self.command("score", **files, **options).split())

    def test_a_calls_options_hold_for_it_alone(self):
        self.assertEqual(self.model.translate(["a b"], max_output_length=1), ["A"])
        self.assertEqual(self.model.translate(["a b"]), ["A B"])

    def test_a_search_takes_prefixes_and_gives_details(self):
        (found,) = self.model.search(["a b"], target_prefixes=["C"], length_penalty=0)[0]
        self.assertEqual(found.tokens, [*found.text.split(), "</s>"])
        self.assertEqual(found.tokens[0], "C")
        self.assertAlmostEqual(sum(found.token_scores), found.score, places=4)
        self.assertEqual(len(found.alignment.split()), len(found.text.split()))
        self.assertTrue(self.model.search(["a b"], max_output_length=1)[0][0].truncated)
        with self.assertRaisesRegex(ValueError, "one for each"):
            self.model.translate(["a", "b"], target_prefixes=["C"])

    def test_samples_repeat_only_with_a_seed(self):
        def draw(**seed):
            return self.model.translate(SOURCES * 4, temperature=3, **seed)

        self.assertEqual(draw(seed=7), draw(seed=7))
        self.assertNotEqual(draw(), draw())
        self.assertNotEqual([draw(seed=7), draw()], [draw(seed=7), draw()])

    def test_takes_a_files_lines_as_they_are_read(self):
        lines = io.StringIO("\ufeffa b\r\n\nb a", newline="")
        self.assertEqual(self.model.translate(lines), ["A B", "", "B A"])

    def test_a_line_break_is_a_space(self):
        self.assertEqual(*self.model.score(["a\nb", "a b"], ["A B"] * 2))
        self.assertEqual(self.model.reply(["c", "a\nb"]), "A B")

    def test_a_calls_attention_maps_count_from_zero(self):
        self.model.translate(SOURCES)
        self.model.translate(["a"], attention_output="maps")
        self.assertCountEqual(
            [path.name for path in Path("maps").iterdir()], ["000000.json", "000000.svg"]
        )

    def test_replies_to_the_last_turn(self):
        self.assertEqual(self.model.reply(["c d", "a b"]), "A B")

    def test_warnings_go_to_the_logger(self):
        with self.assertLogs("nmt_train", "WARNING") as logs:
            self.model.translate(["a", "a b c"], max_input_length=2)
        self.assertIn("sources:2: cropped from 3 tokens", logs.output[0])

    def test_each_may_have_a_logger_of_its_own(self):
        models = {name: Translator(MODEL, logger=logging.getLogger(name), **CPU) for name in "ab"}
        for name, other in "ab", "ba":
            with self.assertLogs(name, "WARNING"), self.assertNoLogs(other):
                models[name].translate(["a b c"], max_input_length=2)

    def test_threads_share_it(self):
        def translate(length):
            return self.model.translate(SOURCES, max_output_length=length)

        lengths = [1, 2, 3, 4] * 25
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(translate, lengths))
        self.assertEqual(together, list(map(translate, lengths)))

    def test_ctrl_c_ends_a_long_call_and_leaves_it_usable(self):
        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            # It would take hours.
            self.model.translate(["a"] * 50000, min_length=9000, max_output_length=9000)
        self.assertEqual(self.model.translate(["a b"]), ["A B"])

    def test_bad_arguments_raise_and_leave_it_usable(self):
        small = Translator(MODEL, memory_limit="2MiB", **CPU)
        for call, error, message in [
            (lambda: Translator(), ValueError, "needs --model"),
            (lambda: Translator("nowhere"), ValueError, "no model folder nowhere"),
            (lambda: Translator(MODEL, memory_limit="1KiB", **CPU), MemoryError, "cpu:0"),
            (lambda: small.translate("a b"), TypeError, "a list of strings"),
            (lambda: small.translate(None), TypeError, "a list of strings"),
            (lambda: small.translate(["a", None]), TypeError, r"sources\[1\] is NoneType"),
            (lambda: small.translate(["\ud800"]), ValueError, "surrogates"),
            (lambda: small.translate(["a"], beam_size=0), ValueError, "--beam-size"),
            (lambda: small.translate(["a"], beams=2), ValueError, "unknown option"),
            (lambda: small.translate(["a"], jsonl=True), ValueError, "only the command has"),
            (lambda: small.translate(["a"], callback=print), TypeError, "on_metrics"),
            (lambda: small.translate(["a"], precision="int8"), ValueError, "cannot change"),
            (lambda: small.translate(["a"], beam_size=1000), MemoryError, "cpu:0"),
            (lambda: small.score(["a"], []), ValueError, "1 lines, but targets has 0"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(error, message):
                call()
            self.assertEqual(small.translate(["a b"]), ["A B"])
