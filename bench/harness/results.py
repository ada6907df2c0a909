"""The result of a case, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

BASELINE = "baseline"  # The key of the --baseline build in Result.others.


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu: float = 0
    peak_mib: float = 0


@dataclass
class Result:
    ours: Usage | None = None
    others: dict[str, Usage] = field(default_factory=dict)
    against: str = ""  # The key in others that ratio compares with.
    size_ratio: float | None = None
    targets: dict[str, bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    in_mean: bool = False
    error: str = ""

    @property
    def ratio(self) -> float:
        """The competitor's time divided by ours; 0 if nothing was compared."""
        return self.others[self.against].seconds / self.ours.seconds if self.ours and self.against else 0

    @property
    def baseline_ratio(self) -> float:
        """The baseline build's median time divided by ours; 0 if it was not timed."""
        return self.others[BASELINE].seconds / self.ours.seconds if self.ours and BASELINE in self.others else 0

    def add_minimum_target(self, metric: str, value: float, limit: float, unit: str = "") -> None:
        self.targets[f"{metric} ≥ {limit:g}{unit}"] = value >= limit

    def add_maximum_target(self, metric: str, value: float, limit: float, unit: str = "") -> None:
        self.targets[f"{metric} ≤ {limit:g}{unit}"] = value <= limit

    def add_ratio_target(self, minimum: float) -> None:
        self.add_minimum_target("ratio", self.ratio, minimum, "x")

    def add_peak_memory_target(self, mib: float) -> None:
        assert self.ours
        self.add_maximum_target("peak", self.ours.peak_mib, mib, " MiB")

    def add_time_target(self, maximum: float) -> None:
        assert self.ours
        self.add_maximum_target("time", self.ours.seconds, maximum, " s")


@dataclass
class ResultSet:
    """Results by suite and case."""

    setting: str
    suites: dict[str, dict[str, Result]] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False) + "\n")

    @staticmethod
    def load(path: Path) -> "ResultSet":
        saved = json.loads(path.read_text())
        result_set = ResultSet(saved["setting"])
        for suite, cases in saved["suites"].items():
            for name, fields in cases.items():
                fields["ours"] = fields["ours"] and Usage(**fields["ours"])
                fields["others"] = {other: Usage(**usage) for other, usage in fields["others"].items()}
                result_set.suites.setdefault(suite, {})[name] = Result(**fields)
        return result_set
