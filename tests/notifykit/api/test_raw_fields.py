"""A schema says which of its fields are kept exactly as they were written."""

import json

import pytest
from rest_framework import serializers

from notifykit.core.api.fields import BatchField, RawJsonField, Schema
from notifykit.core.api.parsing import RawJson, read_json
from notifykit.core.errors import TooLarge

pytestmark = pytest.mark.only_on("embedded")

DIGITS = '{"b":1.10,"a":1e400}'


class Push(Schema):
    extra = RawJsonField(max_bytes=1024)


class Chat(Schema):
    extra = serializers.DictField()
    payload = serializers.DictField()
    notifications = serializers.ListField()


class Batch(Schema):
    items = BatchField({"push": Push, "chat": Chat})


def read(schema, body):
    return read_json(body.encode(), schema.layout())


def read_item(item):
    return read(Batch, f'{{"items":[{item}]}}')["items"][0].read()


def test_a_field_is_raw_because_of_its_schema_and_not_its_name():
    ordinary = {"extra": {"a": 1}, "payload": {"a": 1}, "notifications": [{"a": 1}]}

    assert read(Push, f'{{"extra":{DIGITS}}}') == {"extra": RawJson(DIGITS)}
    assert read(Chat, json.dumps(ordinary)) == ordinary


@pytest.mark.parametrize("item", ['{"type":"%s","extra":{"a":1.10},"z":1}', '{"extra":{"a":1.10},"type":"%s","z":1}'])
def test_a_batch_item_follows_its_type_wherever_that_stands(item):
    assert read_item(item % "PUSH")["extra"] == RawJson('{"a":1.10}')
    assert list(read_item(item % "chat").items()) == list(json.loads(item % "chat").items())


def test_a_raw_field_has_its_own_limit():
    fits, too_large = (json.dumps({"a": "x" * length}) for length in (1016, 1017))

    assert len(read(Push, f'{{"extra":{fits}}}')["extra"].text) == 1024
    assert read_item(f'{{"extra":{too_large},"type":"chat"}}')["extra"] == json.loads(too_large)
    with pytest.raises(TooLarge, match=r"items\.0\.extra: is larger than 1 KB"):
        read_item(f'{{"extra":{too_large},"type":"push"}}')


def test_a_batch_keeps_the_digits_of_a_payload_that_comes_before_its_type(api):
    body = f'{{"notifications":[{{"payload":{DIGITS},"url":"https://hooks.example/","type":"webhook"}}]}}'

    [job] = api.post("/notifications/batch", raw=body).data["jobs"]

    assert DIGITS.encode() in api.get(f"/notifications/jobs/{job['jobId']}").content


def test_a_mistyped_channel_is_named_however_many_values_its_payload_has(api):
    reply = api.post("/notifications/batch", {"notifications": [{"type": "webhok", "payload": [1] * 2000}]})

    assert [detail["field"] for detail in reply.body["details"]] == ["notifications.0.type"]
