"""The Templates and Layouts pages: their lists, and the editor that they share, with its live preview."""

from contextlib import suppress

from django.db.models import Count
from django.http import HttpResponse
from django.urls import URLPattern, path

from content import library
from content.api import LARGE_FIELDS, checked_name
from content.composing import preview_parts
from content.library import current, earlier_versions, find, revision_of, templates_using
from content.models import Layout, Template, Version
from content.rendering import check, preview
from content.samples import zone_of_sample
from dashboard.access import TenantRequest, redirect_to, render_page, require_content_access, tenant_action, tenant_page
from dashboard.channels import channels_of, message_templates
from dashboard.forms import page_of, refusals_on
from dashboard.previews import HEADERS, load_preview, store_preview
from dashboard.template_forms import EditorForm, LayoutForm, TemplateForm, sample_for
from emails.message import CHANNEL as EMAIL
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import Reader
from notifykit.core.errors import Conflict, Invalid, NotFound, Outdated, Refusal
from notifykit.core.locales import normalize_locale

# What a layout's preview shows in place of a template.
SAMPLE_MESSAGE = {
    "subject": "A message in this layout",
    "html": '<h1>A heading</h1>\n<p>The message of each template goes here, perhaps with <a href="#">a link</a>.</p>',
}


@tenant_page
def list_templates(request: TenantRequest) -> HttpResponse:
    page = page_of(request, current(Template, request.tenant).defer(*LARGE_FIELDS))
    rows = [(template, channels_of(template)) for template in page]
    return render_page(request, "templates/list.html", {"page": page, "rows": rows})


@tenant_page
def list_layouts(request: TenantRequest) -> HttpResponse:
    page = page_of(request, current(Layout, request.tenant).defer(*LARGE_FIELDS))
    uses = dict(current(Template, request.tenant).order_by().values_list("layout_name").annotate(Count("id")))
    rows = [(layout, uses.get(layout.name, 0)) for layout in page]
    return render_page(request, "templates/layouts.html", {"page": page, "rows": rows})


@tenant_page
def create(request: TenantRequest, editor: type[EditorForm]) -> HttpResponse:
    require_content_access(request)  # A template or a layout can put variables into an image's address.
    values = request.POST.dict() if request.method == "POST" else editor.starter(request.tenant)
    form = editor(request.tenant, values, bound=is_saving(request), is_new=True)
    if form.is_valid():
        with refusals_on(form):
            try:
                return save(request, checked_name(form.cleaned_data["name"]), form, replacing="")
            except Outdated:
                raise Conflict(f"is taken by another {editor.kind.noun}", field="name") from None
    return render_editor(request, form, {})


@tenant_page
def edit(request: TenantRequest, editor: type[EditorForm], name: str) -> HttpResponse:
    saved: Version | None = None  # It may be deleted while an editor is open, whose text must not be lost.
    restoring = None
    if request.method == "POST":
        require_content_access(request)
        values = request.POST.dict()
        with suppress(NotFound):
            saved = find(editor.kind, request.tenant, name)
        if saved is None and "revision" not in values:
            raise NotFound(f"There is no {editor.kind.noun} with this name")
    else:
        saved = find(editor.kind, request.tenant, name)
        restoring = chosen_version(request, saved)
        values = editor.values_of(restoring or saved) | {"sample": sample_for(saved), "revision": revision_of(saved)}
    form, outdated = editor(request.tenant, values, bound=is_saving(request)), False
    if form.is_valid():
        with refusals_on(form):
            try:
                return save(request, checked_name(name), form, replacing=form.cleaned_data["revision"])
            except Outdated:
                # The page now shows the newer version, so saving again replaces that one, and no later one.
                outdated, saved = True, current(editor.kind, request.tenant).filter(name=name).first()
                form = editor(request.tenant, values | {"revision": revision_of(saved)}, bound=True)
    context = {
        "name": name,
        "saved": saved,
        "revision": revision_of(saved),
        "outdated": outdated,
        "newer_sources": form.sources_in(saved) if outdated and saved else (),
        "restoring": restoring,
        "versions": earlier_versions(saved).defer(*LARGE_FIELDS) if saved else (),
        "uses": templates_using(saved).count() if isinstance(saved, Layout) else 0,
    }
    return render_editor(request, form, context)


@tenant_action
def live_preview(request: TenantRequest, editor: type[EditorForm]) -> HttpResponse:
    return render_page(request, "templates/preview.html", preview_context(request, editor, request.POST.dict()))


@tenant_page
def frame(request: TenantRequest) -> HttpResponse:
    return HttpResponse(load_preview(editor_id(request), request.GET.get("key", "")), headers=HEADERS)


@tenant_action
def delete(request: TenantRequest, editor: type[EditorForm], name: str) -> HttpResponse:
    require_content_access(request)
    library.delete(editor.kind, request.tenant, name, revision=request.POST.get("revision", ""))
    return redirect_to(
        request, section_of(editor), message="Deleted. Jobs that are already accepted will still be sent."
    )


