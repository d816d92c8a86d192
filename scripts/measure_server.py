"""Measures `nmt_train serve` beside `translate` and Python, in turn; or soaks it in requests.

    python -m scripts.measure_server MODEL INPUT
    python -m scripts.measure_server MODEL INPUT --soak 100000

It needs the nmt_train package. The clients run on the same cores as the server.
"""

import argparse
import collections
import contextlib
import itertools
import json
import random
import re
import selectors
import socket
import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import nmt_train

CLIENTS = 32
TIMED_ALONE = 200


class Request(NamedTuple):
    data: bytes
    status: int | None  # None: the client leaves at once.
    translation: str | None = None


def post(body: bytes, length: int | None = None) -> bytes:
    return b"POST /translate HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (length or len(body)) + body


def asking(text: str) -> bytes:
    return post(json.dumps({"q": text, "source": "a", "target": "b"}).encode())


@contextlib.contextmanager
def server(model: str, precision: str) -> Iterator[tuple[int, int]]:
    """Its port and its process."""
    program = Path(nmt_train.__file__).with_name("nmt_train")
    line = [str(program), "serve", "--model", model, "--port", "0", "--precision", precision]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield int(process.stdout.readline().rsplit(":", 1)[1]), process.pid
        finally:
            process.terminate()


def send_all(port: int, requests: Iterable[Request], clients: int) -> list[float]:
    """Each client sends its next when it has its answer, which is checked. Returns their times."""
    waiting, seconds = iter(requests), []
    selector = selectors.DefaultSelector()

    def send_next(client: socket.socket | None) -> None:
        for request in waiting:
            client = client or socket.create_connection(("127.0.0.1", port))
            start = time.perf_counter()
            client.sendall(request.data)
            if request.status:
                selector.register(
                    client, selectors.EVENT_READ, (client, request, start, bytearray())
                )
                return
            client.close()
            client = None
        if client:
            client.close()

    for _ in range(clients):
        send_next(None)
    while selector.get_map():
        for key, _ in selector.select():
            client, request, start, received = key.data
            if not (part := client.recv(1 << 16)):
                raise SystemExit(f"error: no answer to {request.data[:200]!r}")
            received += part
            header, _, body = received.partition(b"\r\n\r\n")
            if not body.endswith(b"\n"):
                continue
            seconds.append(time.perf_counter() - start)
            found = int(header.split()[1]), json.loads(body).get("translatedText")
            if found != (request.status, request.translation):
                raise SystemExit(f"error: {request.data[:200]!r} got {found}")
            selector.unregister(client)
            if b"Connection: close" in header:
                client.close()
                client = None
            send_next(client)
    return seconds


def mixed_requests(good: list[Request], count: int) -> Iterator[Request]:
    """Six in ten are sound."""
    draw = random.Random(1)
    refused = [
        Request(b"\x16\x03\x01 no request\r\n\r\n", 400),
        Request(post(b'{"q": "cut off'), 400),
        Request(post(b'{"q":' + b"[" * 5000), 400),
        Request(post(b"q=%ff&source=a&target=b"), 400),
        Request(post(b"x" * 50_000, length=1 << 30), 413),
        Request(asking("word " * 2000), 413),
        Request(b"GET / HTTP/1.1\r\nX: " + b"x" * 20_000 + b"\r\n\r\n", 431),
    ]
    for _ in range(count):
        request, kind = draw.choice(good), draw.random()
        if kind < 0.1:
            request = Request(request.data[: draw.randrange(len(request.data))], None)
        elif kind < 0.2:
            request = Request(request.data, None)
        elif kind < 0.4:
            request = draw.choice(refused)
        yield request


def soak(port: int, process: int, good: list[Request], count: int) -> None:
    requests = mixed_requests(good, count)
    kinds: collections.Counter[int | None] = collections.Counter()
    while part := list(itertools.islice(requests, count // 10)):
        send_all(port, part, CLIENTS)
        kinds.update(request.status for request in part)
        memory = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]
        print(f"{kinds.total():7} requests: {int(memory) / 1024:.1f} MiB", flush=True)
    print("each as expected, by status:", dict(kinds))


def seconds_of(translator: nmt_train.Translator, lines: list[str]) -> float:
    start = time.perf_counter()
    translator.translate(lines)
    return time.perf_counter() - start


def compare(
    port: int, translator: nmt_train.Translator, lines: list[str], good: list[Request]
) -> None:
    start = time.perf_counter()
    send_all(port, good, CLIENTS)
    served = len(lines) / (time.perf_counter() - start)
    whole = len(lines) / seconds_of(translator, lines)
    alone = statistics.mean(send_all(port, good[:TIMED_ALONE], 1))
    direct = statistics.mean(seconds_of(translator, [line]) for line in lines[:TIMED_ALONE])
    print(
        f"{CLIENTS} clients: {served:.0f} sentences/s, {served / whole:.0%} of {whole:.0f};"
        f" alone: {1e3 * alone:.2f} ms, and {1e3 * direct:.2f} through Python"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("input", type=Path, help="a sentence on each line")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--soak", type=int, help="send so many requests, many of them bad")
    arguments = parser.parse_args()
    lines = [line for line in arguments.input.read_text().splitlines() if line.strip()]
    translator = nmt_train.Translator(arguments.model, precision=arguments.precision)
    pairs = zip(lines, translator.translate(lines), strict=True)
    good = [Request(asking(line), 200, translation) for line, translation in pairs]
    with server(arguments.model, arguments.precision) as (port, process):
        if arguments.soak:
            soak(port, process, good, arguments.soak)
        for _ in range(0 if arguments.soak else arguments.rounds):
            compare(port, translator, lines, good)


if __name__ == "__main__":
    main()
