from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recipients", "0004_subscribers"),
    ]

    operations = [
        migrations.AddField(
            model_name="subscriber",
            name="erasing_since",
            field=models.DateTimeField(help_text="An erasure sets it first, and deletes the row last.", null=True),
        ),
    ]
