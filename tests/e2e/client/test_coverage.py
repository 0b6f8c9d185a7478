"""Calls every method of the client with every argument, and holds the requests against the OpenAPI document."""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import UTC, datetime
from types import UnionType
from typing import Any, Literal, Union, Unpack, get_args, get_origin, get_type_hints, is_typeddict
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from notifykit.core.api.openapi_generator import build_document
from notifykit_client import ApiError, NotifyKit, SubscriberClient
from notifykit_client.messages import Chat, Email, Feed, Message, Push, Sms, Webhook
from notifykit_client.resources.base import Resource

pytestmark = pytest.mark.only_on("embedded")

NOT_FOR_CLIENTS = {"receiveProviderEvents", "receivePaymentEvent"}  # Providers and gateways sign and post these.
PAGING = {"page", "limit", "cursor", "after"}  # The client pages by itself.
OTHER_SPELLINGS = {
    "sendEmail": {"body"},  # It is `html`.
    "changeProvider": {"type", "name"},  # These can only repeat what the provider has.
    "importSuppressions": {"file"},  # It is the whole body.
    "followMyFeed": {"token"},  # It goes in the header.
}
SIMPLE = {str: "x", int: 1, float: 1.0, bool: True, bytes: b"x", datetime: datetime(2027, 1, 5, tzinfo=UTC), Any: "x"}


def sample(hint):
    """Return a value of this type, with every field filled."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return sample(arguments[0])
    if origin is Literal:
        return arguments[0]
    if origin in (list, Sequence, Iterable):
        return [sample(arguments[0])]
    if origin in (dict, Mapping):
        return {"x": sample(arguments[1])}
    if is_typeddict(hint) or is_dataclass(hint):
        hint = Webhook if hint is Message else hint
        hints = get_type_hints(hint)
        names = inspect.signature(hint).parameters if is_dataclass(hint) else hints
        return hint(**{name: sample(hints[name]) for name in names})
    return SIMPLE[hint]


def call_in_every_way(method):
    """Call it with its required arguments and each other one, which may exclude or need its first."""
    hints, required, optional = get_type_hints(method), {}, {}
    for name, parameter in inspect.signature(method).parameters.items():
        if get_origin(hints[name]) is Unpack:
            required |= sample(get_args(hints[name])[0])
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            (required if parameter.default is parameter.empty else optional)[name] = sample(hints[name])
    first = dict(list(optional.items())[:1])
    extras = [{}, *({name: value} for name, value in optional.items())]
    for extra in extras + [first | extra for extra in extras[2:]]:
        with suppress(ApiError, TypeError):
            if isinstance(result := method(**required, **extra), Iterator):
                next(result)


def names_in(request):
    """Return the names of a request's query parameters, headers and fields."""
    names = {name.partition(".")[0] for name in parse_qs(urlsplit(request.target).query)} | set(request.headers)
    if request.headers.get_content_type() == "application/json" and request.body:
        return names | json.loads(request.body).keys()
    return names | set(re.findall(r'; name="(\w+)"', request.body.decode()))


def fields_of(schema, document):
    if "$ref" in schema:
        return fields_of(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]], document)
    choices = [choice for word in ("oneOf", "anyOf", "allOf") for choice in schema.get(word, ())]
    return set(schema.get("properties", ())).union(*(fields_of(choice, document) for choice in choices))


def methods_of(client, url):
    groups = [each for each in vars(client).values() if isinstance(each, Resource)]
    for group in client, SubscriberClient(url, "t" * 64, retries=0), *groups:
        yield from (method for name, method in inspect.getmembers(group, inspect.ismethod) if not name.startswith("_"))


@pytest.fixture(scope="module")
def document():
    return build_document()


@pytest.fixture
def client(receiver):
    receiver.reply_with(400)
    return NotifyKit(receiver.url, "nh_" + "0" * 64, retries=0)


def test_no_id_leads_to_another_call(document, client, receiver, monkeypatch):
    patterns = {path: re.compile(re.sub("{.*?}", "[^/]+", path)) for path in document["paths"]}
    words = {
        path.rpartition("/")[2] for path in patterns if sum(bool(p.fullmatch(path)) for p in patterns.values()) > 1
    }
    assert "export" in words

    def calls_made(method, text):
        """Return the routes that the server would take, when each of the method's strings is this one."""
        monkeypatch.setitem(SIMPLE, str, text)
        before = len(receiver.received)
        with suppress(ValueError):
            call_in_every_way(method)
        paths = {unquote(urlsplit(each.target).path).removeprefix("/api/v1") for each in receiver.received[before:]}
        return {route for route, pattern in patterns.items() for path in paths if pattern.fullmatch(path)}

    for method in methods_of(client, receiver.url):
        own = calls_made(method, "x")
        if any("{" in route for route in own):
            for text in *words, "x/dkim", "x/preferences", "x/members", "x/versions":
                assert calls_made(method, text) <= own, (method, text)


@pytest.mark.parametrize("subscriber_id", [None, "", ".", "..", "../keys/7", "ada/devices", "export"])
def test_what_cannot_be_an_id_is_refused_before_any_call(client, receiver, subscriber_id):
    with pytest.raises(ValueError, match="is not a name or an id"):
        client.subscribers.delete(subscriber_id)

    assert not receiver.received


def test_every_operation_and_parameter_can_be_sent(document, client, receiver):
    for method in methods_of(client, receiver.url):
        call_in_every_way(method)
    for kind in Email, Sms, Push, Chat, Feed:
        with suppress(ApiError):
            client.send(sample(kind))

    sent = defaultdict(set)
    for request in receiver.received:
        path = urlsplit(request.target).path.removeprefix("/api/v1")
        sent[request.method.lower(), re.sub(r"/x\b", "/*", path)] |= names_in(request)
    missing = {}
    for path, calls in document["paths"].items():
        for method, call in calls.items():
            name, bodies = call["operationId"], call.get("requestBody", {}).get("content", {})
            wanted = {parameter["name"] for parameter in call.get("parameters", ()) if parameter["in"] != "path"}
            wanted = wanted.union(*(fields_of(body["schema"], document) for body in bodies.values()))
            if not (names := sent[method, re.sub("{.*?}", "*", path)]):
                missing[name] = "no method"
            elif unsent := wanted - names - PAGING - OTHER_SPELLINGS.get(name, set()):
                missing[name] = unsent

    assert missing == dict.fromkeys(NOT_FOR_CLIENTS, "no method")
