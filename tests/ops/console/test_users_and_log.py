from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.core.mail import send_mail
from django.test import Client

from jobs.models import Pause
from tenants.models import User
from tests.support.pages import form_on

USERS = "/admin/tenants/user/"
NO_MEMBERSHIPS = {"memberships-TOTAL_FORMS": 0, "memberships-INITIAL_FORMS": 0}


def test_every_list_opens_and_none_is_allauths(operator):
    lists = [(model._meta.app_label, model._meta.model_name) for model in admin.site._registry]

    assert {operator.get(f"/admin/{app}/{name}/").status_code for app, name in lists} == {200}
    assert {app for app, _ in lists}.isdisjoint({"account", "mfa", "socialaccount"})


def test_a_password_hash_is_neither_shown_nor_searchable(operator):
    user = User.objects.create_user("ada@example.com", "a long password")

    assert "argon2" not in operator.get(f"{USERS}{user.id}/change/").text
    assert operator.get(USERS, {"password__startswith": "argon2"}).status_code == 400


def test_an_operator_makes_another_but_cannot_change_their_own_account(operator, logged):
    ada, browser = User.objects.create_user("ada@example.com"), Client()
    browser.force_login(ada)
    assert browser.post("/admin/pause/").status_code == 302
    assert not Pause.objects.exists()

    operator.post(f"{USERS}{ada.id}/change/", {"is_active": "on", "is_staff": "on", **NO_MEMBERSHIPS})

    assert browser.get("/admin/tenants/tenant/").status_code == 200
    assert operator.post(f"{USERS}{operator.user.id}/change/", NO_MEMBERSHIPS).status_code == 403
    assert logged() == [("ada@example.com", "Operator: False → True")]


def test_the_log_names_who_acted_and_cannot_be_changed(operator, act):
    operator.post("/admin/jobs/pause/add/", {"channel": "email", "reason": "<Maintenance>"})
    act("/admin/jobs/pause/", "resume", Pause.objects.get().id)

    rows = operator.get("/admin/admin/logentry/").text.partition("<tbody>")[2]

    assert all(text in rows for text in ("ops@example.com", "Paused: &lt;Maintenance&gt;", "Resumed"))
    assert not Pause.objects.exists()
    entry = f"/admin/admin/logentry/{LogEntry.objects.first().id}"
    assert [operator.post(f"{entry}/{page}/", {"post": "yes"}).status_code for page in ("change", "delete")] == [
        403
    ] * 2


def test_a_password_is_changed_on_the_accounts_own_page(operator):
    assert operator.get("/admin/password_change/").url == "/accounts/password/change/"


def test_a_form_that_was_opened_earlier_does_not_bring_back_a_deactivated_user(operator):
    ada = User.objects.create_user("ada@example.com")
    form = form_on(operator.get(f"{USERS}{ada.id}/change/"))
    User.objects.filter(id=ada.id).update(is_active=False)

    operator.post(f"{USERS}{ada.id}/change/", form | {"is_staff": "on"})

    ada.refresh_from_db()
    assert (ada.is_active, ada.is_staff) == (False, True)


def test_the_lists_name_their_filters_and_rows_in_plain_words(operator, worker):
    for _ in range(2):
        send_mail("Hello", "Hello", None, ["ada@example.com"])
    worker.drain()
    operator.post("/admin/pause/")

    assert "2 messages" in operator.get("/admin/emails/platformmessage/").text
    pauses = [operator.get("/admin/jobs/pause/", {"by__exact": by}) for by in ("operator", "tenant")]
    assert [page.context["cl"].result_count for page in pauses] == [1, 0]
    assert "By who paused" in pauses[0].text
