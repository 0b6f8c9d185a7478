from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0023_fill_stopped_jobs"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="run_id",
            field=models.UUIDField(help_text="The id of the workflow's run that made it, if one did.", null=True),
        ),
    ]
