from jobs.models import Job


def states(pages):
    return [step.state for step in pages.get().context["checklist"].steps]


def test_without_a_provider_the_test_email_goes_to_the_inbox(pages, worker):
    assert states(pages) == ["to do"] * 3

    page = pages.post("", to="me@example.com")
    worker.drain()

    job = Job.objects.get(test=True, state="completed")
    assert (page.status_code, str(job.id) in page.request["PATH_INFO"]) == (200, True)
    assert "on its way to the test inbox" in page.text
    assert "You cannot send live email yet" in pages.get().text


def test_a_live_test_email_ends_the_checklist(pages, api, smtp, worker):
    api.post("/providers", smtp.provider)
    api.post("/domains", {"domain": "shop.example"})
    assert states(pages) == ["done"] * 3
    assert "a real email, from noreply@shop.example" in pages.get().text

    pages.post("", to="me@example.com")
    worker.drain()

    assert len(smtp.received) == 1
    assert pages.get().context["checklist"] is None


def test_the_free_plan_needs_no_provider_or_domain_and_keeps_its_rate_limit(make_pages, make_tenant):
    pages = make_pages("free@example.com", tenant=make_tenant("Free", "free"))
    assert states(pages) == ["to do", "not needed", "not needed"]

    for _ in range(6):
        page = pages.post("", to="me@example.com")

    assert "The limit is 5 sending requests" in page.text
    assert Job.objects.count() == 5


def test_a_bad_address_is_refused_beside_its_field(pages):
    assert list(pages.post("", to="nobody").context["form"].errors) == ["to"]
