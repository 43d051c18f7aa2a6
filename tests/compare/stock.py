"""The component's time divided by stock tcp's, over TCP between two nodes with one link."""

import argparse
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median

from programs import output
from table import interleave, number, spread

Times = dict[str, float]
Parameters = Mapping[str, object]

STOCK: Parameters = {"btl": "self,tcp"}
OURS: Parameters = {"btl": "self,sctp", "btl_sctp_carrier": "tcp"}
CLEAR: Parameters = {**OURS, "btl_sctp_encrypt": "never"}
SEALED: Parameters = {**OURS, "btl_sctp_encrypt": "always"}


def job(program: Sequence[object], parameters: Parameters) -> str:
    settings = [word for setting in (("osc", "^ucx"), *parameters.items()) for word in ("--mca", *setting)]
    # Unpinned ranks are often left to share a processor.
    pinned = ["sh", "-c", 'exec taskset -c "$((OMPI_COMM_WORLD_RANK % $(nproc)))" "$@"', "-"]
    return output(["tests/mpi/launch", "-n", 2, *settings, *pinned, *program], 600, {"LINKS": "link1"})


def intel_ping_pong(parameters: Parameters) -> Times:
    program = shutil.which("IMB-P2P")
    if not program:
        raise SystemExit("IMB-P2P is missing; put Intel's MPI Benchmarks, built for this Open MPI, on PATH")
    text = job([program, "PingPong", "-msglog", "16:22", "-iter", 100, "-pause", 0], parameters)
    rows = re.findall(r"^ +(\d+) +\d+ +([\d.]+) ", text, re.MULTILINE)
    return {f"PingPong, {int(size) >> 10:,} KiB": float(time) for size, time in rows}


def small_operations(parameters: Parameters) -> Times:
    return dict(json.loads(job([f"{os.environ['BUILT']}/small-operations"], parameters)))


def latency(parameters: Parameters) -> Times:
    result = json.loads(job([f"{os.environ['BUILT']}/pingpong", 8, 2000], parameters))
    return {"8 B half round trip": result["half_rtt_ns"] / 1000}


# What is measured, and the contestants. The others are divided by the first.
ROWS: dict[str, tuple[Callable[[Parameters], Times], dict[str, Parameters]]] = {
    "intel": (intel_ping_pong, {"Stock tcp": STOCK, "Not sealed": CLEAR, "Sealed": SEALED}),
    "one-sided": (small_operations, {"Stock tcp": STOCK, "Not sealed": CLEAR, "Sealed": SEALED}),
    "latency": (latency, {"Stock tcp": STOCK, "Not sealed": CLEAR, "Sealed": SEALED}),
    "thread": (latency, {"No thread": CLEAR, "`progress_thread`": {**CLEAR, "btl_sctp_progress_thread": 1}}),
}


def show(row: str, rounds: int) -> None:
    measure, contestants = ROWS[row]
    base, *others = interleave({name: partial(measure, it) for name, it in contestants.items()}, rounds).values()
    print(f"| Work | {' | '.join(contestants)} |\n|---|{'---|' * len(contestants)}")
    for work in base[0]:
        ratios = [spread([ours[work] / theirs[work] for ours, theirs in zip(runs, base)], "×") for runs in others]
        print(f"| {work} | {number(median(run[work] for run in base))} µs | {' | '.join(ratios)} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/compare/mpi", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=9, help="paired runs of each")
    options = parser.parse_args()
    if options.rounds < 1 or not set(options.rows) <= set(ROWS):
        parser.error(f"choose at least one round, and rows from {', '.join(ROWS)}")
    for row in options.rows or ROWS:
        show(row, options.rounds)


main()
