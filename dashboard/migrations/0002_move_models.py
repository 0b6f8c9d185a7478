"""Rename the tables of the models that move to `jobs` and `billing`. Their rows are not touched."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.AlterModelTable("Tally", "jobs_tally"),
                migrations.AlterModelTable("Backlog", "jobs_backlog"),
                migrations.AlterModelTable("QuotaWarning", "billing_quotawarning"),
            ],
            state_operations=[
                migrations.DeleteModel("Tally"),
                migrations.DeleteModel("Backlog"),
                migrations.DeleteModel("QuotaWarning"),
            ],
        )
    ]
