"""`notifykit-client pull` and `push`, as a process that has only the standard library."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import notifykit_client
from notifykit_client import NotifyKit
from tests.support.people import put

pytestmark = pytest.mark.only_on("embedded")

COMMAND = [sys.executable, "-S", "-m", "notifykit_client"]
FAILED, USAGE, CONFLICT, NOT_CONFIRMED = 1, 2, 3, 4
WELCOME = {
    "subject": 'Hi {{ data.name | default: "you" }}',
    "html": "<p>Hello.</p>\n<p>Grüße 🚚</p>",
    "text": "Hello.\n",
    "layout": "shop",
    "sms": {"text": "Hello"},
    "push": {"title": "Hello", "url": "/in"},
    "locales": {"de-CH": {"subject": "Grüezi", "sms": {"text": "Hoi"}}},
}
SHOP = {
    "/layouts/shop": {"html": "<main>{{ content }}</main>", "locales": {"de": {"html": "<div>{{ content }}</div>"}}},
    "/templates/welcome": WELCOME,
    "/topics/news": {"name": "News", "default": "off", "locales": {"de": {"name": "Neues"}}},
    "/workflows/greet": {"topic": "news", "steps": [{"id": "mail", "type": "email", "template": "welcome"}]},
}
EXAMPLE = '{"z":10.50,"a":1e5,"id":9007199254740993}'
SUBJECT = "templates/welcome/subject.txt"


def environment(api, **changes):
    package = Path(notifykit_client.__file__).parents[1]
    return {"PYTHONPATH": str(package), "NOTIFYKIT_URL": api.url, "NOTIFYKIT_API_KEY": api.key} | changes


def run(api, *arguments, status=0, **env):
    """Run the command without a terminal, and return all that it printed."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run([*COMMAND, *arguments], env=environment(api, **env), encoding="utf-8", timeout=60, **options)
    assert (done.returncode, "Traceback" in done.stdout) == (status, False), done.stdout
    return done.stdout


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".notifykit" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)


def checkout(folder):
    """Return a copy as git would make it, without what the folder has git ignore."""
    assert (folder / ".notifykit/.gitignore").read_text() == "*\n"
    write(copy := folder.with_name(f"checkout-{os.urandom(4).hex()}"), contents(folder))
    return copy


def state(api):
    return {kind: items for kind, items in api.get("/configuration").data.items() if kind != "applied"}


def subject(api):
    return api.get("/templates/welcome").data["subject"]


@pytest.fixture(scope="module")
def tenant(server):
    return server.create_tenant("Staging")


@pytest.fixture
def api(tenant):
    """A tenant that has just `SHOP` and one event type."""
    configuration = NotifyKit(tenant.url, tenant.key).configuration
    items = configuration.get().items
    configuration.apply(**{kind: [{"name": name, "delete": True} for name in items[kind]] for kind in items})
    for path, body in SHOP.items():
        put(tenant, path, body)
    assert tenant.put("/event-types/order.paid", raw=f'{{"example":{EXAMPLE}}}').status_code == 200
    return tenant


@pytest.fixture
def folder(api, tmp_path):
    run(api, "pull", tmp_path / "files")
    return tmp_path / "files"


def test_pull_writes_each_part_as_a_plain_file(folder):
    assert {path: content.decode() for path, content in contents(folder).items()} == {
        "layouts/shop/body.html": "<main>{{ content }}</main>\n",
        "layouts/shop/de/body.html": "<div>{{ content }}</div>\n",
        "templates/welcome/template.json": '{\n  "layout": "shop"\n}\n',
        "templates/welcome/subject.txt": 'Hi {{ data.name | default: "you" }}\n',
        "templates/welcome/body.html": "<p>Hello.</p>\n<p>Grüße 🚚</p>\n",
        "templates/welcome/body.txt": "Hello.\n\n",
        "templates/welcome/sms.text.txt": "Hello\n",
        "templates/welcome/push.title.txt": "Hello\n",
        "templates/welcome/push.url.txt": "/in\n",
        "templates/welcome/de-CH/subject.txt": "Grüezi\n",
        "templates/welcome/de-CH/sms.text.txt": "Hoi\n",
        "topics/news.json": json.dumps(
            {"name": "News", "default": "off", "required": False, "locales": {"de": {"name": "Neues"}}}, indent=2
        )
        + "\n",
        "workflows/greet.json": json.dumps(SHOP["/workflows/greet"], indent=2) + "\n",
        "event-types/order.paid.json": (
            '{\n  "example": {\n    "z": 10.50,\n    "a": 1e5,\n    "id": 9007199254740993\n  }\n}\n'
        ),
    }


