"""How well two one-thread CPU devices work together, beside two runs that share nothing.

The contenders take turns, so that a machine whose speed drifts treats them alike. PyTorch is not
needed.
"""

import argparse
import dataclasses
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.peer.bench import Contest, MeasurementError, positive
from scripts.peer.workloads import DEFAULT_BINARY, WORKLOADS, Workload


def speed(binary: Path, workload: Workload, devices: int, layout: list[str]) -> float:
    contest = Contest(binary, f"cpu:0-{devices - 1}", devices, layout)
    return float(contest.ours(workload)["target_tokens_per_sec"])


def one_round(binary: Path, workload: Workload) -> dict[str, float]:
    """Each contender's share of the independent runs' sum, which is measured between the two."""
    doubled = dataclasses.replace(workload, batch_size=2 * workload.batch_size)
    speeds = {"two replicas": speed(binary, doubled, 2, ["--replicas", "2"])}
    with ThreadPoolExecutor(2) as pool:
        alone = list(pool.map(lambda _: speed(binary, workload, 1, []), range(2)))
    speeds["one split model"] = speed(binary, doubled, 2, ["--replicas", "1"])
    speeds["twice the slower run"] = 2 * min(alone)
    return {name: value / sum(alone) for name, value in speeds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--rounds", type=positive, default=7)
    options = parser.parse_args()

    rounds = []
    for number in range(1, options.rounds + 1):
        try:
            rounds.append(one_round(options.binary, WORKLOADS[options.workload]))
        except (MeasurementError, OSError) as error:
            sys.exit(f"error: {error}")
        shares = ", ".join(f"{name} {share:.1%}" for name, share in rounds[-1].items())
        print(f"round {number}: {shares}", file=sys.stderr)
    for name in rounds[0]:
        values = [shares[name] for shares in rounds]
        spread = f"{min(values):.0%} to {max(values):.0%}"
        print(f"{name:<22}{statistics.median(values):>7.1%}  ({spread})")


if __name__ == "__main__":
    main()
