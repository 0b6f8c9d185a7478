"""The API's calls on a whole configuration."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from configuration.applying import apply_changes
from configuration.kinds import KINDS, WORKFLOWS, Kind
from configuration.planning import ACTIONS, Change
from configuration.reading import applied_revisions, read_page, unedited_starter
from notifykit.core.api.fields import BatchField, Fields, Schema, StrictBooleanField, TextField, validated
from notifykit.core.api.parsing import MAX_BATCH, Layout
from notifykit.core.errors import Invalid, Problem, TooLarge
from tenants.api import TenantAPIView
from workflows.serializers import WorkflowRequest

REVISION = "A digest of the definition."
DEFINITION = "As the item's own `PUT` takes it, without its empty fields."


class ConfigurationQuery(Schema):
    after = TextField(max_length=300, required=False, help_text="The `next` of the page before.")


class EntryFields(Schema):
    name = TextField(max_length=1000, trim_whitespace=False, help_text="For a topic, its key.")
    revision = TextField(
        max_length=100, required=False, allow_blank=True, help_text="It must still be this. Empty: it must not exist."
    )
    definition: Any = serializers.DictField(required=False)
    delete = StrictBooleanField(default=False)

    def validate(self, attrs: Fields) -> Fields:
        if attrs["delete"] and "definition" in attrs:
            raise ValidationError({"delete": "cannot be given with definition"})
        return attrs


class EntriesField(BatchField):
    def __init__(self, kind: Kind) -> None:
        super().__init__({}, required=False, error_messages={"not_a_list": "must be a list"})
        self.item_layout = Layout(objects={"definition": kind.schema.layout()})


class ConfigurationFields(Schema):
    dryRun = StrictBooleanField(default=False, help_text="Check everything, and change nothing.")

    def get_fields(self) -> dict[str, Any]:
        return {kind.field: self.entries_field(kind) for kind in KINDS} | super().get_fields()

    def entries_field(self, kind: Kind) -> serializers.ListField:
        return EntriesField(kind)


class ConfigurationChangesRequest(ConfigurationFields):
    """How the API reference shows the request, whose entries are read one at a time."""

    example = {
        "templates": [{"name": "reply", "definition": {"feed": {"title": "{{ actor.name }} replied"}}}],
        "workflows": [
            {"name": "reply", "definition": {"steps": [{"id": "bell", "type": "feed", "template": "reply"}]}}
        ],
    }

    def entries_field(self, kind: Kind) -> serializers.ListField:
        definition = (WorkflowRequest if kind is WORKFLOWS else kind.schema)(required=False)
        entry = type(f"{kind.noun.title().replace(' ', '')}Entry", (EntryFields,), {"definition": definition})
        return serializers.ListField(child=entry(), max_length=MAX_BATCH, required=False)


class ConfigurationItemSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    revision = serializers.CharField(help_text=REVISION)


def item_serializer(kind: Kind) -> type[ConfigurationItemSerializer]:
    """Return how the API reference shows an item of one kind, so that a typed client can send its definition back."""
    name = kind.noun.title().replace(" ", "")

    @extend_schema_field({"$ref": f"#/components/schemas/{name}Request"})
    class Definition(serializers.DictField):
        pass

    return type(f"{name}Item", (ConfigurationItemSerializer,), {"definition": Definition(help_text=DEFINITION)})


class ConfigurationTenantSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    name = serializers.CharField()


class ConfigurationSerializer(serializers.Serializer[Any]):
    tenant = ConfigurationTenantSerializer()
    applied = serializers.DictField(
        child=serializers.DictField(child=serializers.CharField()),
        help_text="By kind and name, the revision that the last `POST` to name the item left it with.",
    )
    starterLayout = serializers.CharField(
        allow_null=True, help_text="The name of the layout that the tenant started with. Null once it is edited."
    )
    next = serializers.CharField(allow_null=True, help_text="Pass it as `after`. Null on the last page.")

    def get_fields(self) -> dict[str, Any]:
        return {kind.field: item_serializer(kind)(many=True) for kind in KINDS} | super().get_fields()


class ConfigurationChangeSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    action = serializers.ChoiceField(ACTIONS)
    revision = serializers.CharField(allow_blank=True, help_text=f"{REVISION} Empty if the item no longer exists.")
    definition = serializers.DictField(allow_null=True, help_text=f"{DEFINITION} Null if the entry had none.")


class ConfigurationChangesSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {kind.field: ConfigurationChangeSerializer(many=True) for kind in KINDS}


def read_changes(fields: Fields) -> list[Change]:
    """Return the request's entries in the order of `KINDS`, or raise `Invalid` with every malformed one."""
    changes: dict[tuple[Kind, str], Change] = {}
    problems: list[Problem] = []
    items = [(kind, item) for kind in KINDS for item in fields.get(kind.field, ())]
    for kind, item in items:
        field = item.field
        try:
            entry = validated(EntryFields, item.read())
        except (Invalid, TooLarge) as refusal:
            # The parser's problems have the whole path already.
            problems += [each if each.field.startswith(field) else each.under(field) for each in refusal.problems]
            continue
        name = entry["name"]
        if (kind, name) in changes:
            problems.append(Problem(f"{field}.name", f"{name} is given twice"))
        changes[kind, name] = Change(kind, field, name, entry.get("revision"), entry.get("definition"), entry["delete"])
    if problems:
        raise Invalid.of(problems)
    return list(changes.values())


def describe(change: Change) -> Fields:
    definition = change.kind.definition_of(change.row) if change.row else None
    return {"name": change.name, "action": change.action, "revision": change.revision, "definition": definition}


class ConfigurationView(TenantAPIView):
    serializer_class = ConfigurationFields

    @extend_schema(summary="Get the configuration", parameters=[ConfigurationQuery], responses=ConfigurationSerializer)
    def get(self, request: Request) -> Response:
        """Returns every layout, template, topic, event type and workflow, in pages of about 2 MB."""
        page = read_page(self.tenant, validated(ConfigurationQuery, request.query_params).get("after", ""))
        tenant = {"id": self.tenant.id, "name": self.tenant.name}
        applied, starter = applied_revisions(self.tenant), unedited_starter(self.tenant)
        return Response(page | {"tenant": tenant, "applied": applied, "starterLayout": starter})

    @extend_schema(
        summary="Apply a configuration",
        request=ConfigurationChangesRequest,
        responses={200: ConfigurationChangesSerializer, 409: None},
    )
    def post(self, request: Request) -> Response:
        """Saves the entries that have a `definition` and deletes those with `delete`, all or none.

        Entries may name each other. A change that would break a saved template or workflow, or a waiting run, is a
        400. An entry with neither field only has its `revision` compared and noted. At most 500 items may change.
        """
        fields = validated(ConfigurationFields, request.data)
        changes = read_changes(fields)
        apply_changes(self.tenant, changes, dry_run=fields["dryRun"])
        return Response({kind.field: [describe(each) for each in changes if each.kind is kind] for kind in KINDS})