def test_everything_moves_to_a_new_tenant_unchanged_whatever_its_name(server, api, tmp_path):
    put(api, "/layouts/default", {"text": "{{ content }} from staging"})
    for name in "Welcome", "WELCOME", "con", "NUL.x", "dot.", "old.bak", "Grüße", "%E2%84%AB", "東" * 100:
        put(api, f"/templates/{name}", {"sms": {"text": name}, "locales": {"aux": {"sms": {"text": "Hi"}}}})
    for name in "a/b:c", "/etc/passwd", "Order.paid", "a/" * 99 + "a":
        put(api, f"/event-types/{name}", {"description": name})
    production, first, second = server.create_tenant("Production"), tmp_path / "first", tmp_path / "second"

    run(api, "pull", first)
    run(production, "push", checkout(first), "--yes")
    again = run(production, "push", first, "--yes")
    run(production, "pull", second)

    assert state(production) | {"tenant": None} == state(api) | {"tenant": None}
    assert contents(second) == contents(first)
    assert again.endswith("Nothing to push.\n")
    assert production.get("/templates/welcome/versions").data["data"] == []
    assert production.get("/workflows/greet").data["version"] == 1
    assert len({path.lower() for path in contents(first)}) == len(contents(first))
    assert {
        "templates/welcome/body.html",
        "templates/%57elcome/sms.text.txt",
        "templates/%63on/%61ux/sms.text.txt",
        "templates/dot%2E/sms.text.txt",
        "event-types/a%2Fb%3Ac.json",
        "event-types/%2Fetc%2Fpasswd.json",
    } < contents(first).keys()


def test_a_tenants_name_in_its_starter_layout_reaches_no_other_tenant(server, tmp_path):
    staging, production = server.create_tenant("Shop staging"), server.create_tenant("Shop")
    put(staging, "/templates/welcome", WELCOME | {"layout": "default"})

    assert "skipped layouts/default" in run(staging, "pull", tmp_path)
    run(production, "push", tmp_path, "--yes", "--delete")
    assert ">Shop<" in production.post("/templates/welcome/preview", {"variables": {"data": {}}}).data["html"]

    write(tmp_path, {"layouts/default/body.html": "<main>{{ content }}</main>"})
    assert "kept    layouts/default" in run(production, "pull", tmp_path)
    run(production, "push", tmp_path, "--yes")
    assert production.get("/layouts/default").data["html"] == "<main>{{ content }}</main>"


def test_text_with_other_line_ends_on_the_server_is_no_difference(api, tmp_path):
    put(api, "/templates/windows", {"subject": "Hi", "text": "\ufeffOne\r\nTwo\r"})
    run(api, "pull", tmp_path)

    assert "Nothing to push" in run(api, "push", tmp_path)


def test_push_shows_the_difference_and_needs_a_yes(api, folder):
    write(folder, {SUBJECT: "Welcome\n", "topics/tips.json": "{}"})
    before = state(api)

    dry = run(api, "push", folder, "--dry-run", "--yes")
    unasked = run(api, "push", folder, status=NOT_CONFIRMED)
    assert state(api) == before
    run(api, "push", folder, "--yes")

    assert f"--- server/{SUBJECT}\n+++ files/{SUBJECT}\n@@ -1 +1 @@\n-{WELCOME['subject']}\n+Welcome\n" in dry
    assert "update templates/welcome\ncreate topics/tips.json\nA push would make 2 changes" in dry
    assert "no terminal" in unasked
    assert (subject(api), api.get("/topics/tips").status_code) == ("Welcome", 200)


