"""Measures Millrace against its peers and its targets.

Exits with 1 if a case could not run or produced wrong rows. A missed target is only reported.
"""

import argparse
import platform
import secrets
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import polars

from harness import report
from harness.context import CPUS, BenchmarkContext, Case, CommandError, remove_path, run_command
from harness.results import Result, ResultSet
from harness.suites import api, convert, daemons, lifecycle, live, remote, scale, soak, tables
from harness.verification import RowMismatchError

SUITES: dict[str, dict[str, Case]] = {
    "convert": convert.CASES,
    "portable": convert.PORTABLE_CASES,
    "daemons": daemons.CASES,
    "scale": scale.CASES,
    "remote": remote.CASES,
    "tables": tables.CASES,
    "lifecycle": lifecycle.CASES,
    "api": api.CASES,
    "live": live.CASES,
    "soak": soak.CASES,
}


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {suite}: {' '.join(cases)}" for suite, cases in SUITES.items())
    parser = argparse.ArgumentParser(
        "bench/run",
        description=__doc__,
        epilog=f"suites and their cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="SUITE|CASE", help="what to run, or all (default: convert)")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="for the inputs (default: a fresh one)")
    add("--scale", type=float, default=1, help="size of the inputs; the targets are meant for 1")
    add("--repeats", type=int, default=3, help="runs to take the median of (default: 3)")
    add(
        "--work",
        dest="work_directory",
        metavar="DIR",
        type=Path,
        default=Path(tempfile.gettempdir(), "millrace-bench"),
        help="default: %(default)s",
    )
    add("--real", type=Path, nargs="+", default=[], metavar="FILE", help="CSV files to repeat into further cases")
    add("--baseline", type=Path, metavar="DIR", help="also time DIR/millrace, another build, in the convert suite")
    add("--no-peers", action="store_true", help="with --baseline: skip Polars and DuckDB in the convert suite")
    add("--soak-minutes", type=float, default=20, help="length of the soak (default: 20)")
    add("--report", type=Path, metavar="JSON", help="only print saved results, and draw their chart")
    arguments = parser.parse_args()
    known = {"all", *SUITES, *(name for cases in SUITES.values() for name in cases)}
    if unknown := set(arguments.names) - known:
        parser.error(f"unknown suite or case: {', '.join(sorted(unknown))}; see --help")
    if arguments.repeats < 1 or arguments.scale <= 0:
        parser.error("--repeats and --scale must be positive")
    if arguments.baseline and not (arguments.baseline / "millrace").is_file():
        parser.error(f"--baseline: {arguments.baseline / 'millrace'} is not a file")
    if arguments.no_peers and not arguments.baseline:
        parser.error("--no-peers requires --baseline, whose output the rows are then verified against")
    return arguments


def select_cases(names: list[str], real: list[Path]) -> list[tuple[str, str, Case]]:
    requested = set(names or ([] if real else ["convert"]))
    selected = [
        (suite, name, case)
        for suite, cases in SUITES.items()
        for name, case in cases.items()
        if requested & {"all", suite, name}
    ]
    return selected + [("convert", f"real-{file.stem}", partial(convert.run_real_file, file)) for file in real]


def describe_environment(context: BenchmarkContext) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    version = run_command([context.millrace, "--version"]).strip()
    if context.baseline_directory:
        version += f", baseline {run_command([context.baseline_directory / 'millrace', '--version']).strip()}"
    return (
        f"{version}, Polars {polars.__version__}, DuckDB {duckdb.__version__};"
        f" {len(CPUS)} cores of {model}; seed {context.seed}, scale {context.scale:g}, medians of {context.repeats}."
    )


def run_case(context: BenchmarkContext, case: Case) -> Result:
    context.scratch_directory.mkdir(exist_ok=True)
    try:
        return case(context)
    except (CommandError, RowMismatchError, duckdb.Error, OSError) as error:
        return Result(error=str(error) or repr(error))
    finally:
        remove_path(context.scratch_directory)


def print_report(result_set: ResultSet, path: Path) -> None:
    print(report.format_markdown(result_set))
    if "convert" in result_set.suites:
        path.with_suffix(".svg").write_text(report.render_chart(result_set.suites["convert"]))


def main() -> int:
    arguments = parse_arguments()
    if arguments.report:
        print_report(ResultSet.load(arguments.report), arguments.report)
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that servers are stopped on exit.
    work_directory = arguments.work_directory.resolve()
    work_directory.mkdir(parents=True, exist_ok=True)
    scratch_directory = Path(tempfile.mkdtemp(prefix="scratch-", dir=work_directory))
    context = BenchmarkContext(
        work_directory,
        scratch_directory,
        arguments.seed,
        arguments.scale,
        arguments.repeats,
        arguments.soak_minutes,
        baseline_directory=arguments.baseline and arguments.baseline.resolve(),
        use_peers=not arguments.no_peers,
    )
    path, description = work_directory / f"results-{context.seed}-{context.scale:g}.json", describe_environment(context)
    print(f"Saving results in {path}", file=sys.stderr)
    result_set, failed = ResultSet(description), False
    for suite, name, case in select_cases(arguments.names, arguments.real):
        start = time.monotonic()
        result = run_case(context, case)
        failed |= bool(result.error)
        progress = f"{report.format_row(name, result)} took {time.monotonic() - start:.0f} s"
        print(progress, *report.format_notes(name, result), sep="\n", file=sys.stderr)
        # Runs with the same seed and scale add to one record.
        if path.exists():
            result_set.suites = ResultSet.load(path).suites
        result_set.suites.setdefault(suite, {})[name] = result
        result_set.save(path)
    print_report(result_set, path)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CommandError as error:
        sys.exit(str(error))
