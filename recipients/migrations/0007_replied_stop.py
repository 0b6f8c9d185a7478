from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recipients", "0006_subscriber_chat_room"),
    ]

    operations = [
        migrations.AlterField(
            model_name="preferencechange",
            name="kind",
            field=models.CharField(
                choices=[
                    ("channel", "Channel"),
                    ("topic", "Topic"),
                    ("marketing", "Marketing"),
                    ("quiet_hours", "Quiet Hours"),
                    ("keyword", "Keyword"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="suppression",
            name="reason",
            field=models.CharField(
                choices=[
                    ("hard_bounce", "Hard Bounce"),
                    ("complaint", "Complaint"),
                    ("unsubscribe", "Unsubscribe"),
                    ("manual", "Manual"),
                    ("replied_stop", "Replied STOP"),
                ],
                max_length=20,
            ),
        ),
    ]
