import argparse
import dataclasses
import json
import pathlib
import sys

from tests.sandbox import Cluster, audit

from .run import Pace, Result, run_all
from .scenario import draw
from .table import table


def main():
    parser = argparse.ArgumentParser(description="See how changes end on hostile clusters.")
    parser.add_argument("--hostile", type=int, default=1000, help="how many changes that fail")
    parser.add_argument("--good", type=int, default=300, help="how many that come up")
    parser.add_argument("--only", nargs="+", metavar="CASE", help="such as hostile-7 or good-12")
    parser.add_argument("--at-once", type=int, default=30)
    parser.add_argument("--patience", type=float, default=180, metavar="SECONDS")
    parser.add_argument("--silence-guards", action="store_true", help="stop each once it is armed")
    parser.add_argument(
        "--results",
        type=pathlib.Path,
        help="a file to add each result to; the cases that it holds already are not run again",
    )
    options = parser.parse_args()

    results = []
    if options.results and options.results.exists():
        results = [Result(**json.loads(line)) for line in options.results.read_text().splitlines()]
    audit.POLICY["rules"] = [{"level": "None"}]  # Nothing here reads the audit log.
    pace = Pace({"hostile": 8, "good": 15}, progress=40, patience=options.patience)
    with Cluster() as cluster:
        for result in run_all(cluster, _scenarios(options, results), pace, options.at_once):
            results.append(result)
            if result.is_wrong or options.only:
                print(result.describe(), flush=True)
            if options.results:
                with options.results.open("a") as file:
                    print(json.dumps(dataclasses.asdict(result)), file=file)
    print(table(results))
    return any(result.is_wrong for result in results)


def _scenarios(options, results):
    """The two parts are mixed, so that a run which is cut short has some of each."""
    counts = {"hostile": options.hostile, "good": options.good}
    cases = [(part, seed) for part, count in counts.items() for seed in range(count)]
    cases.sort(key=lambda case: case[1] / counts[case[0]])
    if options.only:
        cases = [(part, int(seed)) for part, seed in (each.split("-") for each in options.only)]
    done = {(result.part, result.seed) for result in results}
    drawn = (draw(*case) for case in cases if case not in done)
    return [dataclasses.replace(each, are_guards_silent=options.silence_guards) for each in drawn]


sys.exit(main())
