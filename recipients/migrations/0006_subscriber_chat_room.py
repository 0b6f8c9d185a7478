"""Name each subscriber's chat room, so that they can be found by it."""

from contextlib import suppress
from typing import Any

from django.db import migrations, models

from notifykit.core.db.batches import batches_of_rows
from notifykit.core.encryption import decrypt
from notifykit.core.net.guard import BadUrl, parse_url
from recipients.subscribers.rooms import room_name


def name_rooms(apps: Any, schema_editor: Any) -> None:
    subscribers = apps.get_model("recipients", "Subscriber").objects.using(schema_editor.connection.alias)
    for batch in batches_of_rows(subscribers.exclude(sealed_chat_url=b"").only("sealed_chat_url"), "sealed_chat_url"):
        for subscriber in batch:
            url = decrypt(subscriber.sealed_chat_url, owner=f"subscriber/{subscriber.id}").decode()
            with suppress(BadUrl):  # It is kept, and a send to it says what is wrong.
                subscribers.filter(id=subscriber.id).update(chat_room=room_name(parse_url(url)))


class Migration(migrations.Migration):
    dependencies = [("recipients", "0005_subscriber_erasing_since")]

    operations = [
        migrations.AddField(
            model_name="subscriber",
            name="chat_room",
            field=models.CharField(default="", help_text="The name of the chat URL's room.", max_length=300),
        ),
        migrations.AddIndex(
            model_name="subscriber",
            index=models.Index(fields=["tenant", "chat_room"], name="subscriber_chat_room"),
        ),
        migrations.RunPython(name_rooms, migrations.RunPython.noop),
    ]
