from functools import cached_property
from typing import ClassVar

from django.db import models
from django.db.models import Q
from django.utils import timezone

from notifykit.core.api.fields import Fields
from notifykit.core.encryption import encrypted_text
from notifykit.core.errors import Invalid
from notifykit.core.ids import new_id
from tenants.models import Tenant


class Version(models.Model):
    """One version of a template or a layout. Its parts never change: an edit retires it and adds another."""

    noun: ClassVar[str]
    PARTS: ClassVar[tuple[str, ...]]
    # The parts of one group come from the same locale. Each group falls back by itself.
    FALLBACK_GROUPS: ClassVar[tuple[tuple[str, ...], ...]]

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="%(class)ss")
    name = models.CharField(max_length=100)
    html = models.TextField(default="")
    text = models.TextField(default="")
    locales = models.JSONField(default=dict, help_text="The translated parts, by locale and then by name.")
    sealed_sample = models.BinaryField(default=b"", help_text="Encrypted JSON: the variables of the editor's preview.")
    created_at = models.DateTimeField(default=timezone.now)
    retired_at = models.DateTimeField(null=True)
    listed_until = models.DateTimeField(null=True, help_text="Once it is retired: until when it can be restored.")
    needed_from = models.UUIDField(null=True, help_text="Once it is retired: no job before this one needs it.")

    sample: str = encrypted_text("sealed_sample")

    class Meta:
        abstract = True
        constraints = (
            models.UniqueConstraint(name="current_%(class)s", fields=("tenant", "name"), condition=Q(retired_at=None)),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def owner(self) -> str:
        return f"{self.tenant_id}/{self.noun}-sample"

    @property
    def parts_by_locale(self) -> dict[str, Fields]:
        """Its own parts, under the empty string, and then each translation's."""
        return {"": {part: getattr(self, part) for part in self.PARTS}, **dict(sorted(self.locales.items()))}

    @property
    def definition(self) -> object:
        """Everything that decides what it renders."""
        return self.parts_by_locale


class Layout(Version):
    """What surrounds a template's message, such as a header and a footer."""

    noun = "layout"
    PARTS = ("html", "text")
    FALLBACK_GROUPS = (("html",), ("text",))


class Template(Version):
    noun = "template"
    PARTS = ("subject", "html", "text")
    FALLBACK_GROUPS = (("subject",), ("html", "text"))  # An email's two bodies must be in one language.

    subject = models.TextField()
    layout_name = models.CharField(max_length=100, default="")
    channels = models.JSONField(default=dict, help_text="The parts for other channels than email, by channel.")

    @property
    def has_email(self) -> bool:
        return bool(self.subject)

    @property
    def parts_by_locale(self) -> dict[str, Fields]:
        """Another channel's parts have names such as `sms.text`."""
        nested = super().parts_by_locale
        return {locale: flattened(parts if locale else parts | self.channels) for locale, parts in nested.items()}

    @property
    def definition(self) -> object:
        return self.parts_by_locale, self.layout_name

    @cached_property
    def layout(self) -> Layout | None:
        """The version of its layout that was current when this was first read. Assign to it to use another."""
        return self.find_layout()

    def find_layout(self) -> Layout | None:
        if not self.layout_name:
            return None
        if layout := Layout.objects.filter(tenant=self.tenant_id, name=self.layout_name, retired_at=None).first():
            return layout
        raise Invalid(f"there is no layout called {self.layout_name}", field="layout", code="no_layout")


def flattened(parts: Fields) -> dict[str, str]:
    flat = {name: source for name, source in parts.items() if isinstance(source, str)}
    for channel in sorted(parts.keys() - flat.keys()):
        flat |= {f"{channel}.{name}": source for name, source in sorted(parts[channel].items())}
    return flat
