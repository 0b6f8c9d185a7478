"""Users and API keys in the console."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from notifykit.core.admin import EditForm, LogsValues, ReadOnly
from tenants.key_choices import key_choices, unticked_keys
from tenants.keys import revoke_key, working_keys
from tenants.members import end_access, end_operator_access
from tenants.models import ApiKey, Member, User


class MemberInline(ReadOnly, admin.TabularInline[Member, Any]):
    model = Member
    fields = ("tenant", "user", "role")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Member]:
        return Member.objects.select_related("tenant", "user")


@admin.register(User)
class UserAdmin(LogsValues, ReadOnly, admin.ModelAdmin[User]):
    form = EditForm
    list_display = ("email", "is_active", "is_staff", "last_login", "date_joined")
    fields = (*list_display, "keys_to_revoke")
    readonly_fields = ("email", "last_login", "date_joined", "keys_to_revoke")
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
        revoked = 0
        if "is_active" in form.changed_data and not obj.is_active:
            revoked = end_access(obj, keep=unticked_keys(request))
        elif "is_staff" in form.changed_data and not obj.is_staff:
            revoked = end_operator_access(obj, keep=unticked_keys(request))
        if revoked:
            self.log_change(request, obj, f"Keys revoked: {revoked}")
            self.message_user(request, f"Keys revoked: {revoked}.")

    @admin.display(description="Keys to revoke if you deactivate them")
    def keys_to_revoke(self, user: User) -> str:
        keys = working_keys().filter(created_by=user).select_related("tenant")
        return key_choices(keys, name_tenants=True) if keys else "They have no keys."


@admin.register(ApiKey)
class ApiKeyAdmin(ReadOnly, admin.ModelAdmin[ApiKey]):
    list_display = fields = ("name", "tenant", "hint", "scope", "test", "created_by", "last_used_at", "revoked_at")
    list_select_related = ("tenant", "created_by")
    search_fields = ("name", "tenant__name", "hint", "created_by__email")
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
