"""Training speed and memory of nmt_train and PyTorch, measured in turn in separate processes.

PyTorch gets the same threads, or the first of the GPUs. Each tries every precision that the
hardware has, and its fastest counts. Arguments after `--` go to `nmt_train bench`; a --precision
among them is the only one that nmt_train tries.
"""

import argparse
import dataclasses
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

# PyTorch is not imported here: a child's peak memory starts from its parent's.
from scripts.peer import workloads
from scripts.peer.workloads import WORKLOADS, Workload, flags

Result = dict[str, Any]
Rounds = dict[str, list[Result]]  # by precision

CPU_INFO = Path("/proc/cpuinfo")


class MeasurementError(Exception):
    pass


def measure(command: list[str]) -> Result:
    """The JSON object that a command prints, with its peak resident memory added."""
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        if process.returncode != 0:
            raise MeasurementError(f"{shlex.join(command)} failed:\n{log.read()}")
        sys.stderr.writelines(line for line in log if line.startswith("warning:"))
    return {**json.loads(output), "peak_rss_bytes": usage.ru_maxrss * 1024}


def cpu_precisions() -> list[str]:
    features = set(CPU_INFO.read_text().split())
    return ["fp32", "bf16"] if features & {"avx512_bf16", "amx_bf16"} else ["fp32"]


@dataclasses.dataclass(frozen=True)
class Contest:
    binary: Path
    devices: str
    threads: int
    extra_arguments: list[str]

    @property
    def torch_device(self) -> str:
        gpu = re.match(r"cuda:\d+", self.devices)
        return gpu[0] if gpu else "cpu"

    def ours(self, workload: Workload, precision: str | None = None) -> Result:
        options = flags(
            num_layers=workload.layers,
            hidden_size=workload.hidden_size,
            vocab_size=workload.vocab_size,
            cell=workload.shape.cell,
            encoder=workload.shape.encoder,
            decoder=workload.shape.decoder,
            norm=workload.shape.norm,
            scale_embeddings=workload.shape.scale_embeddings,
            attention=workload.shape.attention,
            tie_embeddings=workload.shape.tie_embeddings,
            batch_size=workload.batch_size,
            source_length=workload.length,
            target_length=workload.length,
            steps=workload.steps,
            optimizer="adam",
            adam_betas=workloads.ADAM_BETAS,
            weight_decay=workloads.WEIGHT_DECAY,
            dropout=workloads.DROPOUT,
            label_smoothing=workloads.LABEL_SMOOTHING,
            clip_norm=workloads.CLIP_NORM,
            devices=self.devices,
            precision=precision,
            threads=self.threads,
        )
        return measure([str(self.binary), "bench", "--json", *options, *self.extra_arguments])

    def our_round(self, workload: Workload) -> dict[str, Result]:
        on_cpu = self.torch_device == "cpu"
        given = any(word.split("=")[0] == "--precision" for word in self.extra_arguments)
        precisions = cpu_precisions() if on_cpu else ["bf16", "fp16"]
        results = {}
        for precision in [None] if given else precisions:
            try:
                result = self.ours(workload, precision)
            except MeasurementError as error:
                results[precision or "as given"] = {"error": str(error)}
                continue
            pools = sum(device["peak_bytes"] for device in result["devices"])
            result["peak_bytes"] = result["peak_rss_bytes"] if on_cpu else pools
            results[result["precision"]] = result
        return results

    def pytorch_round(self, workload: Workload) -> dict[str, Result]:
        command = [sys.executable, "-m", "scripts.peer.measure"]
        command += flags(
            workload=json.dumps(dataclasses.asdict(workload)),
            device=self.torch_device,
            threads=self.threads,
        )
        # Starting on a GPU is slow. On a CPU, only a new process has a peak memory of its own.
        on_cpu = self.torch_device == "cpu"
        groups = [[name] for name in cpu_precisions()] if on_cpu else [["tf32", "bf16", "fp16"]]
        results = {}
        for precisions in groups:
            found = measure(command + precisions)
            results.update({name: found[name] for name in precisions})
        return results


