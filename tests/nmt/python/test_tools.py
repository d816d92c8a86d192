"""evaluate, export, and training from pairs in memory."""

import json
import shutil
from pathlib import Path

import nmt_train

from tests.nmt.python.support import CPU, MODEL, TINY, PackageTest

FAMILY = sorted(path.parent.resolve() for path in Path("tests/peer").glob("*/config.json"))
SOURCES = Path("tests/peer/source.txt").read_text().splitlines()
HYPOTHESES = ["the cat sat on a mat", "A dog runs in the park today"]
REFERENCES = ["the cat sat on the mat", "a dog runs in the park"]
OPTIONS = {name: value for name, value in TINY.items() if name != "train_tsv"}


class EvaluateTest(PackageTest):
    def test_lists_and_files_give_the_commands_object(self):
        Path("out").write_text("\n".join(HYPOTHESES))
        Path("ref").write_text("\n".join(REFERENCES))
        files = {"hypotheses": "out", "references": "ref", "baseline": "ref"}
        expected = json.loads(self.command("evaluate", "--json", "--lowercase", **files))
        self.assertEqual(nmt_train.evaluate(**files, lowercase=True), expected)
        found = nmt_train.evaluate(
            HYPOTHESES, iter(REFERENCES), baseline=REFERENCES, lowercase=True
        )
        self.assertEqual(found, expected)

    def test_a_file_is_read_in_the_given_encoding(self):
        Path("ref").write_text("die Tür\n", encoding="latin1")
        self.assertEqual(nmt_train.evaluate(["die Tür"], "ref", encoding="latin1")["accuracy"], 100)

    def test_several_references_are_several_lists(self):
        self.assertEqual(nmt_train.evaluate(HYPOTHESES, [REFERENCES, HYPOTHESES])["accuracy"], 100)
        with self.assertRaisesRegex(ValueError, r"2 lines, but references\[0\] has 1"):
            nmt_train.evaluate(HYPOTHESES, [[line] for line in REFERENCES])

    def test_a_misspelt_option_is_refused_even_if_it_is_none(self):
        for call in (
            lambda **options: nmt_train.evaluate(HYPOTHESES, REFERENCES, **options),
            lambda **options: nmt_train.export(MODEL, "model", **options),
            lambda **options: nmt_train.Translator(MODEL, **CPU).translate([], **options),
            nmt_train.train,
            nmt_train.plan,
        ):
            with self.assertRaisesRegex(ValueError, "unknown option --beem-size"):
                call(beem_size=None)


class ExportTest(PackageTest):
    def test_an_int8_export_translates_as_int8_does(self):
        for model in FAMILY:
            with self.subTest(model.name):
                shutil.rmtree("small", ignore_errors=True)
                small = nmt_train.export(model, "small", precision="int8")
                results = [
                    [
                        [(*one, one.token_scores) for one in found]
                        for found in translator.search(SOURCES, n_best=3)
                    ]
                    for translator in (
                        nmt_train.Translator(small, **CPU),
                        nmt_train.Translator(model, precision="int8", **CPU),
                        nmt_train.Translator(model, **CPU),
                    )
                ]
                self.assertEqual(results[0], results[1])
                self.assertNotEqual(results[0], results[2])

    def test_it_takes_a_quarter_and_can_be_checked_widened_and_trained_on(self):
        run = nmt_train.train(**TINY | {"hidden_size": 256, "train_steps": 1}, output_dir="run")
        small = nmt_train.export(run, "small", precision="int8") / "model.safetensors"
        whole = nmt_train.export(run, "whole") / "model.safetensors"
        self.assertLess(small.stat().st_size, 0.26 * whole.stat().st_size)
        scores = [
            nmt_train.Translator(one, precision="fp32", **CPU).score(["1"], ["a"])
            for one in ("small", "whole")
        ]
        self.assertAlmostEqual(scores[0][0], scores[1][0], delta=0.1)
        nmt_train.train(
            train_tsv="pairs.tsv", init_from="small", train_steps=1, output_dir="tuned", **CPU
        )

        small.write_bytes(small.read_bytes()[:-2] + b"\x7f\x7f")
        with self.assertRaisesRegex(ValueError, "checksum"):
            nmt_train.Translator("small", **CPU)
        with self.assertRaisesRegex(ValueError, r"fp32\|int8"):
            nmt_train.export(run, "other", precision="bf16")


class PairsTest(PackageTest):
    def test_pairs_and_records_train_as_their_file_does_and_continue(self):
        pairs = [("1", "a"), ("2 1", "b a")]
        records = [{"id": object(), "translation": {"en": en, "de": de}} for en, de in pairs]
        fields = {"source_field": "translation.en", "target_field": "translation.de"}
        nmt_train.train(**TINY, output_dir="file", lr_schedule="constant")
        for name, given in (
            ("pairs", {"train_pairs": pairs}),
            ("records", {"train_pairs": records, **fields}),
        ):
            for steps in (3, 6):
                options = OPTIONS | {"train_steps": steps, "lr_schedule": "constant"}
                run = nmt_train.train(**given, **options, output_dir=name)
            self.assertEqual(
                (run / "last/model.safetensors").read_bytes(),
                Path("file/last/model.safetensors").read_bytes(),
            )
        plan = nmt_train.dry_run(train_pairs=iter(pairs), valid_pairs=pairs, hardware="t4")
        self.assertGreater(plan["run"]["steps"], 0)

    def test_what_is_no_list_of_pairs_is_refused(self):
        for pairs, cause in [
            ({"train": []}, "one split of a data set"),
            (["ab"], r"train_pairs\[0\] is neither"),
            ([("a", "b"), ("a", None)], r"train_pairs\[1\] is neither"),
        ]:
            with self.assertRaisesRegex(TypeError, cause):
                nmt_train.train(train_pairs=pairs, **OPTIONS)
        for pairs, cause in ([], "^train_pairs is empty"), ([{"en": "a"}], "^train_pairs:1: "):
            with self.assertRaisesRegex(ValueError, cause):
                nmt_train.train(train_pairs=pairs, **OPTIONS)
        with self.assertRaisesRegex(ValueError, "not both"):
            nmt_train.train(train_pairs=[("a", "b")], **TINY)
