import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.only_on("embedded")


def test_no_figure_is_alone_in_its_row_and_all_is_not_well_once_the_server_is_gone(operator_page, deployment):
    page = operator_page
    for width in 375, 800, 1024, 1200, 1440:
        page.set_viewport_size({"width": width, "height": 900})
        tops = page.evaluate("[...document.querySelectorAll('.stat')].map(stat => stat.offsetTop)")
        assert tops[-1] == tops[-2], width
    expect(page.get_by_text("All is well")).to_be_visible()

    deployment.server.stop()

    expect(page.get_by_text("This page cannot be refreshed")).to_be_visible()
    expect(page.get_by_text("All is well")).to_be_hidden()
    page.close()
    page.errors.clear()  # The browser logs each refresh that fails.
