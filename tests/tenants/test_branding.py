import json
import re
from base64 import encodebytes, urlsafe_b64encode
from itertools import product
from urllib.parse import quote, unquote, urlsplit
from xml.etree import ElementTree

import pytest
from django.conf import settings
from django.template.loader import render_to_string
from django.test import Client

from tenants.deletion import delete_tenant
from tenants.lifecycle import rename_tenant
from tests.support.logos import SVG, encoded, png

NOTHING = {"brandColor": None, "logoUrl": None, "portalOrigins": []}
BITMAPS = {
    "image/png": png(),
    "image/jpeg": b"\xff\xd8\xff\xe0\0\x10JFIF\0\xff\xd9",
    "image/gif": b"GIF89a\1\0\1\0\0;",
    "image/webp": b"RIFF\x0e\0\0\0WEBPVP8L\2\0\0\0/\0",
}
# As drawing programs export it, with entities for its namespaces.
EXPORTED_SVG = b"""\xef\xbb\xbf<?xml version="1.0" encoding="utf-8"?>\r\n<!-- Exported -->\r
<!DOCTYPE svg PUBLIC "-//W3C//DTD SVG 1.1//EN" "svg11.dtd" [<!ENTITY ns_svg "http://www.w3.org/2000/svg">]>\r
<svg xmlns="&ns_svg;"><g/></svg>\r\n"""


@pytest.fixture
def change(api):
    def change(**fields):
        reply = api.patch("/settings", fields)
        assert reply.status_code == 200, reply
        return {name: reply.data[name] for name in NOTHING}

    return change


@pytest.fixture
def refusal(api):
    def refusal(**fields):
        reply = api.patch("/settings", fields)
        assert reply.status_code == 400, fields
        return reply.body["error"]

    return refusal


def fetch(url):
    return Client().get(urlsplit(url).path)


@pytest.mark.both_setups
def test_each_setting_is_kept_until_null_removes_it(change, refusal):
    assert change() == NOTHING
    look = change(brandColor="#0a7d5a", logo=encoded(SVG), portalOrigins=["https://shop.example", "Shop.Example"])
    assert (look["brandColor"], look["portalOrigins"]) == ("#0a7d5a", ["https://shop.example"])
    assert fetch(look["logoUrl"]).content == SVG

    assert refusal(brandColor="#000", logo=None, portalOrigins=["*"]).startswith("portalOrigins.0: ")
    assert change(contentRetentionDays=3) == look
    assert change(brandColor=None) == look | {"brandColor": None}
    assert change(logo=None) == NOTHING | {"portalOrigins": ["https://shop.example"]}
    assert change(portalOrigins=None) == NOTHING


def test_a_colour_is_read_as_people_type_it(change, refusal):
    for typed in "#FFCC00", "ffcc00", " #fc0 ", "FC0", "#ffcc00FF":
        assert change(brandColor=typed)["brandColor"] == "#ffcc00"
    for typed in "", "yellow", "#ffcc0", "#ffcc0080", "#fc0;}body{", "#１２３", 123456:
        assert refusal(brandColor=typed).startswith("brandColor: must")


def test_an_origin_is_read_as_people_type_it(change):
    for typed, origin in {
        " App.Shop.Example ": "https://app.shop.example",
        "HTTPS://app.shop.example.:443/settings?tab=hooks#top": "https://app.shop.example",
        "https://bücher.example:8443/": "https://xn--bcher-kva.example:8443",
        "https://intranet": "https://intranet",
        "localhost:3000": "http://localhost:3000",
        "localhost": "http://localhost",
        "https://localhost:3000": "https://localhost:3000",
        "http://app.localhost:80": "http://app.localhost",
        "127.0.0.2:8080/": "http://127.0.0.2:8080",
    }.items():
        assert change(portalOrigins=[typed])["portalOrigins"] == [origin]


def test_nothing_but_an_origin_can_reach_the_policy(change, refusal):
    for typed in (
        *("", "*", "https://*.shop.example", "https://shop.example:*", "https:", "https://", "'self'", "none", "3000"),
        *("https://a.example https://b.example", "https://a.example,b.example", "https://a.example;sandbox"),
        *(
            "https://a.example\r\nX: y",
            "https://a.example\uff1bsandbox",
            "https://a.example%3b",
            "https://a.example\\b",
        ),
        *("http://shop.example", "http://localhost.shop.example", "http://127.0.0.1.shop.example", "http://10.0.0.1"),
        *("http://localhost@shop.example", "https://kim@shop.example", "https://shop.example:99999"),
        *("ftp://shop.example", "javascript:alert(1)", "data:", "https//shop.example", "https://a..example"),
        *("https://my_app.example", "http://[::1]:3000", f"https://shop.example/{'a' * 2000}", None, 7),
    ):
        assert refusal(portalOrigins=["https://ok.example", typed]).startswith("portalOrigins.1: "), typed
    origins = [f"https://shop{number}.example" for number in range(21)]
    assert refusal(portalOrigins=origins) == "portalOrigins: must have at most 20 items"
    assert change(portalOrigins=origins[:20])["portalOrigins"] == origins[:20]


def test_a_logos_type_is_judged_by_its_content(change):
    for media_type, image in (
        *BITMAPS.items(),
        ("image/svg+xml", EXPORTED_SVG),
        ("image/svg+xml", SVG.decode().encode("utf-16")),
    ):
        served = fetch(change(logo=f"data:text/html;base64,{encoded(image)}")["logoUrl"])
        assert (served["Content-Type"], served.content) == (media_type, image)


