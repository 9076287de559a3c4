import argparse
import collections
import logging
import statistics
import sys

from tests.sandbox import Cluster

from .run import run_all
from .site import AFTER

_BATCH = 100


def main():
    parser = argparse.ArgumentParser(description="See which changes are taken back.")
    parser.add_argument("changes", choices=("failing", "good"))
    parser.add_argument("seeds", type=int, nargs="*", help="run only these")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--at-once", type=int, default=12)
    options = parser.parse_args()
    seeds, failing = options.seeds or range(options.cases), options.changes == "failing"

    def report(result):
        print(f"case {result.seed}, {result.case}: {result.error or 'right'}", flush=True)

    logging.disable()
    results, peak = [], 0
    with Cluster() as cluster:
        for start in range(0, len(seeds), _BATCH):
            batch, at_once = seeds[start : start + _BATCH], options.at_once
            done, memory = run_all(cluster, batch, failing=failing, at_once=at_once, report=report)
            results, peak = results + done, max(peak, memory)
            cluster.reset()

    right = collections.Counter(result.case for result in results if not result.error)
    for case, count in collections.Counter(result.case for result in results).items():
        print(f"{right[case]:4} of {count:3} {case}")
    print(f"{right.total()} of {len(results)} {'taken back' if failing else 'left alone'}")
    if down := [result.seconds_down - AFTER for result in results if result.seconds_down]:
        median, most = statistics.median(down), max(down)
        print(
            f"Pending to running, beyond rollback_after: median {median:.1f} s, most {most:.1f} s"
        )
    print(f"the guard's peak memory: {peak / 2**20:.0f} MiB")
    return right.total() < len(results)


sys.exit(main())
