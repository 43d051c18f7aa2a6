"""The rows that are timed on this machine's own clock. Each returns its lines of the table."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from programs import PROGRAMS, Report, bench, libfabric, netpipe, output, report, ucx
from table import DRIVERS, Samples, at_least, at_most, figure, interleave, ratio

MIB = 1 << 20
NETPIPE = (("8 B", 8, 5000, 0.88), ("1 MiB", MIB, 100, 0.95))


def ours(pattern: str, size: int, iters: int, *options: str) -> dict[str, Callable[[], float]]:
    label = " ".join([pattern, *options])
    return {f"{driver} {label}": partial(bench, driver, pattern, size, iters, *options) for driver in DRIVERS}


def by_driver(results: Mapping[str, Samples], label: str) -> dict[str, Samples]:
    return {driver: results[f"{driver} {label}"] for driver in DRIVERS}


def hub(peers: int, encrypt: str = "auto") -> Report:
    # Each run needs 20,000 free ports, and the kernel's search for one slows as they run out.
    set_up = 'ip link set lo up && echo 1024 65535 >/proc/sys/net/ipv4/ip_local_port_range && exec "$@"'
    return report(["env", f"ENCRYPT={encrypt}", "unshare", "--net", "sh", "-c", set_up, "-", PROGRAMS / "scale", peers])


def scale(rounds: int) -> list[str]:
    results = interleave({str(peers): partial(hub, peers) for peers in (10, 100, 10_000)}, rounds)

    def field(peers: int, name: str) -> Samples:
        return [run[name] for run in results[str(peers)]]

    return [
        *(ratio(f"10,000 peers, {work}", "µs", {"epoll": field(10_000, name)},
                f"{fewer} peers", field(fewer, name), at_most(bound))
          for work, name, fewer, bound in (("a round trip with 10 of them", "few_active_us", 10, 1.2),
                                           ("a round trip with each in turn", "all_active_us", 100, 1.15),
                                           ("start-up for each", "start_up_us", 100, 1.2))),
        figure("10,000 peers, heap for each idle one", "B", {"epoll": field(10_000, "idle_bytes")}, at_most(2048)),
        figure("10,000 peers, descriptors for each idle one", "open", {"epoll": field(10_000, "idle_descriptors")},
               at_most(1)),
    ]
