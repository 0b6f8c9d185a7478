"""The paths that conditions, keys and templates read, such as `data.threadId`: finding, checking and following them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import takewhile

from liquid import RenderContext
from liquid.builtin import expressions
from liquid.builtin.output import OutputNode

from content.composing import schemas_with_parts
from content.models import Template
from content.rendering import BUILT_IN, BUILT_INTO_LAYOUTS, Parsed, parsed
from content.samples import expressions_in, sources_of
from content.subscribers import SUBSCRIBER, fields_of
from notifykit.core.api.fields import Fields
from notifykit.core.errors import Invalid
from recipients.models import Subscriber
from workflows.steps import DIGEST

Path = tuple[str, ...]

DATA, ACTOR, STEPS = "data", "actor", "steps"
ROOTS = (SUBSCRIBER, DATA, ACTOR, STEPS, DIGEST)
STEP_FACTS = ("status", "delivered", "read")
DIGEST_FACTS = ("items", "count")
SUBSCRIBER_FIELDS = (*fields_of(Subscriber()), DATA)
OF_THE_WHOLE = ("size", "first", "last")  # Liquid works these out from all that comes before them.


def paths_in(source: Parsed) -> frozenset[Path]:
    """Return the paths that it reads, each as far as it is plain names."""
    found = source.liquid.global_variable_segments(include_partials=False)
    return frozenset(plain_start(segments) for segments in found)


def plain_start(segments: Sequence[object]) -> Path:
    names = takewhile(lambda name: isinstance(name, str) and name not in OF_THE_WHOLE, segments[1:])
    return tuple(map(str, (segments[0], *names)))


def parts_for(template: Template, channel: str) -> Iterator[Parsed]:
    """Yield what a channel renders of a template, in every locale, and for email its layout."""
    owner = channel if channel in schemas_with_parts() else ""
    return (parsed(part, source) for part, source in sources_of(template) if part.rpartition(".")[0] == owner)


def paths_read(template: Template, channel: str) -> frozenset[Path]:
    return frozenset(path for part in parts_for(template, channel) for path in paths_in(part))


def paths_needed(template: Template, channel: str) -> Iterator[Path]:
    """Yield the paths that a template cannot do without: it prints them outside any block, and with no default."""
    provided = BUILT_INTO_LAYOUTS if template.layout else BUILT_IN
    for part in parts_for(template, channel):
        context, outer = RenderContext(part.liquid), {path[0] for path in paths_in(part)} - provided
        for node in part.liquid.nodes:
            found = list(expressions_in([node], context)) if isinstance(node, OutputNode) else []
            filters = [each.filters or () for each in found if isinstance(each, expressions.FilteredExpression)]
            if not any(applied.name == "default" for chain in filters for applied in chain):
                paths = (plain_start(each.path) for each in found if isinstance(each, expressions.Path))
                yield from (path for path in paths if path[0] in outer)


def check_path(path: Sequence[str], earlier: Sequence[Fields], *, field: str, roots: Sequence[str] = ROOTS) -> None:
    """Raise `Invalid` unless a step that follows the `earlier` ones can read this path."""

    def require(index: int, known: Sequence[str], what: str) -> None:
        name = path[index] if index < len(path) else ""
        if name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}" if known else "There is none"
            raise Invalid(f"{'.'.join(path)} does not name {what}. {hint}", field=field, code="unknown_path")

    require(0, roots, "something that it can read")
    if path[0] == SUBSCRIBER:
        require(1, SUBSCRIBER_FIELDS, "a field of a subscriber")
    elif path[0] == STEPS:
        require(1, [step["id"] for step in earlier], "an earlier step")
        require(2, STEP_FACTS, "a fact about a step")
    elif path[0] == DIGEST:
        require(1, DIGEST_FACTS, "a fact about a digest")
        if not any(step["type"] == DIGEST for step in earlier):
            raise Invalid(f"{'.'.join(path)} needs a digest step before it", field=field, code="unknown_path")


def value_at(path: str, values: Fields) -> object:
    """Return what a path of names and indexes leads to, or None."""
    value: object = values
    for name in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(name) if isinstance(value, dict) else None
    return value


def under(name: str, paths: Iterable[Path]) -> set[Path]:
    """Return the rest of each path that starts with this name."""
    return {path[1:] for path in paths if path[:1] == (name,)}


def pruned(value: object, paths: Collection[Path]) -> object:
    """Return as much of a value as these paths lead to."""
    if not isinstance(value, dict) or () in paths:
        return value
    names = {path[0] for path in paths}
    return {name: pruned(inner, under(name, paths)) for name, inner in value.items() if name in names}
