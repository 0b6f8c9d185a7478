import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("campaigns", "0005_encrypt_rows"),
        ("content", "0002_encrypt_samples"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="mailed",
            name="fate",
            field=models.CharField(
                choices=[
                    ("sent", "Was sent"),
                    ("waiting", "Is waiting to be sent"),
                    ("cancelled", "Was cancelled"),
                    ("failed", "Failed"),
                    ("suppressed", "Was skipped, because the address was suppressed"),
                    ("in_doubt", "Failed or was cancelled, but may have arrived"),
                    ("", "Is no longer on record, and may have arrived"),
                ],
                db_default="",
                help_text="Of that job, once it is purged.",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="mailed",
            name="job_id",
            field=models.UUIDField(help_text="Its latest job, which may have been purged.", null=True),
        ),
        migrations.AddField(
            model_name="stagedrow",
            name="unreceived",
            field=models.BooleanField(db_default=False, help_text="It is sent only if its upload is to `resend`."),
        ),
        migrations.AddField(
            model_name="upload",
            name="resend",
            field=models.BooleanField(
                default=False, help_text="It also goes to those who cannot have received the campaign."
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="template",
            field=models.ForeignKey(
                help_text="The version that its rows were read for.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="content.template",
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="uploaded_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
    ]
