"""The chat services' contract, as far as their replies show it. Look at the room to see how the text was shown."""

from chat.services import SERVICES
from tests.live.keys import spoiled
from tests.live.services import CHATS, for_each
from tests.support import contracts


@for_each(CHATS)
def test_a_room_takes_markup_and_the_longest_text(service):
    contracts.assert_room_takes_text(SERVICES[service.label.lower()], service.read("SECRET_URL"))


@for_each(CHATS)
def test_a_wrong_token_is_refused(service):
    contracts.assert_wrong_token_is_refused(SERVICES[service.label.lower()], spoiled(service.read("SECRET_URL")))
