from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("jobs", "0011_encrypt_content")]

    operations = [
        migrations.RemoveField(model_name="deliverylog", name="excerpt"),
        migrations.RemoveField(model_name="idempotencykey", name="request_hash"),
    ]
