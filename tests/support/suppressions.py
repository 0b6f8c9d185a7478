"""Read a tenant's suppression list."""


def listed(api, query=""):
    """Return the tenant's suppression list, as reasons by address. An address must have one entry."""
    rows = entries(api, query)
    assert len(dict(rows)) == len(rows), rows
    return dict(rows)


def entries(api, query=""):
    """Return the address and the reason of each entry, newest first."""
    return [(row["email"], row["reason"]) for row in api.get(f"/suppressions?limit=100&{query}").data["data"]]
