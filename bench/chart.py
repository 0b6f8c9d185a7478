"""Draw the manual's chart of delivery rates."""

from collections.abc import Mapping

COLOURS = {"baseline": "#9a9ea9", "embedded": "#a3a1ff", "production": "#4743d8"}
LABELS = {"baseline": "One task per job", "embedded": "NotifyKit, embedded", "production": "NotifyKit"}
GROUPS = {"single": "One a request", "batch": "500 a request", "slow": "200 ms receiver"}
LEFT, LONGEST, BAR = 140, 400, 22


def draw(values: Mapping[str, float]) -> str:
    """Return the chart as SVG. `values` has a rate under names such as "batch, baseline"."""
    bars = {(group, side): values.get(f"{group}, {side}") for group in GROUPS for side in COLOURS}
    scale = LONGEST / max(filter(None, bars.values()))
    parts, y = ['<text x="20" y="32" font-size="16" font-weight="600">Webhooks delivered a second</text>'], 52
    for group, title in GROUPS.items():
        parts.append(f'<text x="20" y="{y + 16}">{title}</text>')
        for side, colour in COLOURS.items():
            if rate := bars[group, side]:
                width = round(rate * scale)
                parts.append(f'<rect x="{LEFT}" y="{y}" width="{width}" height="{BAR}" rx="3" fill="{colour}"/>')
                parts.append(f'<text x="{LEFT + width + 8}" y="{y + 16}"><tspan font-weight="600">{rate:,.0f}</tspan>')
                parts.append(f'<tspan dx="6" fill="#5b5f6b">{LABELS[side]}</tspan></text>')
                y += BAR + 4
        y += 16
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {y}" font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" rx="10" fill="#fff"/>', *parts, "</svg>\n"])
