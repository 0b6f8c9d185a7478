from recipients.models import Subscriber
from tests.support.pages import form_on
from tests.support.people import add_list, add_subscriber, add_topic, put


def errors(page):
    return {field: " ".join(texts) for field, texts in page.context["form"].errors.items()}


def test_a_list_is_made_renamed_and_deleted_but_never_from_a_stale_form(pages, api):
    pages.post("lists/", key="news", name="News")
    assert "already a list" in errors(pages.post("lists/", key="news", name="Other"))["key"]
    assert list(errors(pages.post("lists/", key="a/b", name="Other"))) == ["key"]
    renaming, deleting = form_on(pages.get("lists/news/rename/")), form_on(pages.get("lists/news/delete/"))
    put(api, "/lists/news", {"name": "Newer"})

    refused = pages.post("lists/news/rename/", **renaming | {"name": "Mine"})
    assert "was not deleted" in pages.post("lists/news/delete/", **deleting).text
    assert api.get("/lists/news").data["name"] == "Newer"

    pages.post("lists/news/rename/", **form_on(refused))
    assert api.get("/lists/news").data["name"] == "Mine"
    assert "No lists yet" in pages.post("lists/news/delete/", **form_on(pages.get("lists/news/delete/"))).text


def test_members_are_added_by_id_or_address_and_removed(pages, api):
    for name in "ada", "kim", "bo":
        add_subscriber(api, name)
    add_subscriber(api, "twin", email="bo@example.com")
    add_list(api, "news")

    pages.post("lists/news/", subscriber="ada")
    pages.post("lists/news/", subscriber=" Kim <KIM@example.com>")
    assert "already in this list" in pages.post("lists/news/", subscriber="kim").text
    assert "bo, twin" in errors(pages.post("lists/news/", subscriber="bo@example.com"))["subscriber"]
    assert "No subscriber" in errors(pages.post("lists/news/", subscriber="lee"))["subscriber"]
    pages.post(f"subscribers/{Subscriber.objects.get(external_id='twin').id}/lists/", key="news")
    pages.post("lists/news/remove/", subscriber="ada")

    page = pages.get("lists/news/")
    assert [row.external_id for row in page.context["page"].rows] == ["twin", "kim"]
    assert "2 subscribers" in page.text


def test_a_topic_is_added_translated_and_deleted(pages, api):
    german = {"language-1-locale": "de_ch", "language-1-name": "Kommentare"}
    pages.post("topics/new/", key="new", name="Comments", default="off", **german)
    assert list(errors(pages.post("topics/new/", key="new", name="Other", default="on"))) == ["key"]
    opened = form_on(pages.get("topics/new/edit/")) | {"language-2-description": "Réponses"}

    for locale in "", "de-CH":
        page = pages.post("topics/new/edit/", **opened | {"language-2-locale": locale})
        assert list(errors(page)) == ["language-2-locale"]
    opened["language-2-locale"] = "fr"
    assert list(errors(pages.post("topics/new/edit/", **opened, required="on"))) == ["default"]
    pages.post("topics/new/edit/", **opened)
    assert "Not saved" in pages.post("topics/new/edit/", **opened | {"name": "Stale"}).text

    topic = api.get("/topics/new").data
    assert (topic["name"], topic["default"]) == ("Comments", "off")
    assert topic["locales"] == {"de-CH": {"name": "Kommentare"}, "fr": {"description": "Réponses"}}
    assert "No topics yet" in pages.post("topics/new/delete/", **form_on(pages.get("topics/new/delete/"))).text


def test_only_an_owner_deletes_a_list_or_a_topic(make_pages, api):
    member = make_pages("member@example.com", role="member")
    add_list(api, "news")
    add_topic(api, "news")

    assert {member.post(f"{kind}/news/delete/").status_code for kind in ("lists", "topics")} == {403}
    assert "/delete/" not in member.get("lists/news/").text + member.get("topics/news/edit/").text


def test_only_an_owner_requires_a_topic_or_changes_its_default(make_pages, api):
    member = make_pages("member@example.com", role="member")
    add_topic(api, "beta", default="off")
    add_topic(api, "security", required=True)
    add_topic(api, "gone", default="off")
    api.delete("/topics/gone")
    opened = form_on(member.get("topics/beta/edit/"))

    for change in {"default": "on"}, {"required": "on"}:
        assert list(errors(member.post("topics/beta/edit/", **opened | change))) == list(change)
    assert list(errors(member.post("topics/new/", key="a", name="A", default="on", required="on"))) == ["required"]
    assert list(errors(member.post("topics/new/", key="gone", name="Back", default="on"))) == ["default"]
    for key in "beta", "security":  # A browser does not send the fields that are disabled.
        member.post(f"topics/{key}/edit/", seen=form_on(member.get(f"topics/{key}/edit/"))["seen"], name="Renamed")

    topics = [(each["name"], each["default"], each["required"]) for each in api.get("/topics").data["data"]]
    assert topics == [("Renamed", "off", False), ("Renamed", "on", True)]
