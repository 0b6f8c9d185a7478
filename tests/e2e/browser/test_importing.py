import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import open_link, press

pytestmark = pytest.mark.only_on("embedded")

FILE = "Büro,Privat,Name\nwork@example.com,home@example.com,Zoë\n".encode("cp1252")


def test_a_file_is_chosen_once_and_its_questions_are_answered_in_place(operator_page, check_page):
    page = operator_page
    open_link(page, "Suppressions")
    open_link(page, "Import")

    page.get_by_label("Spreadsheet").set_input_files({"name": "list.csv", "mimeType": "text/csv", "buffer": FILE})
    page.get_by_label("(windows-1252)").check()
    page.get_by_label("Email addresses").select_option("Privat")
    page.get_by_label("Reason").select_option("manual")
    check_page(page)
    press(page, "Import")

    expect(page.get_by_role("cell", name="home@example.com")).to_be_visible()
