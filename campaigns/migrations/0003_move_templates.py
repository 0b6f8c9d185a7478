"""Rename the tables of the models that move to `content`. Their rows are not touched."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("campaigns", "0002_staged_rendered_size")]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[migrations.AlterModelTable("Template", "content_template")],
            state_operations=[migrations.DeleteModel("Template")],
        )
    ]
