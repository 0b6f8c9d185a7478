import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import schemathesis
from django.core.management import call_command
from django.test import Client
from drf_spectacular.drainage import GENERATOR_STATS
from jsonschema_rs import Draft202012Validator

from jobs.api.service import PingView
from notifykit.core.api.openapi_generator import build_document
from providers.base import ADAPTERS
from tests.support.pages import routes


@pytest.fixture(scope="module")
def document():
    return Client().get("/api/v1/openapi.json").json()


def test_it_is_valid_openapi_3_1_and_needs_no_key(document):
    assert document["openapi"] == "3.1.0"
    schemathesis.openapi.from_dict(document).validate()


def test_every_call_is_documented_without_a_warning(document):
    build_document()

    assert not GENERATOR_STATS
    served = {route for route in routes() if route.startswith("api/")} - {"api/v1/", "api/v1/openapi.json"}
    assert {re.sub(r"\(\?P.*?\)|<.*?>", "*", route).replace("^", "").rstrip("$") for route in served} == {
        "api/v1" + re.sub("{.*?}", "*", path) for path in document["paths"]
    }


def test_an_undocumented_call_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(PingView, "post", lambda self, request: None, raising=False)

    build_document()

    assert "[PingView]: unable to guess serializer" in capsys.readouterr().err


def test_every_example_fits_its_schema(document):
    schemas = document["components"]["schemas"]
    errors = [response["content"]["application/json"] for response in document["components"]["responses"].values()]
    pairs = [(schema, example) for schema in schemas.values() for example in schema.get("examples", ())]
    pairs += [(error["schema"], error["example"]) for error in errors]

    for schema, example in pairs:
        Draft202012Validator({**schema, "components": document["components"]}).validate(example)
    assert all(schemas[name]["examples"] for name in ("EmailRequest", "WebhookNotification", "SmtpProvider", "Receipt"))


def test_the_names_in_generated_clients_stay(document):
    operations = {call["operationId"] for calls in document["paths"].values() for call in calls.values()}
    published = set(Path(__file__).with_name("published_names.txt").read_text().split())

    assert published - operations - document["components"]["schemas"].keys() == set()


def test_a_request_takes_null_for_an_optional_field_and_no_unknown_field(document):
    def accepts(name, body):
        schema = {"$ref": f"#/components/schemas/{name}", "components": document["components"]}
        return Draft202012Validator(schema).is_valid(body)

    assert accepts("EmailRequest", {"to": "ada@example.com", "cc": None, "priority": None})
    assert not accepts("MemberRequest", {"subscribers": None})
    assert not accepts("EmailRequest", {"to": "ada@example.com", "colour": "red"})
    assert accepts("ChangeProvider", {"apiKey": "new"})
    assert not accepts("AddProvider", {"apiKey": "new"})


def test_a_change_to_a_provider_needs_no_field_and_has_no_default(document):
    schemas = document["components"]["schemas"]
    changes = [schemas[each["$ref"].rpartition("/")[2]] for each in schemas["ChangeProvider"]["anyOf"]]

    assert [change.get("required") for change in changes] == [None] * len(ADAPTERS)
    assert "default" not in str(schemas["MailgunChange"]["properties"]["region"])
    assert schemas["MailgunProvider"]["properties"]["region"]["description"].endswith("By default `us`.")


def test_the_command_prints_the_document(document, capsys):
    call_command("openapi")

    assert json.loads(capsys.readouterr().out) == document


def test_a_send_shows_both_ways_to_give_the_key_and_the_idempotency_header(document):
    send = document["paths"]["/notifications/email"]["post"]

    assert send["security"] == [{"ApiKey": []}, {"Bearer": []}]
    assert [parameter["name"] for parameter in send["parameters"]] == ["Idempotency-Key"]
    assert list(send["responses"]) == ["202", "400", "401", "403", "409", "413", "429", "500", "503"]


def test_the_generator_is_not_loaded_until_the_document_is_asked_for():
    script = """
import sys, django
django.setup()
from django.core.checks import run_checks
from django.test import Client
run_checks()
for path in "ping", "openapi.json":
    reply = Client(SERVER_NAME="localhost").get(f"/api/v1/{path}")
    print(reply.status_code, "drf_spectacular.plumbing" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert printed.splitlines() == ["200 False", "200 True"]
