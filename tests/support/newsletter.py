"""A shop's weekly newsletter, as an email builder exports it: 100 KB once it is rendered with 30 products."""

STYLE = "font-family:Helvetica,Arial,sans-serif;font-size:15px;line-height:22px;color:#222222;padding:12px 24px"
FRAME = f'<table role="presentation" width="100%" cellpadding="0"><tr><td style="{STYLE}">%s</td></tr></table>\n'
PROSE = "This week we have new arrivals from our makers, and a few old favourites that are back in stock. " * 4

GREETING = """<h1>Hello {{ name | default: "there" | capitalize }}</h1><p>{{ today | date: "%d %B %Y" }}</p>
{% if points > 100 %}<p>You have {{ points }} points, worth {{ points | divided_by: 20 }} euros.</p>{% endif %}
<p>Your nearest shop is in {{ city | upcase }}. Use {{ code }} before {{ until | date: "%d %b" }}.</p>"""

PRODUCT = """<a href="https://shop.example/p/{{ item.id }}?c={{ code | url_encode }}&amp;n={{ forloop.index }}">
<img src="https://shop.example/i/{{ item.id }}.jpg" alt="{{ item.title }}"></a>
<h2 class="{% cycle 'odd', 'even' %}">{{ item.title | truncate: 40 }}</h2><p>{{ item.about | truncatewords: 12 }}</p>
{% if item.was > item.price %}<s>{{ item.was }}</s> Save {{ item.was | minus: item.price | round: 2 }}{% endif %}
<b>{{ item.price | prepend: "€" }}</b> {{ item.tags | join: ", " }}"""


def framed(content):
    return FRAME.replace("%s", content)


NEWSLETTER = {
    "subject": "{{ name }}, {{ items | size }} picks for you",
    "html": framed(GREETING)
    + framed(PROSE) * 70
    + "{% for item in items %}"
    + framed(PRODUCT)
    + framed("&nbsp;") * 7
    + "{% endfor %}",
    "text": "Hello {{ name }}\n{% for item in items %}{{ item.title }}: {{ item.price }}\n{% endfor %}",
}


def reader(number):
    about = "Made by hand in small runs, from wool that is spun and dyed in the same valley."
    items = [
        {"id": n, "title": f"Blanket {n}", "about": about, "price": 49.5, "was": 59.9, "tags": ["home", "wool"]}
        for n in range(number, number + 30)
    ]
    return {"name": f"p{number}", "city": "Lagos", "points": 240, "code": "W 7", "until": "2027-02-01", "items": items}
