import pytest

from content.plaintext import text_of


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<h1>Hi</h1>\n<p>One\n  <b>two</b>s<br>three<br><br>four</p>", "Hi\n\nOne twos\nthree\n\nfour"),
        ("<!DOCTYPE html><title>T</title><STYLE>p>a{}</STYLE><!-- <p>no</p> -->Yes<script>1<2</script>", "Yes"),
        ("<ul><li>One</li> <li>Two</ul>", "- One\n- Two"),
        ("<table><tr><td>Total</td><td>5&nbsp;&euro;</td></tr><tr><td>Paid</td></tr></table>", "Total 5 €\nPaid"),
        (
            '<a title="a>b" href="https://a.example/?a=1&amp;b=2&copy=3">Go</a>',
            "Go (https://a.example/?a=1&b=2&copy=3)",
        ),
        ("<a href=https://a.example>https://a.example</a> <img alt='Logo'>", "https://a.example Logo"),
        ("<pre>a\n  b</pre>1 < 2 &lt;b&gt;", "a\n  b\n\n1 < 2 <b>"),
        pytest.param(f"&#{'9' * 5000};", "\ufffd", id="a huge character number"),
    ],
)
def test_html_reads_as_text(html, text):
    assert text_of(html) == text


@pytest.mark.parametrize("opening", ["<a ", "<!--", "<style ", '<a b="', "<a href='", "<?"])
def test_markup_that_is_never_closed_is_dropped_however_much_there_is(opening):
    assert text_of("Hi" + opening * 200_000) == "Hi"
