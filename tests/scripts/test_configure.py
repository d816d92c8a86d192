"""What the scripts have CMake build for, with a fake nvidia-smi."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# toolkit.cmake as it is, with a toolkit that is found at once and never compiles.
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(probe VERSION 1 LANGUAGES NONE)
macro(find_package)
  set(CUDAToolkit_FOUND ON)
  set(CUDAToolkit_VERSION 13.0)
  set(CUDAToolkit_NVCC_EXECUTABLE nvcc)
  set(CMAKE_CUDA_COMPILER nvcc)
endmacro()
macro(enable_language)
  if(DEFINED ENV{{CUDAARCHS}})
    set(CMAKE_CUDA_ARCHITECTURES $ENV{{CUDAARCHS}} CACHE STRING "as CMake does")
  endif()
endmacro()
include("{ROOT}/src/cuda/toolkit.cmake")
message(STATUS "Errors: ${{NMT_WARNINGS_AS_ERRORS}}")
set(CPACK_GENERATOR TGZ)
include(CPack)
"""
ALL = "75;80-real;90-real;100-real;120"


class ConfigureTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "CMakeLists.txt").write_text(PROJECT)
        (self.folder / "scripts").mkdir()
        shutil.copy(ROOT / "scripts/common.sh", self.folder / "scripts")
        self.fake("nvcc", "printf 'compute_%s\\n' 75 80 86 89 90 100 120")
        self.fake("nvidia-smi", "echo 9.0")

    def fake(self, program: str, script: str) -> None:
        (self.folder / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / program).chmod(0o755)

    def shell(self, command: str, status: int = 0) -> str:
        result = subprocess.run(
            ["bash", "-euc", f"source scripts/common.sh; {command} 2>&1"],
            cwd=self.folder,
            env={"PATH": f"{self.folder}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            text=True,
        )
        self.assertEqual(result.returncode, status, result.stdout)
        return result.stdout

    def architectures(self, command: str) -> list[str]:
        return re.findall(r"CUDA back end: .*, for (.*)", self.shell(command))

    def test_the_gpus_that_are_present_or_else_the_oldest(self) -> None:
        for script, expected in {
            "printf '8.6\\n9.0\\n8.6\\n'": "86;90",
            "echo 13.0": "120",  # newer than the toolkit
            "echo 6.1": "75",
            "echo 'Failed to initialize NVML: version 580.1'; exit 18": "75",
            "exit 127": "75",
        }.items():
            self.fake("nvidia-smi", script)
            self.assertEqual(self.architectures("configure_native"), [expected], script)

    def test_a_users_choice_is_obeyed_and_remembered(self) -> None:
        for command, expected in {
            "CUDAARCHS=80 configure_native": "80",
            "CUDAARCHS=86 configure_native": "86",
            "configure_native -DCMAKE_CUDA_ARCHITECTURES=89": "89",
        }.items():
            self.assertEqual(self.architectures(command), [expected])
            self.assertEqual(self.architectures("configure_native"), [expected])

    def test_a_package_after_the_quick_start_serves_every_gpu(self) -> None:
        cpack = "cpack --config build/CPackConfig.cmake"
        self.assertEqual(self.architectures("configure_native"), ["90"])
        self.assertIn("only for this machine's GPUs", self.shell(cpack, status=1))
        self.assertEqual(self.architectures("cmake -B build"), [ALL])
        self.shell(cpack)

    def test_warnings_do_not_stay_errors(self) -> None:
        self.assertIn("Errors: ON", self.shell("NMT_WARNINGS_AS_ERRORS=ON configure_native"))
        self.assertIn("Errors: OFF", self.shell("configure_native"))
