from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("campaigns", "0010_lists")]

    operations = [migrations.RemoveField(model_name="stagedrow", name="destination")]
