"""Decides which column of a spreadsheet is which field of a subscriber."""

import re
from collections.abc import Collection
from itertools import count
from typing import NamedTuple

from notifykit.core.api.fields import Fields
from notifykit.core.errors import Invalid
from notifykit.core.spreadsheets.headers import normalize_heading
from notifykit.core.spreadsheets.sheets import Sheet, address_column, may_have_addresses, open_sheet

# The usual headings of each field, the likeliest first. The address has rules of its own, which all imports share.
HEADINGS = {
    "id": ("externalid", "subscriberid", "userid", "id", "customerid", "contactid", "memberid", "uid"),
    "phone": (
        *("mobile", "mobilephone", "mobilenumber", "mobilephonenumber", "cellphone", "smsphonenumber", "sms"),
        *("phone", "phonenumber", "phone1value", "telephone", "tel", "telefon", "téléphone", "teléfono"),
    ),
    "name": ("name", "fullname", "displayname", "contactname", "customername", "recipientname"),
    "firstName": ("firstname", "givenname", "forename", "fname", "vorname", "prénom"),
    "lastName": ("lastname", "familyname", "surname", "lname", "nachname"),
    "locale": ("locale", "language", "lang", "languagecode", "preferredlanguage"),
    "timeZone": ("timezone", "tz"),
    "chatUrl": ("chaturl",),
}
FIELDS = ("email", *HEADINGS)
IDENTIFYING = ("id", "email", "phone")
NAME_PARTS = ("firstName", "lastName")
NO_COLUMN = "-"

# Headings that our own export writes.
OPT_OUTS, DATA_JSON, DATA_PREFIX = "opt_outs", "data_json", "data."


class Columns(NamedTuple):
    """`fields` has the column of each field, and `data` the name in `data` of each other column."""

    fields: dict[str, str]
    data: dict[str, str]


def open_people(content: bytes, fields: Fields) -> Sheet:
    """Return a file's sheet. It may have no addresses, so the heading of its ids also shows where its header is."""
    return open_sheet(content, fields, (*HEADINGS["id"], normalize_heading(fields.get("idColumn", ""))))


def columns_of(sheet: Sheet, given: Fields) -> Columns:
    """Return the columns that `idColumn` and its like name, or else those with the usual headings."""
    chosen = {field: heading for field in FIELDS if (heading := given.get(f"{field}Column"))}
    fields = {
        field: sheet.chosen(heading, field=f"{field}Column")
        for field, heading in chosen.items()
        if heading != NO_COLUMN
    }
    taken = set(fields.values())
    for field in FIELDS:
        if field not in chosen and (column := usual_column(sheet, field)) and (column not in taken or field == "email"):
            fields[field] = column
    if not fields.keys() & set(IDENTIFYING):
        message = "is required, because no column plainly holds ids, addresses or phone numbers. Give it or idColumn"
        raise Invalid(f"{message}, as one of: {sheet.listed(sheet.headings)}", field="emailColumn")
    used = {column for field, column in fields.items() if field not in NAME_PARTS}
    fields |= {heading: column for column, heading in sheet.headings.items() if heading in (OPT_OUTS, DATA_JSON)}
    return Columns(fields, data_names(sheet, used | {fields.get(OPT_OUTS, ""), fields.get(DATA_JSON, "")}))


def usual_column(sheet: Sheet, field: str) -> str | None:
    """Return the column that a field has unless the user chooses. Raise if several could be meant."""
    if field == "email":
        return address_column(sheet) if may_have_addresses(sheet) else None
    found = [columns for heading in HEADINGS[field] if (columns := sheet.matching(heading))]
    if not found:
        return None
    # The wrong ids would merge different people, so the order of the headings does not settle that.
    candidates = [column for columns in found for column in columns] if field == "id" else found[0]
    if len(candidates) > 1:
        message = f"is required, because several columns could be meant. Give one of: {sheet.listed(candidates)}"
        raise Invalid(message, field=f"{field}Column")
    return candidates[0]


def data_names(sheet: Sheet, used: Collection[str]) -> dict[str, str]:
    headings = {column: heading for column, heading in sheet.headings.items() if column not in used}
    names = {
        column: heading.removeprefix(DATA_PREFIX)
        for column, heading in headings.items()
        if heading.startswith(DATA_PREFIX)
    }
    taken = set(names.values())
    for column, heading in headings.items():
        if column not in names:
            name = plain = variable_name(heading)
            numbers = count(2)
            while name in taken:
                name = f"{plain}_{next(numbers)}"
            names[column] = name
            taken.add(name)
    return names


def variable_name(heading: str) -> str:
    """Return a name that a template can write after a dot: `Order total` becomes `order_total`."""
    if re.fullmatch(r"[a-z_]\w*", heading, re.ASCII):
        return heading
    name = "_".join(re.findall(r"[^\W_]+", heading.lower().replace("#", " number "))) or "column"
    return f"_{name}" if name[0].isdigit() else name
