import json

import pytest

from content.library import find_template
from content.samples import stand_ins
from emails.message import Email
from jobs.content import open_parts
from jobs.models import Content
from recipients.subscribers.saving import Change, save_subscribers
from tests.support.dates import LATER_YEAR
from tests.support.people import add_subscriber

CELLS = {"points": "250", "tier": "1", "vip": "FALSE", "price": "19,90", "code": "007", "odd": "1.250", "city": ""}


@pytest.fixture
def send(test_api):
    def send(**fields):
        whom = {} if "to" in fields else {"subscriber": "ada"}
        return test_api.post("/notifications/email", {"template": "welcome", **whom, **fields})

    return send


@pytest.fixture
def body(test_api, send):
    return lambda **fields: test_api.job(send(**fields).data["jobId"])["payload"]["body"]


@pytest.fixture
def imported(api, tenant):
    add_subscriber(api, data={"flag": "false", "level": "1", "rate": "1.250"})
    save_subscribers(tenant, [Change("ada", {"data": CELLS}, from_cells=True)])


def test_waiting_mail_keeps_the_subscriber_as_accepted_and_only_if_it_reads_them(api, test_api, tenant, save, send):
    add_subscriber(api, name="Ada", data={"plan": "gold"}, chatUrl="https://chat.example/secret")
    save("Hi")
    plain = send().data["jobId"]
    api.put(
        "/layouts/plans", {"html": "{{ content }} {{ subscriber.data.plan }} {{ subscriber.chatUrl | default: 0 }}"}
    )
    save("Hi", layout="plans")
    personal = send().data["jobId"]
    add_subscriber(api, data={"plan": "free"})

    assert test_api.job(personal)["payload"]["body"] == "Hi gold 0"
    stored = {job: open_parts(tenant.id, Content.objects.get(job=job)).body for job in (plain, personal)}
    assert Email.from_bytes(stored[plain]).draft.subscriber == ""
    assert b"secret" not in stored[personal]


def test_a_variable_called_subscriber_still_works_in_mail_to_an_address(save, body):
    save("{{ subscriber.name }}")

    assert body(to="kim@example.com", variables={"subscriber": {"name": "Kim"}}) == "Kim"


def test_imported_text_is_read_as_cells_and_json_beside_it_as_json(imported, save, body):
    answers = {
        "{% if d.points > 100 %}yes{% endif %}": "yes",
        "{% if d.tier == 1 %}yes{% endif %}": "yes",
        "{% case d.tier %}{% when 1, '1' %}once{% endcase %}": "once",
        "{% if d.vip %}yes{% else %}no{% endif %}": "no",
        "{% assign v = d.vip | downcase %}{% if v %}yes{% else %}no{% endif %}": "no",
        "{% if d.city %}yes{% else %}no{% endif %}": "no",
        "{{ d.price | times: 2 }} {{ d.code }}": "39.8 007",
        "{% if d.flag %}yes{% endif %}{% if d.level == 1 %}!{% endif %}{% if own == 1 %}!{% endif %}": "yes",
        "{{ d.rate | times: 2 }}": "2.5",
    }
    save("{% assign d = subscriber.data %}" + "|".join(answers))

    assert body(variables={"own": "1"}).split("|") == list(answers.values())


def test_an_unclear_imported_amount_is_refused(imported, save, send):
    save("{{ subscriber.data.odd | times: 2 }}")

    assert "could be 1250 or 1.25" in send().body["error"]


def test_every_date_is_in_the_subscribers_zone(api, save, body):
    add_subscriber(api, timeZone="Asia/Tokyo")
    same_day = ["today", "now | date: '%F'", "'now' | date: '%F'", "at | date: '%F'", "at | format_date: 'y-MM-dd'"]
    others = ["day | date: '%F'", "at | format_date: 'y-MM-dd', time_zone: 'UTC'"]
    save(" ".join(f"{{{{ {each} }}}}" for each in same_day + others))
    at = f"{LATER_YEAR}-01-05T20:00:00Z"

    days = body(sendAt=at, variables={"at": at, "day": at[:10]}).split()

    assert days == [f"{LATER_YEAR}-01-06"] * 5 + [at[:10]] * 2


def test_a_preview_takes_a_subscriber_and_the_editors_sample_has_one(api, pages, tenant, save):
    add_subscriber(api, name="Ada", locale="de", timeZone="Asia/Tokyo", data={"points": 1250})
    html = "{{ subscriber.name }} {{ subscriber.data.points | format_number }} {{ now | date: '%Z' }}"
    save(html)

    assert api.post("/templates/welcome/preview", {"subscriber": "ada"}).data["html"] == "Ada 1.250 JST"
    assert api.post("/templates/welcome/preview", {"subscriber": "bo"}).body["code"] == "no_subscriber"
    sample = stand_ins(find_template(tenant, "welcome"))
    sample["subscriber"]["timeZone"] = "Asia/Tokyo"
    page = pages.post("templates/preview/", name="welcome", subject="Hi", html=html, sample=json.dumps(sample))
    assert page.context["previews"][0]["mail"].html == "Ada Lovelace 100 JST"


def test_the_starters_unsubscribe_link_is_in_the_language_of_the_message(api, save):
    save("Hi", layout="default", locales={name: {"html": "Hi"} for name in ("de", "es", "fr", "pt-BR", "it")})
    labels = {
        "de-CH": "Abmelden",
        "es": "Cancelar la suscripción",
        "fr": "Se désabonner",
        "pt-BR": "Cancelar inscrição",
    }

    for locale, label in (labels | {"pl": "Unsubscribe", "it": "Unsubscribe"}).items():
        mail = api.post("/templates/welcome/preview", {"locale": locale}).data
        assert (f">{label}</a>" in mail["html"], f"\n{label}: " in mail["text"]) == (True, True)
    assert api.get("/layouts/default").data["variables"] == []
