from django import template

from dashboard.views.billing import is_sold_to

SIGNS = {"NGN": "₦", "USD": "$"}

register = template.Library()
register.filter(is_sold_to)


@register.filter
def money(minor_units: int, currency: str) -> str:
    sign = SIGNS.get(currency.upper(), f"{currency.upper()} ")
    return f"{sign}{minor_units / 100:,.2f}".removesuffix(".00")
