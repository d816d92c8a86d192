"""The server is safe by default."""

import http.client
import json
import signal
import socket
from pathlib import Path

from tests.nmt.python.serving import ServerTest
from tests.nmt.python.support import MODEL


def status_of(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    json.loads(response.read())
    return response.status


class LimitsTest(ServerTest):
    def test_another_address_needs_a_key(self):
        self.assertIn(
            "--api-key-file", self.command("serve", status=2, model=MODEL, host="0.0.0.0")
        )
        Path("keys").write_text("\n")
        self.assertIn("is empty", self.command("serve", status=2, model=MODEL, api_key_file="keys"))
        Path("keys").write_text("secret\n")
        self.serve(api_key_file="keys")
        self.assertIn(
            "another --port", self.command("serve", status=2, model=MODEL, port=self.address[1])
        )
        for key, status in (None, 403), ("", 403), ("secretsecret", 403), ("secret", 200):
            self.assertEqual(self.translate("a", api_key=key)[0], status, key)
        self.assertEqual(self.request("/v1/models")[0], 401)

    def test_a_page_of_another_site_cannot_use_it(self):
        self.serve()
        rebound = f"site.example:{self.address[1]}"
        for headers, status in [
            ({"Origin": "http://site.example"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": f"http://{rebound}", "Host": rebound}, 403),
            ({"Host": "127.0.0.1.site.example"}, 403),
            ({"Origin": self.url}, 200),
            ({"Host": "localhost"}, 200),
        ]:
            self.assertEqual(self.translate("a", headers)[0], status, headers)

    def test_bad_requests_get_their_cause_and_no_text_is_logged(self):
        self.serve()
        for answer, status, cause in [
            (self.translate(""), 400, "missing q"),
            (self.translate([["private"]]), 400, "list of strings"),
            (self.translate({"a": "b"}), 400, "list of strings"),
            (self.translate("private", format="html"), 400, "html format"),
            (self.translate("private", alternatives="many"), 400, "alternatives"),
            (self.translate("private " * 2000), 413, "a line is over"),
            (self.translate("\n" * 10_000), 413, "over 10000 lines"),
            (self.translate("a\n" * 400_000), 413, "body is over"),
            (self.request("/translate", '{"q":' + "[" * 100_000), 400, "nested"),
            (self.request("/translate", '{"q": private'), 400, "not JSON"),
            (self.request("/translate", "q=%ff&source=a&target=b"), 400, "not UTF-8"),
            (
                self.request(
                    "/translate", "x", {"Content-Type": "multipart/form-data; boundary=b"}
                ),
                400,
                "cut off",
            ),
            (self.request("/health", headers={"X": "x" * 20_000}), 431, "headers"),
            (self.request("/translate"), 405, "POST"),
            (self.request("/../etc"), 404, "the paths are"),
        ]:
            self.assertEqual(answer[0], status, answer)
            self.assertIn(cause, answer[1]["error"])
        self.assertEqual(self.translate("private words that it never saw. " * 50)[0], 200)
        self.server.terminate()
        self.assertEqual(self.server.wait(), 0)
        self.log.seek(0)
        self.assertEqual(self.log.read(), "")

    def test_headers_that_come_in_parts_are_limited_as_a_whole(self):
        self.serve()
        client = self.connect()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sendall(b"GET /health HTTP/1.1\r\nX")
        for _ in range(20):
            client.sendall(b": " + b"x" * 1000 + b"\r\nX")
            self.request("/health")  # By its answer, the part has been read.
        client.sendall(b": x\r\n\r\n")
        self.assertEqual(status_of(client), 431)

    def test_a_body_is_never_taken_for_the_next_request(self):
        self.serve()
        client, health = self.connect(), b"GET /health HTTP/1.1\r\n\r\n"
        client.sendall(
            b"POST /translate HTTP/1.1\r\nContent-Length: 21\r\n\r\nq=a&source=a&target=b\r\n"
        )
        self.assertEqual(status_of(client), 200)
        client.sendall(health)
        self.assertEqual(status_of(client), 200)
        client.sendall(b"GET /health HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n" + health)
        self.assertEqual(status_of(client), 400)
        self.assertEqual(client.recv(1), b"")

    def test_slow_clients_and_too_many_are_refused_and_hold_up_nobody(self):
        self.serve()
        slow = [self.connect() for _ in range(511)]
        for client in slow:
            client.sendall(b"POST /translate HTTP/1.1\r\n")
        self.assertEqual(self.translate("a")[0], 200)  # Its connection stays open.
        self.assertEqual(status_of(self.connect()), 503)
        self.assertEqual({status_of(client) for client in slow}, {408})
        for client in slow:
            client.close()

    def test_sigterm_finishes_what_was_accepted(self):
        self.serve()
        body = json.dumps({"q": ["a b c"] * 500, "source": "a", "target": "b"}).encode()
        idle, busy = self.connect(), self.connect()
        busy.sendall(b"POST /translate HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body))
        self.request("/health")
        self.server.send_signal(signal.SIGTERM)
        self.assertEqual(idle.recv(1), b"")
        self.assertRaises(ConnectionError, self.connect)
        busy.sendall(body)
        self.assertEqual(status_of(busy), 200)
        busy.close()
        self.assertEqual(self.server.wait(), 0)