@pytest.mark.parametrize(
    ("answer", "meanwhile", "status", "result"),
    [("y", None, 0, "Mine"), ("", None, NOT_CONFIRMED, WELCOME["subject"]), ("y", "Theirs", CONFLICT, "Theirs")],
)
def test_at_a_terminal_it_asks_and_overwrites_nothing_saved_meanwhile(api, folder, answer, meanwhile, status, result):
    write(folder, {SUBJECT: "Mine\n"})
    keyboard, terminal = pty.openpty()
    options = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen([*COMMAND, "push", folder, "--force"], env=environment(api), **options) as process:
        assert any("Make 1 change in Staging" in line for line in process.stdout)
        if meanwhile:
            put(api, "/templates/welcome", WELCOME | {"subject": meanwhile})
        os.write(keyboard, f"{answer}\n".encode())
        process.communicate(timeout=60)
    os.close(keyboard)
    os.close(terminal)

    assert (process.returncode, subject(api)) == (status, result)


def test_every_problem_is_named_by_its_file_and_nothing_changes(api, folder):
    problems = {
        "templates/welcome/de_at/body.html": ("<p>\n{{ name</p>", "line 2: {{ is never closed"),
        "templates/welcome/push.title.txt": ("{{ a | shout }}", "there is no filter called shout"),
        "templates/typo/sms.txet.txt": ("Hi", "is not a known field; did you mean text?"),
        "templates/lost/template.json": ('{"layout": "none"}', "layout: there is no layout called none"),
        "templates/inline/template.json": ('{"subject": "Hi"}', "subject does not belong here"),
        "templates/odd/body.htm": ("Hi", "is not a known file"),
        "templates/latin/sms.text.txt": ("Hi\nGrüße".encode("cp1252"), "line 2 is not UTF-8"),
        "templates/wide/sms.text.txt": ("Hi".encode("utf-16"), "line 1 is not UTF-8"),
        "templates/loose.html": ("Hi", "is not a folder"),
        "topics/twice.json": ('{"name": "A", "name": "B"}', 'has the key "name" twice'),
        "topics/typo.json": ('{"requierd": true}', "requierd: is not a known field; did you mean required?"),
        "topics/comma.json": ('{\n"name": "A",\n}', "is not valid JSON"),
        "topics/a b.json": ("{}", "name: must be 1 to 100"),
        "topics/blank .json": ("{}", "name: must not start or end with a blank"),
        "event-types/long.json": (json.dumps({"example": ["x" * 70_000]}), "example: is larger than 64 KB"),
        "event-types/deep.json": ('{"example": ' + "[" * 70 + "]" * 70 + "}", "is nested more than 64 levels"),
        "topics/tips.yaml": ("name: Tips", "is not a known file"),
        "topics/%6Eews.json": ("{}", None),
        "event-types/big.json": ('{"example": [1e99999999999999999999]}', "has a number that is too large"),
        "workflows/lost.json": ('{"steps": [{"id": "a", "type": "sms", "template": "none"}]}', "steps.0.template"),
    }
    write(folder, {path: content for path, (content, _) in problems.items()})
    blameless = '{"topic": "comma", "steps": [{"id": "a", "type": "sms", "template": "latin"}]}'
    write(folder, {"templates/lost/subject.txt": "Hi", "templates/lost/body.txt": "Hi", "workflow/a.json": "{}"})
    write(folder, {"workflows/blameless.json": blameless, "topics/fine.json": "{}"})
    before = state(api)

    lines = run(api, "push", folder, "--yes", status=FAILED).splitlines()

    for path, (_, message) in problems.items():
        assert not message or any(line.startswith(f"{path}: ") and message in line for line in lines), (path, lines)
    assert "topics/news.json: has the same name as topics/%6Eews.json" in lines
    assert "workflow: is not a known folder. Did you mean workflows?" in lines
    assert lines[-1] == f"Nothing was changed, because of {len(problems) + 1} problems."
    assert state(api) == before


