"""The table of the test inbox, and that of lasting conditions, take the names of their models."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("jobs", "0006_move_models"), ("providers", "0003_move_models")]

    operations = [
        migrations.RenameModel("InboxMessage", "CapturedMessage"),
        migrations.RenameModel("Trouble", "Incident"),
    ]
