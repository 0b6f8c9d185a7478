from urllib.parse import quote

import pytest

pytestmark = pytest.mark.both_setups

SPELLINGS = {
    "anna@bücher.example": ["anna@bücher.example", "Anna@BÜCHER.example", "anna@xn--bcher-kva.example"],
    "ada@example.com": ["Ada <Ada@Example.com>", ' "Lovelace, Ada" <ADA@example.com> '],
}


def test_a_job_is_found_by_any_spelling_of_its_recipient(test_api, pages):
    jobs = {to: test_api.send_email(to=to)["jobId"] for to in SPELLINGS}

    for to, spellings in SPELLINGS.items():
        for text in spellings:
            found = test_api.get(f"/notifications/jobs?recipient={quote(text)}").data["data"]
            assert [job["id"] for job in found] == [jobs[to]], text
            page = pages.get("jobs/", q=text, test=1).text
            assert [job_id for job_id in jobs.values() if job_id in page] == [jobs[to]], text
