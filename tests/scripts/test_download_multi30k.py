import gzip
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from scripts import download_multi30k
from scripts.download_multi30k import DownloadError, fetch

SHA256_OF_ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"


class DownloadTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.mirror = Path(folder.name)
        self.original = self.mirror / "train.en.gz"
        self.original.write_bytes(b"abc")
        self.copy = self.mirror / "output" / "train.en.gz"

    def fetch(self):
        return fetch(self.original.as_uri(), self.copy, SHA256_OF_ABC)

    def test_downloads_once(self):
        self.assertTrue(self.fetch())
        self.original.unlink()
        self.assertFalse(self.fetch())
        self.assertEqual(self.copy.read_bytes(), b"abc")

    def test_replaces_a_damaged_copy(self):
        self.fetch()
        self.copy.write_bytes(b"ab")
        self.assertTrue(self.fetch())
        self.assertEqual(self.copy.read_bytes(), b"abc")

    def test_compresses_a_plain_file_and_knows_it_again(self):
        self.original = self.original.rename(self.mirror / "train.en")
        self.assertTrue(self.fetch())
        self.assertEqual(gzip.decompress(self.copy.read_bytes()), b"abc")
        self.assertFalse(self.fetch())
        self.copy.write_bytes(self.copy.read_bytes()[:-9])
        self.assertTrue(self.fetch())

    def test_names_a_missing_file(self):
        self.original.unlink()
        with self.assertRaisesRegex(DownloadError, r"cannot download file://.*train\.en\.gz"):
            self.fetch()

    def test_the_command_refuses_wrong_content(self):
        options = ["--base-url", self.mirror.as_uri(), "--output-dir", self.copy.parent]
        result = subprocess.run(
            [sys.executable, download_multi30k.__file__, *options], capture_output=True, text=True
        )
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"train.en.gz has SHA-256 {SHA256_OF_ABC}", result.stderr)
        self.assertFalse(self.copy.exists())