def add_round(name: str, rounds: Rounds, results: dict[str, Result]) -> None:
    for precision, result in results.items():
        if "error" in result:
            print(f"  {name} {precision} did not run: {result['error'].strip()}", flush=True)
        else:
            rounds.setdefault(precision, []).append(result)
    if not rounds:
        raise MeasurementError(f"{name} ran in no precision")


def print_rows(name: str, rounds: Rounds, limits: dict[str, float]) -> tuple[float, str]:
    """Returns the best median speed and its precision. The limits are in tokens/s on one device."""
    medians = []
    for precision, results in rounds.items():
        speeds: list[float] = [result["target_tokens_per_sec"] for result in results]
        median, spread = statistics.median(speeds), f"{min(speeds):,.0f} to {max(speeds):,.0f}"
        gigabytes = max(result["peak_bytes"] for result in results) / 1e9
        limit = limits.get(precision)
        share = f"{median / limit / max(gpus_in(results[0]), 1):.0%}" if limit else "-"
        label = f"{name} {precision}"
        print(f"  {label:<14}{median:>17,.0f}{spread:>22}{share:>12}{gigabytes:>10.2f} GB")
        medians.append((median, precision))
    return max(medians)


def gpus_in(result: Result) -> int:
    return len({device["name"] for device in result.get("devices", []) if "cuda" in device["name"]})


def compare(contest: Contest, workload: Workload, rounds: int) -> None:
    ours: Rounds = {}
    theirs: Rounds = {}
    for _ in range(rounds):
        add_round("nmt_train", ours, contest.our_round(workload))
        add_round("PyTorch", theirs, contest.pytorch_round(workload))
    ceilings = {name: max(result["flops_per_sec"] for result in theirs[name]) for name in theirs}
    limits = {name: rate / workload.flops_per_target_token for name, rate in ceilings.items()}

    memory = "peak RSS" if contest.torch_device == "cpu" else "GPU tensors"
    print(f"  {'':<14}{'target tokens/s':>17}{'range':>22}{'of ceiling':>12}{memory:>13}")
    our_speed, our_best = print_rows("nmt_train", ours, limits)
    their_speed, their_best = print_rows("PyTorch", theirs, limits)
    gpus = gpus_in(ours[our_best][0])
    print(
        f"  ratio of the best medians {our_speed / their_speed:.2f}x, "
        f"{our_best} against {their_best}" + (f", {gpus} GPUs against one" if gpus > 1 else "")
    )
    rates = ", ".join(f"{rate / 1e9:,.0f} in {name}" for name, rate in ceilings.items())
    print(f"  matrix ceiling on {contest.torch_device}, GFLOP/s: {rates}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--binary", type=Path, default=workloads.DEFAULT_BINARY)
    parser.add_argument("--devices", default="cpu:0", help="such as cpu:0-1 or cuda:0")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--batch-size", type=positive, help="instead of the workload's")
    parser.add_argument("--steps", type=positive, help="timed in each round")
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:end])
    if not options.devices.startswith(("cpu:", "cuda:")):
        parser.error("--devices must name the devices, so that PyTorch gets the same kind")

    contest = Contest(options.binary, options.devices, options.threads, sys.argv[end + 1 :])
    for name in options.workloads:
        workload = dataclasses.replace(
            WORKLOADS[name],
            batch_size=options.batch_size or WORKLOADS[name].batch_size,
            steps=options.steps or WORKLOADS[name].steps,
        )
        try:
            print(
                f"{name}: batch {workload.batch_size}, {options.devices}, "
                f"{options.threads} threads, {options.rounds} rounds of {workload.steps} steps, "
                f"PyTorch {metadata.version('torch')}",
                flush=True,
            )
            compare(contest, workload, options.rounds)
        except (MeasurementError, OSError, metadata.PackageNotFoundError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
