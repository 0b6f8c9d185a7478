from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0001_initial"),
        ("providers", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="provider",
            name="declines",
            field=models.PositiveSmallIntegerField(default=0, help_text="Emails in a row that its policy refused."),
        ),
        migrations.AddField(
            model_name="provider",
            name="down_since",
            field=models.DateTimeField(help_text="Its first failure since anything got through.", null=True),
        ),
        migrations.AddField(
            model_name="provider",
            name="failed_at",
            field=models.DateTimeField(help_text="Its latest failure.", null=True),
        ),
        migrations.AddField(
            model_name="provider",
            name="marketing",
            field=models.BooleanField(default=True, help_text="It takes marketing mail that names no provider."),
        ),
        migrations.AddField(
            model_name="provider",
            name="reported_down_since",
            field=models.DateTimeField(help_text="The outage that its owners were told of.", null=True),
        ),
    ]
