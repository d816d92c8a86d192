"""The server's page, in headless Chromium. SCREENSHOTS names a folder to keep pictures of it in."""

import base64
import http.client
import json
import math
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

import nmt_train

from tests.nmt.python.serving import ServerTest
from tests.nmt.python.support import CPU, MODEL

ENTER = "\ue007"


@unittest.skipUnless(shutil.which("chromedriver"), "chromium-driver is not installed")
class PageTest(ServerTest):
    def setUp(self):
        super().setUp()
        driver = subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True)
        self.addCleanup(driver.communicate)
        self.addCleanup(driver.kill)
        ports = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
        self.driver_port, self.session = int(next(filter(None, ports))[1]), ""
        # The browser can reach nothing but the server.
        flags = ["--headless", "--no-sandbox", "--no-proxy-server", "--disable-dev-shm-usage"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        wishes = {"goog:chromeOptions": {"args": flags}, "timeouts": {"implicit": 60_000}}
        self.session = "/" + self.drive("", capabilities={"alwaysMatch": wishes})["sessionId"]
        self.addCleanup(self.drive, "", "DELETE")

    def drive(self, path, method="POST", **body):
        """One command of the WebDriver protocol."""
        connection = http.client.HTTPConnection("127.0.0.1", self.driver_port, timeout=200)
        connection.request(
            method, f"/session{self.session}{path}", json.dumps(body) if method == "POST" else None
        )
        response = connection.getresponse()
        value = json.loads(response.read())["value"]
        connection.close()
        self.assertEqual(response.status, 200, value)
        return value

    def find(self, selector):
        """Waits for it."""
        (element,) = self.drive("/element", using="css selector", value=selector).values()
        return f"/element/{element}"

    def type(self, selector, text):
        self.drive(self.find(selector) + "/value", text=text)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
        return self.drive("/execute/sync", script=script, args=[selector])

    def keep_screenshot(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            Path(folder, name).write_bytes(base64.b64decode(self.drive("/screenshot", "GET")))

    def test_it_translates_with_a_key_and_shows_each_tokens_confidence(self):
        Path("keys").write_text("secret\n")
        self.serve(api_key_file="keys")
        self.drive("/url", url=self.url)
        self.type("#input", "a b c" + ENTER)
        self.find("#error:not(:empty)")
        self.assertEqual(self.texts("#error"), ["This server needs an API key."])
        self.type("#key", "sec" + ENTER)
        self.find("#error:not(:empty)")
        self.assertEqual(self.texts("#error"), ["Invalid API key"])
        self.type("#key", "ret" + ENTER)
        self.find(".token")
        expected = nmt_train.Translator(MODEL, **CPU).search(["a b c"])[0][0]
        self.assertEqual(self.texts(".text"), [expected.text])
        shares = [f"{math.exp(score):.0%}" for score in expected.token_scores[:-1]]
        self.assertEqual(self.texts(".token small"), shares)
        self.keep_screenshot("translate.png")

    def test_it_chats_and_what_people_type_stays_text(self):
        run = self.dialogue_model()
        self.serve(run)
        self.drive("/url", url=self.url)
        said = ["a b", "<img src=x onerror=document.body.remove()> d e"]
        for turn, line in enumerate(said):
            self.type("#input", line + ENTER)
            self.find(f"article:nth-child({2 * turn + 2})")
        replies = self.command("chat", text="\n".join(said), model=run, **CPU).splitlines()
        self.assertEqual(replies[0], "<b>c</b>")
        self.assertEqual(self.texts(".text"), [said[0], replies[0], said[1], replies[1]])
        self.assertEqual(self.texts("img, b"), [])
        self.keep_screenshot("chat.png")
