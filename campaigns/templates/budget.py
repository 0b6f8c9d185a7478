"""A limit on steps bounds both the time and the memory that it takes to render one part of an email.

Liquid's own limits look at one loop or one assignment at a time. Here every tag that runs, and every value that is
read or made, costs steps. Steps are counted, not timed, so what passed at intake passes again when it is sent.
For the same reason, no charge here may ever rise: mail that is already accepted would fail.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TextIO, cast

from liquid import BoundTemplate, RenderContext
from liquid.ast import BlockNode, Node
from liquid.builtin.content import ContentNode
from liquid.builtin.expressions.primitive import Blank, RangeLiteral
from liquid.builtin.output import OutputNode
from liquid.exceptions import LiquidTypeError
from liquid.expression import Expression
from liquid.filter import flatten
from liquid.undefined import Undefined

from campaigns.templates.values import Missing, is_null

MAX_STEPS = 100_000
CHARACTERS_A_STEP = 100
PLAIN_CHARACTERS_A_STEP = 250  # Text between tags is only copied.


class OverBudget(Exception):
    pass


class Context(RenderContext):
    def __init__(self, template: BoundTemplate, values: dict[str, Any], now: datetime) -> None:
        super().__init__(template, globals=values)
        self.now, self.steps = now, 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise OverBudget

    def spend_on(self, value: object) -> None:
        if isinstance(value, str):
            self.spend(1 + len(value) // CHARACTERS_A_STEP)
        elif isinstance(value, list | tuple | dict):
            self.spend(1)
            for item in value.items() if isinstance(value, dict) else value:
                self.spend_on(item)
        elif isinstance(value, int):
            self.spend(1 + (value.bit_length() // 64) ** 2)
        else:
            self.spend(len(value) if isinstance(value, range) else 1)

    def get(self, path: list[object], **options: Any) -> object:
        value = super().get(path, **options)
        if isinstance(value, Undefined) or is_null(value):
            value = Missing(".".join(map(str, path))[:200])
        self.spend_on(value)
        return value


class Toll(Node):
    """Stands first in a block, and charges for it each time that it runs."""

    def __init__(self, block: BlockNode, steps: int) -> None:
        super().__init__(block.token)
        self.steps, self.blank = steps, True

    def render_to_output(self, context: RenderContext, buffer: TextIO) -> int:
        cast(Context, context).spend(self.steps)
        return 0


class RangeEnd(Expression):
    """Charges for a range's length before anything can walk it."""

    def __init__(self, start: Expression, stop: Expression) -> None:
        super().__init__(stop.token)
        self.start, self.stop = start, stop

    def evaluate(self, context: RenderContext) -> int:
        start, stop = (int(cast(Any, end.evaluate(context))) for end in (self.start, self.stop))
        cast(Context, context).spend(max(0, stop - start))
        return stop

    def children(self) -> list[Expression]:
        return [self.stop]


class Printed(Expression):
    """Keeps an object, or a list with a hole in it, out of the mail."""

    def __init__(self, inner: Expression) -> None:
        super().__init__(inner.token)
        self.inner = inner

    def evaluate(self, context: RenderContext) -> object:
        value = self.inner.evaluate(context)
        if isinstance(value, dict | list) and any(isinstance(one, dict) or is_null(one) for one in flatten([value])):
            raise LiquidTypeError("an object, or a list with a null in it, cannot be printed", token=self.token)
        return value

    def children(self) -> list[Expression]:
        return [self.inner]


class BlankOrNil(Blank):
    """Makes `name != blank` guard a missing variable, as it does in Shopify's Liquid."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return other is None or super().__eq__(other)


def meter(nodes: Iterable[Node], context: RenderContext) -> int:
    """Add the charges to a parsed template. Gives the cost of these nodes, without the blocks inside them."""
    steps = 0
    for node in nodes:
        inner = meter(node.children(context, include_partials=False), context)
        if isinstance(node, BlockNode):
            node.nodes.insert(0, Toll(node, 1 + inner))
        else:
            characters_a_step = PLAIN_CHARACTERS_A_STEP if isinstance(node, ContentNode) else CHARACTERS_A_STEP
            steps += 1 + inner + len(node.token.value) // characters_a_step
            steps += sum(map(meter_expression, node.expressions()))
        if isinstance(node, OutputNode):
            node.expression = Printed(node.expression)
    return steps


def meter_expression(expression: Expression) -> int:
    steps = sum(map(meter_expression, expression.children()))
    if isinstance(expression, RangeLiteral):
        expression.stop = RangeEnd(expression.start, expression.stop)
    elif isinstance(expression, Blank):
        expression.__class__ = BlankOrNil
    return 1 + steps + len(expression.token.value) // CHARACTERS_A_STEP
