from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0009_sensitive_and_maker")]

    operations = [
        migrations.AddField(
            model_name="deliverylog",
            name="sealed_excerpt",
            field=models.BinaryField(default=b"", help_text="Encrypted, because a reply may echo the message."),
        ),
        migrations.AddField(
            model_name="idempotencykey",
            name="sealed_hash",
            field=models.BinaryField(default=b"", help_text="Encrypted, or guesses at a short code could be checked."),
        ),
    ]
