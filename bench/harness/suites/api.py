"""The overhead of an identity transform in Go."""

from functools import partial

from harness.comparison import compare_and_verify, create_process_candidate
from harness.context import BenchmarkContext, Case, Command
from harness.results import Result


def _run_identity_transform(workload: str, context: BenchmarkContext) -> Result:
    command: Command = [context.build_program("./bench/cmd/transform"), "-source", context.get_input(workload)]
    result = compare_and_verify(
        context,
        create_process_candidate(context, "Millrace", [*command, "-copy"]),
        create_process_candidate(context, "no transform", command),
    )
    result.add_maximum_target("time", 1 / result.ratio, 1.1, "x")
    return result


CASES: dict[str, Case] = {f"transform-{name}": partial(_run_identity_transform, name) for name in ["students", "taxi"]}
