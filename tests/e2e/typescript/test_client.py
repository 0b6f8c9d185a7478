"""Type-checks the programs in `consumer` against the packed client, and runs them against a real server.

They are in one file, so that a parallel run builds the client once.
"""

import json
import re
from pathlib import Path

import pytest

from tests.e2e.docs.manual import blocks_in
from tests.e2e.typescript.conftest import shell

pytestmark = pytest.mark.only_on("embedded")

SUITES = sorted(path.name.removesuffix(".test.ts") for path in Path(__file__).parent.glob("consumer/*.test.ts"))


def examples_in(document):
    """Return a module that gives each of the document's examples the type that plain openapi-typescript makes."""
    lines = ['import type { components } from "./plain.js";']
    for name, schema in document["components"]["schemas"].items():
        for index, example in enumerate(schema.get("examples", ())):
            lines.append(f'export const of{name}{index}: components["schemas"]["{name}"] = {json.dumps(example)};')
    return "\n".join(lines)


@pytest.fixture(scope="package")
def compiled(source, project, server):
    """The project, once `tsc` has passed its programs, the manual's examples and the document's."""
    tools = source / "node_modules"
    document = server.api().get("/openapi.json").body
    (project / "openapi.json").write_text(json.dumps(document))
    (project / "examples.ts").write_text(examples_in(document))
    (project / "manual.ts").write_text("\n".join(blocks_in("docs/typescript-client.md", "ts")))
    shell(f"'{tools}/.bin/openapi-typescript' openapi.json --output plain.d.ts", project)
    shell(f"'{tools}/.bin/tsc' --typeRoots '{tools}/@types'", project)
    return project


@pytest.fixture(scope="package")
def api(server):
    return server.create_tenant()


@pytest.fixture
def smtp(api, make_smtp):
    """The tenant's provider of email."""
    smtp = make_smtp(security="none", username="", password="")
    assert api.post("/providers", smtp.provider).status_code == 201
    assert api.put("/sender", {"from": "shop@shop.example"}).status_code == 200
    yield smtp
    api.delete("/providers/SMTP")


@pytest.mark.parametrize("suite", SUITES)
def test_the_client_passes(suite, compiled, server, api, smtp):
    keys = {"KEY": api.key, "TEST_KEY": api.tenant["testApiKey"], "SIGNING_SECRET": api.tenant["signingSecret"]}

    report = shell(f"node --test-reporter=spec out/{suite}.test.js", compiled, BASE_URL=server.url, **keys)

    assert re.search(r" pass [1-9]", report), report


def test_the_manual_works_as_written(compiled, server, api, smtp, receiver, wait_until):
    script = (compiled / "out/manual.js").read_text()
    script = script.replace("http://127.0.0.1:8000", server.url).replace("https://shop.example", receiver.url)
    (compiled / "out/ours.js").write_text(script)

    printed = shell("node out/ours.js", compiled, NOTIFYKIT_KEY=api.key)

    assert "400 invalid_request" in printed
    assert "title: 'Agreed.'" in printed
    wait_until(lambda: ["ada@example.com"] in [sent.recipients for sent in smtp.received])
    [request] = receiver.wait_for()
    assert request.body == b'{"id":1}'
    posted = {"method": "POST", "headers": dict(request.headers), "body": request.body.decode()}
    handle = """
import { POST } from "./handler.js";
const posted = JSON.parse(process.env.POSTED);
for (const body of [posted.body, "{}"]) {
    console.log((await POST(new Request("http://localhost", { ...posted, body }))).status);
}"""
    (compiled / "out/handler.js").write_text(re.search(r"import \{ InvalidSignature.*?\n\}\n", script, re.DOTALL)[0])
    (compiled / "out/handle.js").write_text(handle)
    env = {"POSTED": json.dumps(posted), "SIGNING_SECRET": api.tenant["signingSecret"]}
    assert shell("node out/handle.js", compiled, **env).split()[-2:] == ["204", "400"]


def test_it_brings_no_other_package_and_imports_only_its_own_files(project):
    installed = project / "node_modules"
    sources = "".join(path.read_text() for path in installed.glob("notifykit-client/dist/**/*.js"))

    assert [path.name for path in installed.glob("[!.]*")] == ["notifykit-client"]
    assert {target[0] for target in re.findall(r'^(?:import|export) .* from "(.*)";', sources, re.MULTILINE)} == {"."}


def test_a_build_from_a_running_server_has_the_same_types(source, server):
    generated = source / "src/generated"
    from_the_clone = {path.name: path.read_text() for path in generated.iterdir()}
    (source.parents[1] / "manage.py").unlink()

    shell("node scripts/generate.js", source, NOTIFYKIT_OPENAPI_URL=f"{server.url}/api/v1/openapi.json")

    assert {path.name: path.read_text() for path in generated.iterdir()} == from_the_clone
