"""Rename the tables of the models that move to `emails` and `recipients`. Their rows are not touched."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("providers", "0002_whose_fault")]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.AlterModelTable("Registration", "emails_registration"),
                migrations.AlterModelTable("Domain", "emails_domain"),
                migrations.AlterModelTable("DefaultSender", "emails_defaultsender"),
                migrations.AlterModelTable("Suppression", "recipients_suppression"),
                migrations.AlterModelTable("HashKey", "recipients_hashkey"),
                migrations.AlterModelTable("Erasure", "recipients_erasure"),
            ],
            state_operations=[
                migrations.DeleteModel("PlatformMessage"),
                migrations.DeleteModel("Registration"),
                migrations.DeleteModel("Domain"),
                migrations.DeleteModel("DefaultSender"),
                migrations.DeleteModel("Suppression"),
                migrations.DeleteModel("HashKey"),
                migrations.DeleteModel("Erasure"),
            ],
        )
    ]
