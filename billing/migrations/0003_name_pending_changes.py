from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("billing", "0002_move_quota_warnings")]

    operations = [
        migrations.RenameField("subscription", "wished", "pending_change"),
        migrations.RenameField("subscription", "asked_at", "requested_at"),
        migrations.AlterField(
            "subscription",
            "pending_change",
            models.BooleanField(default=False, help_text="A change of plan that the gateway has yet to make."),
        ),
        migrations.AlterField(
            "subscription",
            "requested_at",
            models.DateTimeField(null=True, help_text="When the gateway was last asked to make the change."),
        ),
    ]
