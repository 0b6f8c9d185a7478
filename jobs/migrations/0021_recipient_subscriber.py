from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0020_destination_index_state"),
    ]

    operations = [
        migrations.AddField(
            model_name="recipient",
            name="subscriber_id",
            field=models.UUIDField(help_text="If the job was sent to a subscriber, by their id.", null=True),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                condition=models.Q(("subscriber_id__isnull", False)),
                fields=["subscriber_id", "job"],
                name="recipient_subscriber",
            ),
        ),
    ]
