#!/usr/bin/env python3
"""Download the Multi30k English-German corpus and verify it.

Multi30k is by Elliott, Frank, Sima'an and Specia (2016), for non-commercial research and teaching.
"""

import argparse
import contextlib
import gzip
import hashlib
import http.client
import sys
import urllib.request
import zlib
from pathlib import Path

COMMIT = "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
BASE_URL = f"https://raw.githubusercontent.com/multi30k/dataset/{COMMIT}/data/task1"
RAW = {
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
}
# These are published plain, and saved compressed like the others.
TOKENIZED = {
    "train.lc.norm.tok.en": "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
    "train.lc.norm.tok.de": "cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505",
    "val.lc.norm.tok.en": "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
    "val.lc.norm.tok.de": "97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00",
    "test_2016_flickr.lc.norm.tok.en": (
        "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2"
    ),
    "test_2016_flickr.lc.norm.tok.de": (
        "c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4"
    ),
}


class DownloadError(Exception):
    pass


def fetch(url: str, path: Path, sha256: str) -> bool:
    """Make `path` hold the file with this checksum. Return whether it had to be downloaded."""
    compress = not url.endswith(".gz")
    with contextlib.suppress(OSError, EOFError, zlib.error):  # It is missing or damaged.
        saved = path.read_bytes()
        if hashlib.sha256(gzip.decompress(saved) if compress else saved).hexdigest() == sha256:
            return False
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DownloadError(f"cannot download {url}: {error}") from error
    found = hashlib.sha256(content).hexdigest()
    if found != sha256:
        raise DownloadError(f"{url} has SHA-256 {found}, not {sha256}, so it was not saved")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(gzip.compress(content) if compress else content)
    partial.replace(path)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output-dir",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "data" / "multi30k",
        help="default: data/multi30k, where examples/multi30k.yaml looks",
    )
    parser.add_argument(
        "--tokenized",
        action="store_true",
        help="the lowercased, tokenised files of examples/multi30k-best.yaml, not the raw ones",
    )
    parser.add_argument("--base-url", help="a mirror, or file:///a/local/copy")
    options = parser.parse_args()
    base_url = options.base_url or f"{BASE_URL}/{'tok' if options.tokenized else 'raw'}"
    try:
        for name, sha256 in (TOKENIZED if options.tokenized else RAW).items():
            path = options.output_dir / f"{name.removesuffix('.gz')}.gz"
            fetched = fetch(f"{base_url.rstrip('/')}/{name}", path, sha256)
            print(f"{path}: {'downloaded' if fetched else 'already there'}", file=sys.stderr)
    except (DownloadError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
