"""Runs sealed traffic in turns with clear traffic, rustls and quinn, and prints the ratios."""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median

from programs import PROGRAMS, bench, report
from table import DRIVERS, HEADER, Samples, at_least, at_most, interleave, ratio, spread
from timed import MIB, by_driver, scaled

STREAMED = 1000
CLEAR = "encrypt=never"
LIBRARIES = ("aws-lc", "ring")
CONTESTANTS = {"rustls": at_least(1.3), "quinn": at_least(3)}


def ours(pattern: str, size: int, iters: int) -> dict[str, Callable[[], float]]:
    return {f"{driver} {encrypt}": partial(bench, driver, pattern, size, iters, "--mca", "btl_sctp_encrypt", encrypt)
            for driver in DRIVERS for encrypt in ("always", "never")}


def theirs() -> dict[str, Callable[[], float]]:
    def run(name: str, library: str) -> float:
        options = ["--library", library, "--size", MIB, "--iters", STREAMED]
        return report([PROGRAMS / "sctp-btl-compare-sealed", name, *options])["msgs_per_s"]

    return {f"{name}, {library}": partial(run, name, library) for name in CONTESTANTS for library in LIBRARIES}


def at_its_best(name: str, results: Mapping[str, Samples]) -> tuple[str, Samples]:
    """A contestant with whichever library was faster in this run."""
    return max(((label, results[label]) for label in (f"{name}, {library}" for library in LIBRARIES)),
               key=lambda entry: median(entry[1]))


def latency(rounds: int) -> list[str]:
    results = interleave(ours("latency", 8, 50_000), rounds)
    return [ratio("8 B half round trip, sealed", "µs", by_driver(results, "always"),
                  CLEAR, by_driver(results, "never"), at_most(1.05))]


def rate(rounds: int) -> list[str]:
    results = scaled(interleave(ours("rate", 8, 10_000_000), rounds), 1e-6)
    return [ratio("8 B rate, packed, sealed", "M/s", by_driver(results, "always"),
                  CLEAR, by_driver(results, "never"), at_least(0.85))]


def stream(rounds: int) -> list[str]:
    results = scaled(interleave({**ours("bandwidth", MIB, STREAMED), **theirs()}, rounds), MIB / 1e9)
    beside = partial(ratio, "1 MiB sends, sealed", "GB/s", by_driver(results, "always"))
    return [beside(CLEAR, by_driver(results, "never"), at_least(0.75)),
            *(beside(*at_its_best(name, results), target) for name, target in CONTESTANTS.items())]


def contestants(rounds: int) -> list[str]:
    results = scaled(interleave(theirs(), rounds), MIB / 1e9)
    return [f"| 1 MiB sends | {name}: {spread(samples, ' GB/s')} | | | | |" for name, samples in results.items()]


def main() -> None:
    rows = {row.__name__: row for row in (latency, rate, stream, contestants)}
    parser = argparse.ArgumentParser(prog="tests/compare/sealed/run", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", default=["latency", "rate", "stream"],
                        help="latency, rate, stream (default: these three); contestants runs rustls and quinn alone")
    parser.add_argument("--rounds", type=int, default=9, help="paired runs of each")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(rows):
        parser.error(f"there is no row '{min(unknown)}'; choose from {', '.join(rows)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    print(*HEADER, sep="\n", flush=True)
    for name in options.rows:
        print(*rows[name](options.rounds), sep="\n", flush=True)


main()