def test_past_a_hundred_problems_it_says_that_there_may_be_more(api, folder):
    write(folder, {f"templates/t{number}/sms.text.txt": "{{ a" for number in range(101)})

    assert "because of 100 problems. There may be more" in run(api, "push", folder, "--yes", status=FAILED)


def test_files_as_editors_and_windows_save_them_are_no_difference(api, folder):
    files = contents(folder)
    write(folder, {path: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") for path, content in files.items()})
    write(folder, {SUBJECT: files[SUBJECT].rstrip(), "topics/news.json": json.dumps(SHOP["/topics/news"])})
    write(
        folder, {"templates/welcome/body.txt": "Hello.\n", "layouts/shop/body.html": "<main>{{ content }}</main>\n \n"}
    )
    clutter = ".DS_Store", "README.md", "Thumbs.db", "body.html~", ".body.html.swp", "#body.txt#", "news.json.bak"
    places = "", "templates/", "templates/welcome/", "templates/gone/", "topics/"
    write(folder, {place + name: b"\xff" for name in clutter for place in places})

    assert run(api, "push", folder).splitlines()[1:] == ["Nothing to push."]


def test_push_deletes_only_when_told_and_never_what_is_in_use_or_unseen(api, folder):
    shutil.rmtree(folder / "templates")
    assert "templates/welcome is only on the server" in run(api, "push", folder, "--yes")
    in_use = run(api, "push", folder, "--yes", "--delete", status=FAILED)
    assert "templates/welcome: would break step mail of the workflow greet" in in_use

    shutil.rmtree(folder / "workflows")
    put(api, "/topics/theirs", {})
    assert "topics/theirs.json: was made on the server" in run(
        api, "push", folder, "--yes", "--delete", status=CONFLICT
    )
    api.delete("/topics/theirs")
    run(api, "push", folder, "--yes", "--delete")

    assert (state(api)["templates"], state(api)["workflows"], len(state(api)["topics"])) == ([], [], 1)


@pytest.mark.parametrize("is_fresh_checkout", [False, True])
def test_a_stale_folder_undoes_an_edit_or_a_deletion_only_by_force(api, folder, is_fresh_checkout):
    run(api, "push", folder)
    stale = checkout(folder) if is_fresh_checkout else folder
    put(api, "/templates/welcome", WELCOME | {"subject": "Hotfix"})
    api.delete("/event-types/order.paid")
    before = state(api)

    refused = run(api, "push", stale, "--yes", status=CONFLICT)
    assert state(api) == before
    run(api, "push", stale, "--yes", "--force")

    assert "\n-Hotfix\n" in refused
    assert "templates/welcome: was changed on the server" in refused
    assert "event-types/order.paid.json: was deleted on the server" in refused
    assert subject(api) == WELCOME["subject"]
    assert EXAMPLE.encode() in api.get("/event-types/order.paid").content


def test_a_fresh_checkout_may_replace_what_the_last_push_left(api, folder):
    for text in "One", "Two":
        run(api, "push", folder, "--yes")
        write(folder := checkout(folder), {SUBJECT: text})
    run(api, "push", folder, "--yes")

    assert subject(api) == "Two"


def test_pull_takes_the_servers_changes_and_keeps_local_ones_and_other_files(api, folder):
    mine = {"topics/news.json": b'{"name": "Mine"}', "topics/new.json": b"{}", "README.md": b"Ours", ".git/HEAD": b"x"}
    write(folder, mine := mine | {"templates/welcome/de-CH/README.md": b"Ask Kim"})
    put(api, "/templates/welcome", {"subject": "Theirs", "text": "Hi"})
    api.delete("/layouts/shop")
    api.delete("/event-types/order.paid")
    workflow = contents(folder)["workflows/greet.json"]

    printed = run(api, "pull", folder)

    theirs = {SUBJECT: b"Theirs\n", "templates/welcome/body.txt": b"Hi\n", "workflows/greet.json": workflow}
    assert contents(folder) == mine | theirs
    assert "kept    topics/news.json: edited here" in printed
    assert "Pushed 2 changes" in run(api, "push", folder, "--yes")


@pytest.mark.parametrize("is_fresh_checkout", [False, True])
def test_pull_replaces_an_edit_that_clashes_only_by_force(api, folder, is_fresh_checkout):
    folder = checkout(folder) if is_fresh_checkout else folder
    write(folder, {SUBJECT: "Mine\n"})
    put(api, "/templates/welcome", WELCOME | {"subject": "Theirs"})
    put(api, "/topics/tips", {})
    before = contents(folder)

    assert "-Mine\n+Theirs\n" in run(api, "pull", folder, status=CONFLICT)
    assert contents(folder) == before
    run(api, "pull", folder, "--force")

    assert contents(folder)[SUBJECT] == b"Theirs\n"


@pytest.mark.parametrize("is_fresh_checkout", [False, True])
def test_pull_leaves_files_as_a_person_spelt_them_until_the_server_changes_them(api, folder, is_fresh_checkout):
    write(folder, {"topics/tips.json": "{}", "templates/welcome/pt_br/subject.txt": "Oi"})
    write(folder, {"workflows/wait.json": '{"steps": [{"seconds": 60, "type": "delay", "id": "wait"}]}'})
    run(api, "push", folder, "--yes")
    folder = checkout(folder) if is_fresh_checkout else folder
    before = contents(folder)

    assert "Nothing to pull" in run(api, "pull", folder)
    assert contents(folder) == before

    put(api, "/topics/tips", {"name": "Theirs"})
    assert "Pulled 1 change" in run(api, "pull", folder)


def test_an_invalid_file_is_the_only_conflict_in_a_fresh_checkout(api, folder):
    write(folder := checkout(folder), {"topics/news.json": json.dumps(SHOP["/topics/news"]), SUBJECT: "{{ a"})

    printed = run(api, "pull", folder, status=CONFLICT)

    assert ("templates/welcome: differs" in printed, "topics/news.json" in printed) == (True, False)


@pytest.mark.parametrize("link", ["topics", "templates/welcome", SUBJECT, ".notifykit"])
def test_a_link_is_not_followed(api, folder, tmp_path, link):
    (folder / link).rename(tmp_path / "outside")
    (folder / link).symlink_to(tmp_path / "outside")
    put(api, "/templates/welcome", WELCOME | {"subject": "Theirs"})
    before = contents(tmp_path)

    for command in "pull", "push":
        assert f"{link}: is a symbolic link" in run(api, command, folder, "--force", status=FAILED)
    assert contents(tmp_path) == before


def test_text_cannot_steer_the_terminal(api, folder):
    put(api, "/templates/welcome", WELCOME | {"text": "\x1b[2J\x9b\u202eGrüße 東京"})

    printed = run(api, "push", folder, status=CONFLICT, PYTHONIOENCODING="utf-8")
    narrow = run(api, "push", folder, status=CONFLICT, PYTHONIOENCODING="ascii")

    assert "-\\x1b[2J\\x9b\\u202eGrüße 東京\n" in printed
    assert "Gr\\xfc\\xdfe" in narrow


def test_a_wrong_set_up_is_explained(api, tmp_path):
    assert "NOTIFYKIT_API_KEY is not set" in run(api, "pull", tmp_path, status=USAGE, NOTIFYKIT_API_KEY="")
    assert "URL must be like" in run(api, "pull", tmp_path, status=USAGE, NOTIFYKIT_URL="notify.example")
    assert "scope full" in run(api, "pull", tmp_path, status=FAILED, NOTIFYKIT_API_KEY=api.tenant["testApiKey"])
    assert "has no items" in run(api, "push", tmp_path / "typo", "--delete", "--yes", status=FAILED)
    assert list(tmp_path.iterdir()) == []
