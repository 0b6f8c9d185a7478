"""If one of these fails, run `python -m ops.translations`, translate what it adds, and run it again."""

import re
from gettext import GNUTranslations
from io import BytesIO

import pytest
from django.conf import settings

from ops.translations import po_files, read_catalog, source_messages
from recipients.channel import personal_channels
from recipients.languages import CHANNEL_LABELS


@pytest.fixture(scope="module")
def wanted():
    return {message.id for message in source_messages() if message.id}


def test_every_language_has_a_catalogue_and_every_channel_a_label():
    assert {path.parts[-3] for path in po_files()} == dict(settings.LANGUAGES).keys() - {"en"}
    assert CHANNEL_LABELS.keys() == personal_channels().keys()


@pytest.mark.parametrize("path", po_files(), ids=lambda path: path.parts[-3])
def test_a_catalogue_is_complete_and_compiled(path, wanted):
    written = {each.id: each.string for each in read_catalog(path) if each.id and each.string and not each.fuzzy}
    compiled = GNUTranslations(BytesIO(path.with_suffix(".mo").read_bytes()))

    assert written.keys() == wanted
    assert {source: compiled.gettext(source) for source in wanted} == written
    for source, translation in written.items():
        assert sorted(re.findall(r"%(?:\(\w+\)s)?", translation)) == sorted(re.findall(r"%\(\w+\)s", source))
