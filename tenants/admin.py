"""Users and API keys in the console."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from notifykit.core.admin import ReadOnly
from tenants.keys import revoke_key
from tenants.models import ApiKey, Member, User


class MemberInline(ReadOnly, admin.TabularInline[Member, Any]):
    model = Member
    fields = ("tenant", "user", "role")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Member]:
        return Member.objects.select_related("tenant", "user")


@admin.register(User)
class UserAdmin(ReadOnly, admin.ModelAdmin[User]):
    list_display = fields = ("email", "is_active", "is_staff", "last_login", "date_joined")
    readonly_fields = ("email", "last_login", "date_joined")
    list_filter = ("is_active", "is_staff")
    search_fields = ("email",)
    ordering = ("email",)
    inlines = (MemberInline,)

    def has_change_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        # Nobody changes their own account here, so the last operator cannot be locked out.
        return request.user.is_superuser and obj != request.user

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # Django lets a list be filtered by any column, which would reveal a password's hash letter by letter.
        return lookup in ("is_active__exact", "is_staff__exact")

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        if "is_staff" in form.changed_data:
            obj.is_superuser = obj.is_staff
        obj.save(update_fields=("is_active", "is_staff", "is_superuser"))

    def construct_change_message(self, request: HttpRequest, form: Any, formsets: Any, add: bool = False) -> Any:
        return describe_changes(form)


@admin.register(ApiKey)
class ApiKeyAdmin(ReadOnly, admin.ModelAdmin[ApiKey]):
    list_display = fields = ("name", "tenant", "hint", "scope", "test", "last_used_at", "revoked_at")
    list_select_related = ("tenant",)
    search_fields = ("name", "tenant__name", "hint")
    ordering = ("-created_at",)
    actions = ("revoke",)

    def has_revoke_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("tenants.change_apikey")

    @admin.action(description="Revoke the selected keys", permissions=["revoke"])
    def revoke(self, request: HttpRequest, keys: QuerySet[ApiKey]) -> None:
        for key in keys:
            revoke_key(key)
            self.log_change(request, key, "Revoked")
        self.message_user(request, "Revoked. Every process refuses them within two seconds.")


def describe_changes(form: Any) -> str:
    """Describe a form's changes for the log. Django's own message names the fields, but not their values."""

    def shown(value: object) -> object:
        return "empty" if value is None else value

    changes = [
        f"{form[name].label}: {shown(form[name].initial)} → {shown(form.cleaned_data[name])}"
        for name in form.changed_data
    ]
    return "; ".join(changes) or "Saved with no change"
