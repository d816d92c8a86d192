"""What the package does to the program that imports it."""

import importlib.util
import unittest

from tests.nmt.python.support import PackageTest

USE = """
import nmt_train
nmt_train.train(**TINY | {"threads": 2})
nmt_train.plan(hardware="1xk80")
for precision in "fp32", "int8":
    model = nmt_train.Translator(MODEL, devices="cpu:0", precision=precision)
    assert model.translate(["a b"] * 99) == ["A B"] * 99
"""


class HostingTest(PackageTest):
    def test_signal_handlers_and_denormal_numbers_stay(self):
        # The C library keeps signals 32 and 33 for its threads.
        state = """
masks = [x.split()[1] for x in open("/proc/self/status") if x[:6] in ("SigBlk", "SigIgn", "SigCgt")]
tiny = float("5e-324")
print([int(mask, 16) % 2**31 for mask in masks], tiny + tiny)
"""
        before, after = self.script(state + USE + state).splitlines()
        self.assertEqual(before, after)
        self.assertIn("1e-323", after)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "PyTorch is not installed")
    def test_works_with_pytorch_imported_before_or_after(self):
        torch = """
import torch
print(torch.get_num_threads(), (torch.ones(300, 300) @ torch.ones(300, 300)).max().item())
"""
        before, after = self.script(torch + USE + torch).splitlines()
        self.assertEqual([after, self.script(USE + torch + USE).strip()], [before, before])

    def test_ten_thousand_calls_do_not_grow_the_process(self):
        growth = self.script("""
import nmt_train, random, resource
model = nmt_train.Translator(MODEL, precision="int8", **CPU)
def peak_after(calls):
    for _ in range(calls):
        text = " ".join(random.choices("abcdefg", k=random.randint(1, 5)))
        model.translate([text], beam_size=2)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
before = peak_after(1000)
print(peak_after(10000) - before)
""")
        self.assertLess(int(growth), 1024)  # KiB, which is 100 bytes a call

    def test_a_stalled_device_raises_and_the_interpreter_lives(self):
        # One recurrence is one operation, and this one reads 67 GB of weights.
        printed = self.script("""
import nmt_train
wide = {"hidden_size": 2048, "num_layers": 1, "train_tsv": "long.tsv", "max_length": 999}
open("long.tsv", "w").write(("a " * 999 + "\\t" + "b " * 999 + "\\n"))
try:
    nmt_train.train(**TINY | wide, stall_timeout=0.1)
except RuntimeError as error:
    print(error)
print(nmt_train.Translator(MODEL, **CPU).translate(["a b"]))
""")
        self.assertRegex(printed, r"made no progress.*\n\['A B'\]")

    def test_exits_cleanly_while_daemon_threads_translate(self):
        printed = self.script("""
import contextlib, nmt_train, threading
model = nmt_train.Translator(MODEL, **CPU)
served = threading.Semaphore(0)
def serve():
    while True:
        with contextlib.suppress(RuntimeError):
            model.translate(["a b"] * 20)
        served.release()
for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
print(all(served.acquire() for _ in range(20)))
""")
        self.assertEqual(printed, "True\n")

    def test_no_thread_outlives_its_call_or_its_translator(self):
        printed = self.script(f"""{USE}
import threading
del model
for thread in set(threading.enumerate()) - {{threading.main_thread()}}:
    thread.join(20)
print(threading.active_count())
""")
        self.assertEqual(printed, "1\n")

    def test_an_exit_handler_may_translate_and_a_later_call_raises(self):
        printed = self.script("""
import atexit
atexit.register(lambda: print(model.translate(["a b"])))
import nmt_train
model = nmt_train.Translator(MODEL, **CPU)
class Late:
    def __del__(self, model=model):
        try:
            model.translate(["a b"])
        except RuntimeError as error:
            print(error)
late = Late()
""")
        self.assertRegex(printed, r"\['A B'\]\nPython is shutting down")

    def test_a_forked_child_is_told_to_load_its_own(self):
        printed = self.script("""
import nmt_train, os, warnings
warnings.simplefilter("ignore", DeprecationWarning)
model = nmt_train.Translator(MODEL, **CPU)
if os.fork():
    assert os.wait()[1] == 0
else:
    try:
        model.translate(["a"])
    except RuntimeError as error:
        print(error)
    model = nmt_train.Translator(MODEL, **CPU)
print(model.translate(["a b"]))
""")
        self.assertRegex(printed, r"fork.*\n\['A B'\]\n\['A B'\]")
