# SPDX-License-Identifier: GPL-2.0
"""The samples of one benchmark run, and their JSON form."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Sample:
    """One figure from one repeat. The subject is a driver, or a variant of one."""

    measure: str
    subject: str
    value: float
    unit: str


@dataclass
class Results:
    """Every repeat's value, by measure and then by subject."""

    environment: dict[str, str]
    units: dict[str, str] = field(default_factory=dict)
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what save() wrote."""
        return cls(**json.loads(path.read_text()))

    def save(self, path: Path) -> None:
        """Write everything as JSON."""
        path.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")

    def add(self, sample: Sample) -> None:
        """Record a sample."""
        self.units[sample.measure] = sample.unit
        values = self.samples.setdefault(sample.measure, {}).setdefault(sample.subject, [])
        values.append(float(f"{sample.value:.5g}"))

    def values(self, measure: str, subject: str) -> list[float]:
        """The repeats of one figure; empty if it was not measured."""
        return self.samples.get(measure, {}).get(subject, [])

    def median(self, measure: str, subject: str) -> float | None:
        """The median of the repeats."""
        values = self.values(measure, subject)
        return statistics.median(values) if values else None
