"""Scenarios, and the figures that they report."""

import importlib
import pkgutil
from collections.abc import Callable, Coroutine
from dataclasses import dataclass

from bench import scenarios
from bench.stack import Stack


class Broken(Exception):
    """The run proves nothing, or a job was refused, lost or repeated."""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def target(self) -> str:
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        return ", ".join(f"{sign} {self.show(bound)}" for sign, bound in bounds if bound is not None)

    @property
    def verdict(self) -> str:
        too_high = self.at_most is not None and self.value > self.at_most
        too_low = self.at_least is not None and self.value < self.at_least
        return "missed" if too_high or too_low else "met" if self.target else ""

    def show(self, number: float) -> str:
        return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2}f} {self.unit}".strip()


Measure = Callable[[Stack], Coroutine[None, None, list[Figure]]]


@dataclass(frozen=True)
class Scenario:
    measure: Measure
    only: str | None
    rounds: int


SCENARIOS: dict[str, Scenario] = {}


def scenario(*, only: str | None = None, rounds: int = 1) -> Callable[[Measure], Measure]:
    """Register a scenario under its name, perhaps for one set-up. Each round passes it an empty stack."""

    def register(measure: Measure) -> Measure:
        SCENARIOS[measure.__name__] = Scenario(measure, only, rounds)
        return measure

    return register


def discover() -> dict[str, Scenario]:
    for module in pkgutil.iter_modules(scenarios.__path__):
        importlib.import_module(f"{scenarios.__name__}.{module.name}")
    return SCENARIOS
