"""A stored log line's provider was named after its type."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0007_rename_models")]

    operations = [
        migrations.AddField("deliverylog", "provider_name", models.CharField(default="", max_length=40)),
        migrations.RunSQL("UPDATE jobs_deliverylog SET provider_name = provider WHERE provider <> ''"),
    ]
