def test_a_template_that_calculates_opens_with_a_preview_and_saves_with_any_sample(pages, api):
    parts = {
        "subject": "{{ name }} pays {{ price | times: count | format_money: currency }}",
        "text": "{% if points > 10 %}{{ due | format_date: 'long', time_zone: zone }}{% endif %}",
    }
    api.put("/templates/bill", parts)

    page = pages.get("templates/bill/edit/").context

    mail = page["previews"][0]["mail"]
    assert (mail.subject, mail.text) == ("[name] pays €200.00", "January 5, 2027")

    sample = '{"name": "Ada", "price": "free", "count": 1}'
    saved = pages.post("templates/bill/edit/", **parts, sample=sample, revision=page["revision"])

    assert "Saved." in saved.text
    assert '"free" is not a number' in saved.context["previews"][0]["problem"]


def test_a_template_that_reads_objects_and_lists_opens_with_a_preview(pages, api):
    text = "{% for item in digest.items %}{{ item.actor.name }} {{ item.data.total | plus: 1 }}{% endfor %}"
    api.put("/templates/comments", {"subject": "{{ data.thread.title }}", "text": text})

    mail = pages.get("templates/comments/edit/").context["previews"][0]["mail"]

    assert (mail.subject, mail.text) == ("[title]", "[name] 101")
