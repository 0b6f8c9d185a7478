def test_a_pause_made_on_the_page_is_the_apis_and_can_be_resumed(pages, api):
    assert "Nothing is paused" in pages.get("pauses/").text

    page = pages.post("pauses/", campaign="<spring>", destination="https://hooks.example/in")

    [pause] = api.get("/pauses").data["data"]
    assert (pause["campaign"], pause["destination"]) == ("<spring>", "https://hooks.example:443")
    assert "&lt;spring&gt;" in page.text
    assert "Nothing is paused" in pages.post(f"pauses/{pause['id']}/resume/").text


def test_a_refusal_is_shown_beside_its_field(pages):
    assert list(pages.post("pauses/", destination="nowhere").context["form"].errors) == ["destination"]


def test_the_title_is_also_the_heading_and_a_table_is_a_named_region_that_escapes_its_cells(pages):
    page = pages.post("pauses/", reason="<b>Maintenance</b>").text

    assert "<title>Pauses · NotifyKit</title>" in page
    assert "<h1>Pauses</h1>" in page
    assert 'role="region" aria-label="Pauses"><table>\n    <thead>' in page
    assert "&lt;b&gt;Maintenance&lt;/b&gt;" in page
