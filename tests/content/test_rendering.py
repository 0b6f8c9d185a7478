import json

import pytest


@pytest.fixture
def preview(api, save):
    def preview(html, variables="{}", **parts):
        save(html, **parts)
        written = variables if isinstance(variables, str) else json.dumps(variables)
        return api.post("/templates/welcome/preview", raw=f'{{"variables": {written}}}')

    return preview


def test_variables_are_escaped_in_html_alone(preview):
    mail = preview("<b>{{ a }}</b>", {"a": "<i>Q&A {{ b }}"}, subject="{{ a }}", text="{{ a }}").data

    assert mail == {"subject": "<i>Q&A {{ b }}", "html": "<b>&lt;i&gt;Q&amp;A {{ b }}</b>", "text": "<i>Q&A {{ b }}"}


@pytest.mark.parametrize(
    ("source", "variables", "html"),
    [
        ("{{ a }} {{ b }} {{ a | times: 2 }}", '{"a": 10.50, "b": 9007199254740993}', "10.50 9007199254740993 21.0"),
        ("{% if a > 10 %}more{% endif %}", '{"a": 10.50}', "more"),
        ("{{ a | default: 'x' }}{{ b.c | default: 'y' }}{{ d | default: e }}", {"a": None, "d": 1}, "xy1"),
        ("{% if a %}{{ a }}{% elsif b.c == 1 or d > 2 %}no{% else %}none{% endif %}", {"a": None}, "none"),
        ("{% if a != blank %}{{ a }}{% else %}none{% endif %}", {}, "none"),
        ("{% if blank == a %}none{% endif %}", {}, "none"),
        ("{% case a %}{% when 1, blank %}none{% endcase %}", {}, "none"),
        ("{% assign b = blank %}{% if a == b %}none{% endif %}", {}, "none"),
        ("{% for i in a %}{{ forloop.index }}{{ i.n | upcase }}{% endfor %}", {"a": [{"n": "x"}, {"n": "y"}]}, "1X2Y"),
        ("{% for i in (2..a) %}{{ i }}{% endfor %}", {"a": 4}, "234"),
        ("{{ a | append: '<br>' }}{{ a | safe }}", {"a": "<i>"}, "&lt;i&gt;<br><i>"),
        ("{{ a | split: ',' | uniq | join: '+' | replace: 'x', 'z' }}", {"a": "x,y,x"}, "z+y"),
        ("{{ a | date: '%d %b %H:%M' }}", {"a": "2027-01-05T10:00:00+05:30"}, "05 Jan 10:00"),
    ],
)
def test_liquid_gives_what_its_author_means(preview, source, variables, html):
    assert preview(source, variables).data["html"] == html


@pytest.mark.parametrize("variables", [{}, {"user": None}, {"user": {}}, {"user": {"name": None}}])
def test_an_unguarded_missing_variable_is_named_however_it_is_used(preview, variables):
    for source in (
        "{{ user.name }}",
        "{{ user.name | upcase }}",
        "{{ user.name | plus: 1 }}",
        "{{ user.name | date: '%Y' }}",
        "{{ 'Hi' | append: user.name }}",
        "{{ other | default: user.name }}",
        "{% assign a = user.name %}{{ a }}",
        "{% for a in user.name %}{{ a }}{% endfor %}",
        "{% for a in (1..user.name) %}{{ a }}{% endfor %}",
    ):
        reply = preview(f"Hi {source}", variables)
        assert (reply.status_code, reply.body["error"]) == (400, "variables.user.name: is missing or null"), source


@pytest.mark.parametrize(
    "source", ["{{ a | map: 'n' | join }}", "{{ a | map: 'n' | first }}", "{{ a | map: 'n' }}", "{{ b }}"]
)
def test_a_null_inside_a_list_is_never_printed(preview, source):
    assert preview(f"Hi {source}", {"a": [{}], "b": [None]}).status_code == 400


@pytest.mark.parametrize("name", ["Hi\r\nBcc: x@mail.example", "a\u2028b", "a\x00b", "\ud800", " ", "a" * 999])
def test_a_variable_cannot_break_the_subject(preview, name):
    reply = preview("Hi", {"name": name}, subject="{{ name }}")

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, "variables")


RUNAWAYS = {
    "range": "{% for i in (1..9999999999) reversed %}{% endfor %}",
    "nested": "{% for i in (1..900) %}{% for j in (1..900) %}{% endfor %}{% endfor %}",
    "search": "{% if (1..9999999999) contains 'a' %}{% endif %}",
    "branches": "{% case 1 %}{% when 1, 1, 1, 1, 1, 1 %}" * 12 + "x" + "{% endcase %}" * 12,
    "doubling": "{% assign a = 'xx' %}{% for i in (1..60) %}{% assign a = a | append: a %}{% endfor %}",
    "capture": "{% assign a = 'xx' %}{% for i in (1..60) %}{% capture a %}{{ a }}{{ a }}{% endcapture %}{% endfor %}",
    "replace": "{{ big | replace: '', big }}",
    "join": "{{ (1..9000) | join: big }}",
    "squares": "{% assign a = 9 %}{% for i in (1..60) %}{% assign a = a | times: a %}{% endfor %}",
    "lines": "{% liquid\nfor i in (1..9999999999)\nendfor %}",
    "output": "{% for i in (1..20) %}{{ big }}{% endfor %}",
}


@pytest.mark.parametrize("kind", RUNAWAYS)
def test_a_template_cannot_run_or_grow_without_limit(preview, kind):
    error = preview(RUNAWAYS[kind], {"big": "x" * 200_000}).body["error"]

    assert "more than 100,000 steps" in error or "larger than 2 MB" in error


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% include 'header.html' %}", "include"),
        ("{% liquid\nrender 'header.html' %}", "render"),
        ("a\n{{ a | shout }}", "no filter called shout"),
        ("a\n{% if %}", "line 2"),
        ("{% if a %}" * 40 + "{% endif %}" * 40, "nest"),
        ("{{" * 100_000, "never closed"),
        ("{{ a" + " " * 200_000 + "| upcase }}", "blanks in a row"),
        ("{% raw %}" * 20_000, "raw and doc blocks"),
    ],
    ids=range(8),
)
def test_a_template_that_cannot_work_is_not_saved(api, source, cause):
    reply = api.put("/templates/welcome", {"subject": "Hi", "html": source})

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, "html")
    assert cause in reply.body["error"]
    assert api.get("/templates/welcome").status_code == 404
