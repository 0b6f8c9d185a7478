from typing import Any

from django.db import migrations


def trust_windows_that_were_well(apps: Any, schema_editor: Any) -> None:
    windows = apps.get_model("jobs", "Window").objects.using(schema_editor.connection.alias)
    windows.filter(closed=False, last_error="").update(answering=True)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0004_parking")]

    operations = [migrations.RunPython(trust_windows_that_were_well)]
