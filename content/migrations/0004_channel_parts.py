from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("content", "0003_layouts"),
    ]

    operations = [
        migrations.AddField(
            model_name="template",
            name="channels",
            field=models.JSONField(default=dict, help_text="The parts for other channels than email, by channel."),
        ),
    ]
