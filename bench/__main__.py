"""Run scenarios against real NotifyKit processes on loopback, and print each figure beside its target."""

import argparse
import asyncio
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median

from bench.chart import draw
from bench.registry import Broken, Figure, Scenario, discover
from bench.stack import SETUPS, new_stack
from tests.support.servers import servers_are_installed

CHART = Path(__file__).parent.parent / "docs" / "images" / "performance.svg"
ROW = "{:<11} {:<66} {:>11}  {:<11} {}"


def parse_arguments(scenarios: dict[str, Scenario]) -> argparse.Namespace:
    summaries = [f"  {name:<10} {scenario.measure.__doc__}" for name, scenario in scenarios.items()]
    parser = argparse.ArgumentParser(
        prog="bin/bench",
        description=__doc__,
        epilog="\n".join(["scenarios:", *summaries]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--setup", choices=SETUPS, help="default: both")
    parser.add_argument(
        "--rounds", type=int, metavar="N", help="report the median of this many; default: 1, or 3 for compare"
    )
    parser.add_argument("--scale", type=float, default=1, metavar="X", help="multiply backlogs by this; default: 1")
    options = parser.parse_args()
    if unknown := [name for name in options.scenarios if name not in scenarios]:
        parser.error(f"there is no scenario {unknown[0]}; choose from {', '.join(scenarios)}")
    if (options.rounds is not None and options.rounds < 1) or not 0 < options.scale <= 1000:
        parser.error("--rounds must be 1 or more, and --scale above 0 and at most 1000")
    if options.setup != "embedded" and not servers_are_installed():
        parser.error("the production set-up needs PostgreSQL's initdb and redis-server; or pass --setup embedded")
    return options


def measure(scenario: Scenario, setup: str, options: argparse.Namespace) -> list[Figure]:
    rounds = []
    for _ in range(options.rounds or scenario.rounds):
        with new_stack(setup, options.scale) as stack:
            rounds.append(asyncio.run(scenario.measure(stack)))
    return [median_figure(figures) for figures in zip(*rounds, strict=True)]


def median_figure(figures: tuple[Figure, ...]) -> Figure:
    """Return the median of a figure's rounds, and of its targets, which can follow from other figures."""
    highs = [figure.at_most for figure in figures if figure.at_most is not None]
    lows = [figure.at_least for figure in figures if figure.at_least is not None]
    return replace(
        figures[0],
        value=median(figure.value for figure in figures),
        at_most=median(highs) if highs else None,
        at_least=median(lows) if lows else None,
    )


def main() -> int:
    scenarios = discover()
    options = parse_arguments(scenarios)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped then too.
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, scale {options.scale:g}\n")
    print(ROW.format("Set-up", "Figure", "Measured", "Target", "").rstrip(), flush=True)
    status = 0
    for setup in [options.setup] if options.setup else SETUPS:
        for name in options.scenarios or scenarios:
            if scenarios[name].only not in (None, setup):
                continue
            try:
                figures = measure(scenarios[name], setup, options)
                if name == "compare" and options.scale == 1 and (options.rounds or 3) >= 3:
                    CHART.write_text(draw({figure.name: figure.value for figure in figures}))
                for figure in figures:
                    cells = (f"{name}: {figure.name}", figure.show(figure.value), figure.target, figure.verdict)
                    print(ROW.format(setup, *cells).rstrip(), flush=True)
            except Broken as broken:
                print(f"{setup:<11} {name}: FAILED. {broken}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
