"""Lets a condition read text as the number or the boolean that it is compared with.

The text itself is never converted, so it prints as it was written. JSON has types, so there only an ordering against a
number is changed: Liquid would find "250" >= 100 false.
"""

import re
from typing import Any, cast

from liquid import RenderContext
from liquid.ast import Node
from liquid.builtin.expressions import logical
from liquid.builtin.expressions.primitive import Literal, StringLiteral
from liquid.builtin.tags.case_tag import MultiExpressionBlockNode
from liquid.expression import Expression

from content.values import BadValue, Dialect, answer_in, as_number, dialect_of, is_number, number_in, readings

EQUALITIES = (logical.EqExpression, logical.NeExpression)
ORDERINGS = (logical.LtExpression, logical.LeExpression, logical.GtExpression, logical.GeExpression)
UNCLEAR_ANSWERS = ("NO", "N")  # Norway, and an initial.
LEADING_ZERO = re.compile(r"\s*0\d")


def adapt_conditions(node: Node) -> None:
    """Rewrite the conditions of one parsed tag. Each variable is read as often as before, so no charge changes."""
    if isinstance(node, MultiExpressionBlockNode):
        cast(Any, node).expression = When(node.expression)
    for expression in node.expressions():
        if isinstance(expression, logical.BooleanExpression):
            expression.expression = adapted(expression.expression)


def adapted(condition: Expression) -> Expression:
    if isinstance(condition, logical.LogicalAndExpression | logical.LogicalOrExpression):
        condition.left, condition.right = adapted(condition.left), adapted(condition.right)
        return condition
    if isinstance(condition, ORDERINGS):
        return Ordering(condition)
    return Equality(condition) if isinstance(condition, EQUALITIES) else Truth(condition)


class Condition(Expression):
    """Stands in for one of Liquid's expressions, and leaves the work to it in the legacy dialect."""

    def __init__(self, inner: Expression) -> None:
        super().__init__(inner.token)
        self.inner: Any = inner

    def evaluate(self, context: RenderContext) -> object:
        usual = cast(Any, context).dialect
        try:
            return self.inner.evaluate(context) if usual is Dialect.LEGACY else self.decide(context, usual)
        except BadValue as error:
            error.token = self.token
            raise

    def decide(self, context: RenderContext, usual: Dialect) -> object:
        """Evaluate the condition. `usual` is the dialect of the text that has none of its own."""
        raise NotImplementedError

    def children(self) -> list[Expression]:
        return [self.inner]

    def compare(self, kind: Any, left: object, right: object, context: RenderContext) -> object:
        return kind(self.token, Literal(self.token, left), Literal(self.token, right)).evaluate(context)


class Truth(Condition):
    """A value that stands alone, as in `if vip`."""

    def decide(self, context: RenderContext, usual: Dialect) -> object:
        value = self.inner.evaluate(context)
        if not (isinstance(value, str) and are_cells(value, usual=usual)):
            return value
        if value in UNCLEAR_ANSWERS:
            raise BadValue(value, f"could be a no or other text. Write {self.inner} == true, or {self.inner} != blank")
        return answer_in(value) is not False


class Equality(Condition):
    def decide(self, context: RenderContext, usual: Dialect) -> object:
        sides = self.inner.left, self.inner.right
        left, right = (side.evaluate(context) for side in sides)
        if are_cells(left, right, usual=usual) and not is_quoted(*sides):
            left, right = for_equality(left, right)
        return self.compare(type(self.inner), left, right, context)


class Ordering(Condition):
    """Orders numbers by size, however they are written. Other text, such as ISO dates, is ordered as text."""

    def decide(self, context: RenderContext, usual: Dialect) -> object:
        sides = self.inner.left, self.inner.right
        left, right = (side.evaluate(context) for side in sides)
        if isinstance(left, str) and isinstance(right, str):
            # Quotes may mean text: a date can be ordered against "2027".
            enough = all if is_quoted(*sides) else any
            if are_cells(left, right, usual=usual) and enough(map(readings, (left, right))):
                left, right = as_numbers(left, right, usual)
        elif (is_number(left) and isinstance(right, str)) or (isinstance(left, str) and is_number(right)):
            left, right = as_numbers(left, right, usual)
        return self.compare(type(self.inner), left, right, context)


class When(Condition):
    """The choices of a `when` tag. Liquid runs its block for each match, but for a cell `when 1, "1"` must run once."""

    def decide(self, context: RenderContext, usual: Dialect) -> object:
        subject, matches = self.inner.left.evaluate(context), []
        for choice in self.inner.expressions:
            left, right = subject, choice.evaluate(context)
            if are_cells(left, right, usual=usual) and not is_quoted(self.inner.left, choice):
                left, right = for_equality(left, right)
            matches.append(self.compare(logical.EqExpression, left, right, context))
        return [any(matches)] if are_cells(subject, usual=usual) else matches


def are_cells(*values: object, usual: Dialect) -> bool:
    return dialect_of(*values, usual=usual) is Dialect.CELLS


def is_quoted(*sides: Expression) -> bool:
    return any(isinstance(side, StringLiteral) for side in sides)


def as_numbers(left: object, right: object, dialect: Dialect) -> tuple[object, object]:
    return as_number(left, dialect), as_number(right, dialect)


def for_equality(left: object, right: object) -> tuple[object, object]:
    if isinstance(left, str) and isinstance(right, str):
        # 10.5 and 10.50 are one amount, but 007 and 7 are two codes.
        if left == right or LEADING_ZERO.match(left) or LEADING_ZERO.match(right):
            return left, right
        could_be_equal = set(readings(left).values()) & set(readings(right).values())
        return as_numbers(left, right, Dialect.CELLS) if could_be_equal else (left, right)
    return read_like(left, right), read_like(right, left)


def read_like(value: object, other: object) -> object:
    """Return text as the boolean or the number that it spells, if `other` is one. Return anything else as it is."""
    meant: object = None
    if isinstance(value, str) and isinstance(other, bool):
        meant = answer_in(value)
    elif isinstance(value, str) and is_number(other) and other in readings(value).values():
        meant = number_in(value, Dialect.CELLS)
    return value if meant is None else meant