def section_of(editor: type[EditorForm]) -> str:
    return f"{editor.kind.noun}s"


def is_saving(request: TenantRequest) -> bool:
    return request.method == "POST" and "preview" not in request.POST


def chosen_version(request: TenantRequest, saved: Version) -> Version | None:
    """Return the earlier version that the address names, if it names one."""
    if "version" not in request.GET:
        return None
    for version in earlier_versions(saved).defer(*LARGE_FIELDS):
        if str(version.id) == request.GET["version"]:
            return version
    raise NotFound("This version is no longer kept")


def save(request: TenantRequest, name: str, form: EditorForm, *, replacing: str) -> HttpResponse:
    sample = form.cleaned_data["sample"]
    parse_sample(sample)  # Only to refuse one that is not valid.
    try:
        library.save(form.version(name), sample=sample, replacing=replacing)
    except Invalid as refusal:
        raise form.located(refusal) from None
    message = "Saved. What is already accepted is unchanged."
    response = redirect_to(request, f"{section_of(type(form))}_edit", name, message=message)
    response["Location"] += "#saved"  # Tells editor.js to drop its copy of the text.
    return response


def render_editor(request: TenantRequest, form: EditorForm, context: Fields) -> HttpResponse:
    for field in form.fields.values():
        field.widget.attrs["readonly"] = not request.sees_content
    previewed = preview_context(request, type(form), dict(form.initial))
    return render_page(request, "templates/edit.html", {"form": form, **context, **previewed})


def parse_sample(sample: str) -> object:
    reader = Reader(sample)
    try:
        variables = reader.raw("sample") if reader.peek() == "{" else None
    except ValueError as error:
        raise Invalid(f"is not valid JSON: {error}", field="sample") from None
    if reader.peek():
        raise Invalid('must be one JSON object, such as {"name": "Ada"}', field="sample")
    return variables


def editor_id(request: TenantRequest) -> str:
    return f"{request.tenant.id}/{request.user.pk}"


def preview_context(request: TenantRequest, editor: type[EditorForm], values: Fields) -> Fields:
    """Render the editor's values. The HTML is cached for the frame, which needs its own page for its own policy."""
    form, locale = editor(request.tenant, values, bound=True), ""
    form.full_clean()
    with suppress(ValueError):
        locale = normalize_locale(values.get("preview_locale", "").strip())
    locales = set(form.prefixes_by_locale())
    context: Fields = {"noun": editor.kind.noun, "section": section_of(editor), "locale": locale}
    try:
        version = form.version()
        check(version)
        template = in_layout(version) if isinstance(version, Layout) else version
        locales.update(template.layout.locales if template.layout else ())
        sample = parse_sample(form.cleaned_data.get("sample", ""))
    except Refusal as refusal:
        problems = form.located(refusal).problems
        context |= {"problem": str(refusal), "beside": [each for each in problems if each.field in form.fields]}
    else:
        shown_in = locale if locale in locales else ""
        context["previews"] = [
            preview_of(request, template, channel, sample, shown_in) for channel in channels_of(template)
        ]
    return context | {"locales": sorted(locales)}


def preview_of(request: TenantRequest, template: Template, channel: str, sample: object, locale: str) -> Fields:
    """Render one channel's message, or say why it cannot be. That leaves the other channels' previews in view."""
    try:
        zone = zone_of_sample(sample)
        if channel != EMAIL:
            payload = preview_parts(template, channel, sample, locale, time_zone=zone)
            return {"channel": channel, "payload": payload, "drawn_by": message_templates(channel)}
        mail = preview(template, sample, locale, time_zone=zone)
    except Refusal as refusal:
        return {"channel": channel, "problem": str(refusal), "missing": refusal.code == "missing_variable"}
    return {"channel": channel, "mail": mail, "key": store_preview(editor_id(request), mail.html)}


def in_layout(layout: Layout) -> Template:
    template = Template(**SAMPLE_MESSAGE)
    template.layout = layout
    return template


def editor_urls(editor: type[EditorForm]) -> list[URLPattern]:
    section, given = section_of(editor), {"editor": editor}
    return [
        path(f"{section}/new/", create, given, name=f"{section}_new"),
        path(f"{section}/preview/", live_preview, given, name=f"{section}_preview"),
        path(f"{section}/<str:name>/edit/", edit, given, name=f"{section}_edit"),
        path(f"{section}/<str:name>/delete/", delete, given, name=f"{section}_delete"),
    ]


urlpatterns = [
    path("templates/", list_templates, name="templates"),
    path("templates/frame/", frame, name="templates_frame"),
    path("layouts/", list_layouts, name="layouts"),
    *editor_urls(TemplateForm),
    *editor_urls(LayoutForm),
]
