"""Lays out the overview's chart. Horizontal positions are percentages, so it fits any width without scaling text."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from django.utils import dateformat

from dashboard.views.overview.figures import Bar, Range

BAR_SHARE = 0.72
MIN_HEIGHT = 2  # One failure among thousands must still show.
TICK_EVERY = {24: 4, 28: 4, 30: 6, 60: 10}


class Block(NamedTuple):
    series: str
    y: float
    height: float


class Column(NamedTuple):
    x: float
    title: str
    blocks: list[Block]


class Tick(NamedTuple):
    position: float
    label: str


class Plot(NamedTuple):
    height: int
    columns: list[Column]
    gridlines: list[Tick]


class Chart(NamedTuple):
    finished: Plot
    backlog: Plot
    bar_width: float
    ticks: list[Tick]


def chart_of(bars: Sequence[Bar], period: Range) -> Chart | None:
    if not any(bar.completed or bar.failed or bar.waiting for bar in bars):
        return None
    bar_pitch, every = 100 / len(bars), TICK_EVERY[len(bars)]
    # Ticks sit on round times, so that they move along with their bars.
    step = int(period.step.total_seconds())
    wall_clock = [(bar.start.toordinal() * 24 + bar.start.hour) * 3600 + bar.start.minute * 60 for bar in bars]
    ticks = [
        Tick(round(bar_pitch * (index + 0.5), 2), dateformat.format(bar.start, period.tick_format))
        for index, bar in enumerate(bars)
        if (wall_clock[index] + bar.start.second) // step % every == 0
    ]
    return Chart(
        finished=plot(bars, period, ("completed", "failed"), height=170, lines=4),
        backlog=plot(bars, period, ("waiting",), height=56, lines=1),
        bar_width=round(bar_pitch * BAR_SHARE, 2),
        ticks=ticks,
    )


def plot(bars: Sequence[Bar], period: Range, names: Sequence[str], *, height: int, lines: int) -> Plot:
    stacks = [{name: getattr(bar, name) for name in names} for bar in bars]
    gap = round_up(max(sum(stack.values()) for stack in stacks) / lines)
    columns = []
    for index, (bar, stack) in enumerate(zip(bars, stacks, strict=True)):
        blocks, y = [], float(height)
        for name, value in stack.items():
            if value:
                size = max(MIN_HEIGHT, height * value / (gap * lines))
                y -= size
                blocks.append(Block(name, round(y, 1), round(size, 1)))
        figures = ", ".join(f"{value:,} {name}" for name, value in stack.items())
        x = round((index + (1 - BAR_SHARE) / 2) * 100 / len(bars), 2)
        columns.append(Column(x, f"{dateformat.format(bar.start, period.title_format)}: {figures}", blocks))
    gridlines = [Tick(height - height * line / lines, abbreviate(gap * line)) for line in range(lines + 1)]
    return Plot(height, columns, gridlines)


def round_up(value: float) -> int:
    round_numbers = (digit * 10**power for power in count() for digit in (1, 2, 3, 5))
    return int(next(number for number in round_numbers if number >= value))


def abbreviate(number: int) -> str:
    if number >= 10**6:
        return f"{number / 10**6:g}M"
    return f"{number / 1000:g}k" if number >= 1000 else str(number)
