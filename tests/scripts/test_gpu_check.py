"""The verdicts of scripts/gpu_check.sh, in a packed folder whose programs are fakes."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "gpu_check.sh"

PROGRAMS = {
    "bin/nmt_train": r"""
case $1 in
  devices)
    for ((i = 0; i < GPUS; ++i)); do echo "cuda:$i   Fake, sm_90, 80 GiB"; done
    if (($# > 1)); then echo "cuda:0   up to 72 GiB, $PRECISION"; fi ;;
  train)
    while [[ $1 != --output-dir ]]; do shift; done
    mkdir "$2" && for _ in {1..20}; do echo '{"loss":2,"grad_norm":1}'; done >"$2/metrics.jsonl"
    echo "$WARNING" >&2 ;;
  translate) cat ;;
esac""",
    # Each variable is a pattern for the filters that meet that fate.
    "bin/gpu_tests": r"""
filter=${3#*=}
[[ $filter == -* ]] && filter=unclaimed
echo "libraries: $LD_LIBRARY_PATH"
case $filter in
  $FAIL) echo '[  PASSED  ] 3 tests.' && exit 1 ;;
  $SKIP) printf '[  PASSED  ] 0 tests.\n[  SKIPPED ] 8 tests.\n' ;;
  $ABSENT) echo '[  PASSED  ] 0 tests.' ;;
  $SILENT) ;;
  $HANG) read -r <"$PIPE" ;;
  *) echo '[  PASSED  ] 8 tests.' ;;
esac""",
    "tools/compute-sanitizer": 'shift 8; LD_LIBRARY_PATH=/sanitizer exec "$@"',
    "tools/nvidia-smi": "",
}


class GpuCheckTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="gpu check ")
        self.addCleanup(folder.cleanup)
        self.kit = Path(folder.name)
        self.report = self.kit / "gpu-report.txt"
        shutil.copy(SCRIPT, self.kit)
        files = {name: "#!/bin/bash\n" + text for name, text in PROGRAMS.items()}
        files |= {"revision": "fake\n", "data/test.en": "a\n", "data/test.de": "a\n"}
        for name, text in files.items():
            (self.kit / name).parent.mkdir(exist_ok=True)
            (self.kit / name).write_text(text)
            (self.kit / name).chmod(0o755)

    def start(self, *steps, **variables):
        machine = {"GPUS": "1", "PRECISION": "bf16", "PYTHON": "false", "TMPDIR": str(self.kit)}
        return subprocess.Popen(
            [self.kit / "gpu_check.sh", *steps],
            cwd=self.kit,
            env={"PATH": f"{self.kit}/tools:{os.environ['PATH']}", **machine, **variables},
            stdout=subprocess.DEVNULL,
        )

    def check(self, status, *steps, **variables):
        found = self.start(*steps, **variables).wait()
        report = self.report.read_text()
        self.assertEqual(found, status, report)
        return report

    def test_a_good_machine_passes_and_each_path_is_named(self):
        report = self.check(0, SKIP="*BetweenGpus", ABSENT="*Training.*Fp16*")
        self.assertIn("Verdict: passed on 1 GPU", report)
        for path in ("fp32", "fused-lstm", "graphs", "bf16", "cudnn", "cudnn-bf16"):
            self.assertRegex(report, rf"\n{path} \(default\) +passed")
        self.assertRegex(report, r"\nnccl +not run: its tests were skipped")
        self.assertRegex(report, r"\nfp16 +not run: no test matches")

    def test_a_default_that_did_not_run_fails_the_check(self):
        self.assertIn("not run: cudnn cudnn-graphs cudnn-bf16\n", self.check(1, SKIP="*Cudnn*"))
        self.assertIn("not run: cudnn-bf16\n", self.check(1, ABSENT="*CudnnInBf16*"))
        self.assertIn("not run: nccl\n", self.check(1, SKIP="*Nccl*", GPUS="2"))

    def test_the_default_precision_is_the_programs(self):
        self.check(0, SKIP="*Bf16*", PRECISION="fp32")
        self.assertIn("failed: machine", self.check(1, PRECISION="fp8"))

    def test_any_failed_test_fails_the_check(self):
        self.assertIn("failed: tf32\n", self.check(1, FAIL="*Tf32*"))
        self.assertIn("failed: other-tests\n", self.check(1, FAIL="unclaimed"))
        self.assertIn("failed: tf32\n", self.check(1, SILENT="*Tf32*"))

    def test_a_fallback_fails_its_step(self):
        warning = "warning: the LSTMs use the fused kernels instead of cuDNN: they differ"
        report = self.check(1, WARNING=warning)
        self.assertIn("failed: layout-equivalence short-training-run\n", report)

    def test_no_gpu_is_a_failure(self):
        self.assertIn("no GPU is visible", self.check(1, GPUS="0"))

    def test_only_the_named_steps_run(self):
        report = self.check(0, "bf16", FAIL="*Cudnn*")
        self.assertIn("only the named steps", report)
        self.assertRegex(report, r"\ncudnn \(default\) +not run")
        self.check(1, "cudnn", SKIP="*Cudnn*")
        self.assertEqual(self.start("cudn").wait(), 2)

    def test_the_sanitizers_libraries_stay_on_the_path(self):
        self.assertIn(f"{self.kit}/lib:/sanitizer", self.check(0, "compute-sanitizer"))

    def test_a_killed_check_leaves_what_it_found(self):
        pipe = self.kit / "pipe"
        os.mkfifo(pipe)
        with self.start(HANG="*Tf32*", PIPE=str(pipe)) as process, pipe.open("w"):
            process.kill()
        report = self.report.read_text()
        self.assertIn("Verdict: unfinished", report)
        self.assertRegex(report, r"\nscaling +passed")
        self.assertRegex(report, r"\ngraphs \(default\) +passed.*\ntf32 +unfinished")
