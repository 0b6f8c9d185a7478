import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import notifykit.core.ids


class Migration(migrations.Migration):
    dependencies = [
        ("recipients", "0003_keep_each_reason"),
        ("tenants", "0008_brand"),
    ]

    operations = [
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="PreferenceChange",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=notifykit.core.ids.new_id, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "address",
                    models.CharField(
                        default="", help_text="As in a suppression, if it spoke for an address.", max_length=320
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("channel", "Channel"),
                            ("topic", "Topic"),
                            ("marketing", "Marketing"),
                            ("quiet_hours", "Quiet Hours"),
                        ],
                        max_length=20,
                    ),
                ),
                ("channel", models.CharField(default="", max_length=20)),
                ("topic", models.CharField(default="", max_length=100)),
                (
                    "value",
                    models.CharField(
                        help_text="on, off or default. For quiet hours, off or 22:00-07:00.", max_length=20
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("one_click", "Their mailbox's unsubscribe button"),
                            ("page", "The preference page"),
                            ("token", "Your app, with their token"),
                            ("provider", "A provider's event"),
                            ("api", "The API"),
                            ("dashboard", "The dashboard"),
                            ("import", "An import"),
                        ],
                        max_length=20,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Subscriber",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=notifykit.core.ids.new_id, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("external_id", models.CharField(help_text="The `id` of the API.", max_length=255)),
                ("email", models.CharField(default="", help_text="As people write it.", max_length=320)),
                ("email_key", models.CharField(default="", help_text="Normalized.", max_length=320)),
                ("phone", models.CharField(default="", help_text="E.164.", max_length=16)),
                ("name", models.CharField(default="", max_length=200)),
                ("locale", models.CharField(default="", max_length=30)),
                ("time_zone", models.CharField(default="", max_length=50)),
                ("sealed_data", models.BinaryField(default=b"", help_text="An encrypted JSON object.")),
                (
                    "cell_names",
                    models.JSONField(default=list, help_text="The members of `data` that are text from a spreadsheet."),
                ),
                ("sealed_chat_url", models.BinaryField(default=b"", help_text="Encrypted.")),
                ("choices", models.JSONField(default=dict, help_text="True or false, by `Switch.key`.")),
                ("quiet_from", models.TimeField(null=True)),
                ("quiet_to", models.TimeField(null=True)),
                (
                    "search_text",
                    models.TextField(default="", help_text="What a search looks in, without case or accents."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, help_text="Of all but their preferences."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SubscriberList",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=100)),
                ("name", models.CharField(max_length=200)),
                (
                    "size",
                    models.IntegerField(default=0, help_text="Its number of members, which would be slow to count."),
                ),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now, help_text="Of its name.")),
                ("deleted_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Topic",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=100)),
                ("name", models.CharField(max_length=200)),
                ("description", models.TextField(default="")),
                (
                    "locales",
                    models.JSONField(default=dict, help_text="The translated name and description, by locale."),
                ),
                ("on_by_default", models.BooleanField(default=True)),
                ("required", models.BooleanField(default=False)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("deleted_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="suppression",
            name="one_suppression",
        ),
        migrations.AddField(
            model_name="suppression",
            name="topic",
            field=models.CharField(
                db_default="", default="", help_text="Of an unsubscribe. Empty means all marketing.", max_length=100
            ),
        ),
        migrations.AddConstraint(
            model_name="suppression",
            constraint=models.UniqueConstraint(
                fields=("tenant", "channel", "address", "reason", "topic"), name="one_suppression"
            ),
        ),
        migrations.AddField(
            model_name="preferencechange",
            name="tenant",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
        ),
        migrations.AddField(
            model_name="subscriber",
            name="tenant",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
        ),
        migrations.AddField(
            model_name="preferencechange",
            name="subscriber",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="recipients.subscriber"
            ),
        ),
        migrations.AddField(
            model_name="membership",
            name="subscriber",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="recipients.subscriber"
            ),
        ),
        migrations.AddField(
            model_name="subscriberlist",
            name="tenant",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
        ),
        migrations.AddField(
            model_name="membership",
            name="list",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="memberships",
                to="recipients.subscriberlist",
            ),
        ),
        migrations.AddField(
            model_name="topic",
            name="tenant",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
        ),
        migrations.AddIndex(
            model_name="subscriber",
            index=models.Index(fields=["tenant", "id", "search_text"], name="subscriber_search"),
        ),
        migrations.AddIndex(
            model_name="subscriber",
            index=models.Index(fields=["tenant", "email_key"], name="subscriber_email"),
        ),
        migrations.AddIndex(
            model_name="subscriber",
            index=models.Index(fields=["tenant", "phone"], name="subscriber_phone"),
        ),
        migrations.AddConstraint(
            model_name="subscriber",
            constraint=models.UniqueConstraint(fields=("tenant", "external_id"), name="one_subscriber"),
        ),
        migrations.AddIndex(
            model_name="preferencechange",
            index=models.Index(fields=["tenant", "address"], name="preference_change_address"),
        ),
        migrations.AddConstraint(
            model_name="subscriberlist",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at", None)), fields=("tenant", "key"), name="one_list"
            ),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("list", "subscriber"), name="one_list_member"),
        ),
        migrations.AddConstraint(
            model_name="topic",
            constraint=models.UniqueConstraint(fields=("tenant", "key"), name="one_topic"),
        ),
    ]
