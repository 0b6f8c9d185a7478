"""Read a tenant's suppression list."""


def listed(api, query=""):
    """Return the tenant's suppression list, as reasons by address."""
    return {row["email"]: row["reason"] for row in api.get(f"/suppressions?limit=100&{query}").data["data"]}
