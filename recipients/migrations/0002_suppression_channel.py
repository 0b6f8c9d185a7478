"""Every stored suppression is of an email address."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recipients", "0001_initial")]

    operations = [
        migrations.RemoveConstraint("suppression", "one_suppression"),
        migrations.RenameField("suppression", "email", "address"),
        migrations.AlterField(
            "suppression",
            "address",
            models.CharField(help_text="Normalized, or its keyed hash once it is erased.", max_length=320),
        ),
        migrations.AddField(
            "suppression", "channel", models.CharField(default="email", max_length=20), preserve_default=False
        ),
        migrations.AddConstraint(
            "suppression", models.UniqueConstraint(fields=("tenant", "channel", "address"), name="one_suppression")
        ),
    ]
