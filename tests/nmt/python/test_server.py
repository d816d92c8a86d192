"""The server's usual clients get what `translate` and `chat` give."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nmt_train
import openai
from libretranslatepy import LibreTranslateAPI

from tests.nmt.python.serving import ServerTest
from tests.nmt.python.support import CPU, MODEL

LINES = ["a b c", "d", "e f & g+a ü", "b b a c d e"]


class LibreTranslateTest(ServerTest):
    def setUp(self):
        super().setUp()
        text = "\n".join(LINES) + "\n"
        self.expected = self.command("translate", text=text, model=MODEL, **CPU).splitlines()

    def test_the_python_client(self):
        Path("keys").write_text("\ufefffirst\r\n\r\nsecond\r\n")
        self.serve(api_key_file="keys", source_language="en", target_language="de")
        client = LibreTranslateAPI(self.url, api_key="first")
        self.assertEqual([client.translate(line, "en", "de") for line in LINES], self.expected)
        self.assertEqual(
            client.languages()[0], {"code": "en", "name": "English", "targets": ["de"]}
        )
        status, answer = self.translate("a", source="fr", target="de", api_key="second")
        self.assertEqual(status, 400)
        self.assertIn("fr is not supported", answer["error"])

    def test_curl_with_json_and_both_kinds_of_form(self):
        self.serve()
        fields = {"q": LINES[2], "source": "auto", "target": "de"}
        for words in (
            ["-H", "Content-Type: application/json", "-d", json.dumps(fields)],
            [
                "-H",
                "Expect: 100-continue",
                "-H",
                "Transfer-Encoding: chunked",
                "-d",
                json.dumps(fields),
            ],
            [word for pair in fields.items() for word in ("--data-urlencode", "=".join(pair))],
            [word for pair in fields.items() for word in ("-F", "=".join(pair))],
        ):
            answer = subprocess.check_output(
                ["curl", "-sS", "--noproxy", "*", *words, self.url + "/translate"]
            )
            self.assertEqual(json.loads(answer)["translatedText"], self.expected[2], words)
        self.assertEqual(self.request("/health"), (200, {"status": "ok"}))

    def test_lists_paragraphs_and_alternatives(self):
        self.serve()
        _, answer = self.translate([f"{LINES[0]}\r\n\n{LINES[1]}", ""])
        self.assertEqual(
            answer, {"translatedText": [f"{self.expected[0]}\n\n{self.expected[1]}", ""]}
        )
        best = [one.text for one in nmt_train.Translator(MODEL, **CPU).search(LINES, n_best=3)[3]]
        _, answer = self.translate(LINES[3], alternatives=2)
        self.assertEqual([answer["translatedText"], *answer["alternatives"]], best)

    def test_each_of_many_clients_gets_its_own_answer(self):
        self.serve()
        with ThreadPoolExecutor(32) as pool:
            answers = pool.map(
                lambda i: self.translate(LINES[i % 4], alternatives=i % 3 // 2), range(400)
            )
        self.assertEqual([answer["translatedText"] for _, answer in answers], self.expected * 100)


class OpenAiTest(ServerTest):
    def ask(self, *turns, key="any", **options):
        messages = [{"role": "system", "content": "Be brief."}]
        messages += [
            {"role": ("user", "assistant")[i % 2], "content": turn} for i, turn in enumerate(turns)
        ]
        self.client = openai.OpenAI(base_url=self.url + "/v1", api_key=key, max_retries=0)
        self.addCleanup(self.client.close)
        return self.client.chat.completions.create(model="any", messages=messages, **options)

    def test_a_dialogue_model_gets_the_conversation(self):
        run = self.dialogue_model()
        self.serve(run)
        first, second = self.command("chat", text="a b\nd e\n", model=run, **CPU).splitlines()
        self.assertNotEqual(first, second)
        self.assertEqual(self.ask("a b").choices[0].message.content, first)
        chunks = [chunk.choices[0] for chunk in self.ask("a b", first, "d\ne", stream=True)]
        self.assertEqual("".join(chunk.delta.content or "" for chunk in chunks), second)
        self.assertEqual(chunks[-1].finish_reason, "stop")
        self.assertEqual([model.id for model in self.client.models.list()], ["talker"])

        sampling = {"temperature": 2, "seed": 7}
        sample = self.command("chat", text="g\n", model=run, **sampling, **CPU).strip()
        for _ in range(2):
            self.assertEqual(self.ask("g", **sampling).choices[0].message.content, sample)
        self.assertEqual(len(self.ask("g", temperature=2, seed=-(2**63)).choices), 1)
        replies = {self.ask("b", temperature=2).choices[0].message.content for _ in range(20)}
        self.assertGreater(len(replies), 1)

    def test_any_other_model_gets_the_last_message(self):
        self.serve()
        expected = nmt_train.Translator(MODEL, **CPU).search([LINES[3]], n_best=2)[0]
        parts = [{"type": "text", "text": LINES[3]}]
        choices = self.ask("a", "A", parts, n=2, logprobs=True, max_tokens=4096).choices
        self.assertEqual([one.message.content for one in choices], [one.text for one in expected])
        self.assertEqual(
            [one.logprob for one in choices[0].logprobs.content], expected[0].token_scores[:-1]
        )

    def test_errors_are_the_packages_own(self):
        Path("keys").write_text("secret\n")
        self.serve(api_key_file="keys")
        with self.assertRaises(openai.AuthenticationError):
            self.ask("a", key="secret2")
        for options in {"temperature": 3}, {"stop": ["x"]}, {"n": 1.5}:
            with self.assertRaisesRegex(openai.BadRequestError, next(iter(options))):
                self.ask("a", key="secret", **options)
