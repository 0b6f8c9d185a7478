import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0013_retries_and_search"),
        ("tenants", "0004_content_access_and_key_makers"),
    ]

    operations = [
        migrations.CreateModel(
            name="CampaignTally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("campaign", models.CharField(max_length=100)),
                ("measure", models.CharField(max_length=20)),
                ("count", models.IntegerField()),
                ("is_total", models.BooleanField(help_text="The other rows are merged into this one.")),
            ],
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("campaign__gt", ""), ("error_code", "suppressed"), ("state", "failed")),
                fields=["tenant", "test", "campaign", "state", "error_code"],
                name="job_campaign_suppressed",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("campaign__gt", ""), ("state", "scheduled")),
                fields=["tenant", "test", "campaign", "state", "due_at"],
                name="job_campaign_scheduled",
            ),
        ),
        migrations.AddField(
            model_name="campaigntally",
            name="tenant",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
        ),
        migrations.AddIndex(
            model_name="campaigntally",
            index=models.Index(fields=["tenant", "campaign", "measure"], name="campaign_tally"),
        ),
        migrations.AddIndex(
            model_name="campaigntally",
            index=models.Index(condition=models.Q(("is_total", False)), fields=["id"], name="campaign_tally_new"),
        ),
        migrations.AddConstraint(
            model_name="campaigntally",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_total", True)),
                fields=("tenant", "campaign", "measure"),
                name="one_campaign_total",
            ),
        ),
    ]