def test_a_logo_that_was_cut_short_is_refused_but_bytes_after_its_end_are_not(change, refusal):
    for image in BITMAPS.values():
        assert refusal(logo=encoded(image[:-1])).startswith("logo: is cut short")
        assert fetch(change(logo=encoded(image + b"\r\n"))["logoUrl"]).content == image + b"\r\n"
    first_line = encodebytes(png(5000)).decode().splitlines()[0]  # What a script gets if it reads one line of `base64`.
    assert refusal(logo=first_line).startswith("logo: is cut short")


def test_the_largest_logo_fits_however_it_is_written(api, change, refusal):
    image = png(200 * 1024)
    url = change(logo=encoded(image))["logoUrl"]

    for text in encodebytes(image).decode(), urlsafe_b64encode(image).decode().rstrip("="), f"data:,{quote(image)}":
        assert change(logo=text)["logoUrl"] == url
    assert api.patch("/settings", raw=json.dumps({"logo": encoded(image)}).replace("/", r"\/")).data["logoUrl"] == url
    assert fetch(change(logo=f"data:image/svg+xml;utf8,{SVG.decode()}")["logoUrl"]).content == SVG
    assert refusal(logo=encoded(png(200 * 1024 + 1))) == "logo: must be at most 200 KB"


def test_what_is_not_an_image_is_refused_with_the_cause(refusal):
    entities = "".join(f'<!ENTITY e{level} "{f"&e{level - 1};" * 10}">' for level in range(1, 12))
    endless = f'<!DOCTYPE svg [<!ENTITY e0 "{"a" * 1000}">{entities}]>'.encode() + SVG.replace(b"<path", b"&e11;<path")
    for content, cause in (
        (b"%PDF-1.7", "must be a PNG"),
        (b"<html>" + SVG + b"</html>", "must be a PNG"),
        (b"<svg><g/></svg>", "needs xmlns="),
        (SVG[:-6], "is not valid SVG"),
        (b'<?xml version="1.0" encoding="nothing"?>' + SVG, "is not valid SVG"),
        (endless, "is not valid SVG"),
    ):
        assert refusal(logo=encoded(content)).startswith(f"logo: {cause}")
    for text in "https://shop.example/logo.png", SVG.decode(), "東京":
        assert "in base64 or as a data URL" in refusal(logo=text)


def test_a_logo_is_public_cacheable_and_sandboxed_for_as_long_as_it_is_the_tenants(change, tenant, pages):
    old, url = change(logo=encoded(png()))["logoUrl"], change(logo=encoded(SVG))["logoUrl"]
    assert url.startswith(settings.PUBLIC_URL)

    served = pages.client.get(urlsplit(url).path)

    assert served["Cache-Control"] == "public, max-age=31536000, immutable"
    assert (served.get("Vary"), served.cookies, served["X-Content-Type-Options"]) == (None, {}, "nosniff")
    assert served["Content-Security-Policy"].startswith("sandbox; default-src 'none';")
    assert (fetch(old).content, fetch(old)["Cache-Control"]) == (SVG, "public, max-age=3600")
    change(logo=None)
    assert (fetch(old).status_code, fetch(old).get("Cache-Control")) == (404, None)
    change(logo=encoded(SVG))
    delete_tenant(tenant)
    assert fetch(url).status_code == 404


def test_a_page_gets_the_tenants_icon_colour_and_mark(change, tenant):
    def rendered(part):
        return render_to_string(f"brand/{part}.html", {"tenant": tenant})

    rename_tenant(tenant, "<Shop>")
    tenant.refresh_from_db()
    [icon] = re.findall('href="(.*?)"', rendered("head"))
    assert "".join(ElementTree.fromstring(unquote(icon.removeprefix("data:image/svg+xml,"))).itertext()) == "<"
    assert ("&lt;Shop&gt;" in rendered("mark"), "<img" in rendered("mark")) == (True, False)

    change(brandColor="#0b5c8a", logo=encoded(SVG))

    icon, stylesheet = re.findall('href="(.*?)"', rendered("head"))
    assert (fetch(icon).content, f'<img src="{icon}"' in rendered("mark")) == (SVG, True)
    assert "--accent: light-dark(#0b5c8a, " in fetch(stylesheet).text  # It is readable on white as it is.


def test_any_colour_keeps_aa_contrast_with_the_real_stylesheet():
    def tokens(css):
        return {name: pair for name, *pair in re.findall(r"--([\w-]+): light-dark\(#(\w+), #(\w+)\)", css)}

    def luminance(color):
        parts = [byte / 255 for byte in bytes.fromhex(color)]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    client = Client()
    usual = tokens(client.get("/static/dashboard/style.css").getvalue().decode())
    pairs = [("accent", other) for other in ("page", "surface", "sunken", "accent-soft", "on-accent")]
    pairs += [("text", "accent-soft"), ("muted", "accent-soft")]
    for color in map("".join, product(("00", "33", "80", "cc", "ff"), repeat=3)):
        own = tokens(client.get(f"/brand/{color}.css").text)
        assert own.keys() == {"accent", "accent-soft", "on-accent"}
        for pair, scheme in product(pairs, (0, 1)):
            darker, lighter = sorted(luminance((usual | own)[name][scheme]) for name in pair)
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (color, pair, scheme)
