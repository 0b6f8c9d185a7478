from datetime import timedelta

from django import template

register = template.Library()


@register.filter
def figure(count: int, capped: bool = False) -> str:
    return f"{count:,}{'+' if capped and count else ''}"


@register.filter
def wait(span: timedelta) -> str:
    minutes, seconds = divmod(int(span.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
