"""Tags and filters for allauth's pages."""

import re

from allauth.account.adapter import get_adapter
from django import forms, template

from emails.platform import missing_for_platform_mail

register = template.Library()

LATER_CAPITALISED_WORD = re.compile(r"(?<=[ -])[A-Z][a-z]+\b")  # Not GitHub or QR.


@register.simple_tag(takes_context=True)
def may_sign_up(context: template.Context) -> bool:
    return bool(get_adapter().is_open_for_signup(context["request"]))


@register.simple_tag
def platform_has_mail() -> bool:
    return missing_for_platform_mail() is None


@register.filter(is_safe=True)
def sentence_case(text: str) -> str:
    """Convert allauth's Title Case to sentence case."""
    return LATER_CAPITALISED_WORD.sub(lambda word: word[0].lower(), text.strip())


@register.filter
def plainly_labelled(form: forms.BaseForm) -> forms.BaseForm:
    """Put the form's labels in sentence case, and remove its placeholders, which only repeat them."""
    for field in form:
        field.label = sentence_case(str(field.label))
        field.field.widget.attrs.pop("placeholder", None)
    return form
