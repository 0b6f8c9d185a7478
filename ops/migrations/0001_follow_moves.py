"""Update the rows that name a model, its app or a chore's module."""

from typing import Any

from django.db import migrations

MOVED = [
    ("providers", "emails", ["registration", "domain", "defaultsender", "platformmessage"]),
    ("providers", "recipients", ["suppression", "hashkey", "erasure"]),
    ("campaigns", "content", ["template"]),
    ("dashboard", "jobs", ["tally", "backlog"]),
    ("dashboard", "billing", ["quotawarning"]),
]
RENAMED_IN_JOBS = [("inboxmessage", "capturedmessage", "captured message"), ("trouble", "incident", "incident")]
RENAMED_CHORES = {
    "jobs.windows_upkeep.expire_held_jobs": "fail_held_jobs",
    "providers.health.report_outages": "report_provider_outages",
    "webhooks.endpoints.outages.report_outages": "report_endpoint_outages",
}


def move_content_types(apps: Any, schema_editor: Any) -> None:
    """Give each moved model's content type its new app. Permissions and the console's log point at it."""
    types = apps.get_model("contenttypes", "ContentType").objects.using(schema_editor.connection.alias)
    for old_app, new_app, models in MOVED:
        for old in types.filter(app_label=old_app, model__in=models):
            types.filter(app_label=new_app, model=old.model).delete()  # Made by migrating that app alone.
            types.filter(id=old.id).update(app_label=new_app)


def rename_permissions(apps: Any, schema_editor: Any) -> None:
    """Rename the permissions of the renamed models, so that their holders keep them. Django would add new ones."""
    permissions = apps.get_model("auth", "Permission").objects.using(schema_editor.connection.alias)
    for old_name, new_name, label in RENAMED_IN_JOBS:
        of_model = permissions.filter(content_type__app_label="jobs", content_type__model=new_name)
        for old in of_model.filter(codename__endswith=f"_{old_name}"):
            action = old.codename.partition("_")[0]
            of_model.filter(codename=f"{action}_{new_name}").delete()  # Made by migrating that app alone.
            permissions.filter(id=old.id).update(codename=f"{action}_{new_name}", name=f"Can {action} {label}")


def rename_chores(apps: Any, schema_editor: Any) -> None:
    """Store each chore's due date under its function's name alone, which moving the function does not change."""
    chores = apps.get_model("jobs", "Chore").objects.using(schema_editor.connection.alias)
    for old in chores.filter(name__contains=".").order_by("due_at"):  # If it has moved before, the latest date wins.
        name = RENAMED_CHORES.get(old.name, old.name.rpartition(".")[2])
        chores.update_or_create(name=name, defaults={"due_at": old.due_at})
        old.delete()


class Migration(migrations.Migration):
    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("billing", "0002_move_quota_warnings"),
        ("content", "0001_initial"),
        ("contenttypes", "0002_remove_content_type_name"),
        ("emails", "0001_initial"),
        ("recipients", "0001_initial"),
    ]

    operations = [
        migrations.RunPython(move_content_types),
        migrations.RunPython(rename_permissions),
        migrations.RunPython(rename_chores),
    ]
