"""Rename two models, and their tables."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("jobs", "0006_move_models"), ("providers", "0003_move_models")]

    operations = [
        migrations.RenameModel("InboxMessage", "CapturedMessage"),
        migrations.RenameModel("Trouble", "Incident"),
    ]
