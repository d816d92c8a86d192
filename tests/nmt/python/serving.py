"""Runs `nmt_train serve` on a free port of the loopback address."""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import nmt_train

from tests.nmt.python.support import COMMAND, CPU, MODEL, PackageTest


class ServerTest(PackageTest):
    def serve(self, model=MODEL, **options):
        flags = [f"--{name}={value}" for name, value in (CPU | options).items()]
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.addCleanup(self.log.close)
        line = [sys.executable, "-c", COMMAND, "serve", f"--model={model}", "--port=0", *flags]
        self.server = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=self.log, text=True)
        self.addCleanup(self.server.communicate)
        self.addCleanup(self.server.kill)
        self.url = self.server.stdout.readline().strip()
        self.assertRegex(self.url, r"^http://127\.0\.0\.1:\d+$")
        self.address = "127.0.0.1", urlsplit(self.url).port

    def request(self, path, body=None, headers=(), method=None):
        """The status and the answer's JSON."""
        connection = http.client.HTTPConnection(*self.address, timeout=100)
        self.addCleanup(connection.close)
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **dict(headers)}
        connection.request(method or ("GET" if body is None else "POST"), path, body, dict(headers))
        response = connection.getresponse()
        return response.status, json.loads(response.read())

    def translate(self, text, headers=(), **fields):
        return self.request(
            "/translate", {"q": text, "source": "a", "target": "b", **fields}, headers
        )

    def connect(self):
        client = socket.create_connection(self.address, timeout=100)
        self.addCleanup(client.close)
        return client

    def dialogue_model(self):
        Path("talk").write_text(
            "a b __eou__ <b>c</b> __eou__ d e __eou__ f\ng __eou__ h a __eou__ b\n"
        )
        return nmt_train.train(
            train_dialogues="talk",
            tokenizer="whitespace",
            hidden_size=16,
            train_steps=150,
            learning_rate=0.02,
            dropout=0,
            save_every=0,
            output_dir="talker",
            **CPU,
        )
