"""The policy alone. Nothing here opens a socket."""

from ipaddress import ip_network

import pytest

from notifykit.core.net.guard import Blocked, check_literal

NOT_PUBLIC = """
    127.0.0.1 127.0.0.1. 127.1 0x7f.1 0x7f000001 2130706433 0177.0.0.1 0 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255
    192.168.1.1 100.64.0.1 169.254.169.254 168.63.129.16 100.100.100.200 192.0.0.192 198.18.0.1 203.0.113.9 224.0.0.1
    240.0.0.1 255.255.255.255 :: ::1 [::1] ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::7f00:1 ::ffff:0:7f00:1 64:ff9b::7f00:1
    64:ff9b:1::1 2002:7f00:1:: 2001:0:4136:e378:8000:63bf:3fff:fdd2 2001:db8::1 fc00::1 fd00:ec2::254 fe80::1
    fe80::1%eth0 fec0::1 ff02::1
"""
PUBLIC = "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1111 2001:4860::8888 ::ffff:8.8.8.8 64:ff9b::808:808 shop.example"


@pytest.fixture(autouse=True)
def allow(settings):
    def allow(*networks):
        settings.ALLOWED_NETWORKS = [ip_network(network) for network in networks]

    allow()
    return allow


def passes(host, *, plain=False):
    try:
        check_literal(host, plain=plain)
    except Blocked:
        return False
    return True


@pytest.mark.parametrize("host", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused_however_it_is_written(host):
    with pytest.raises(Blocked, match="NOTIFYKIT_ALLOWED_NETWORKS"):
        check_literal(host, plain=False)


@pytest.mark.parametrize("host", PUBLIC.split())
def test_a_public_host_passes_with_tls_and_not_without(host):
    assert passes(host)
    assert not passes(host, plain=True)


def test_allowing_a_network_opens_that_network_alone(allow):
    allow("10.0.0.0/24")

    assert passes("10.0.0.7", plain=True)
    assert passes("::ffff:10.0.0.7", plain=True)
    assert passes("a_container", plain=True)
    assert not passes("10.0.1.7")
    assert not passes("8.8.8.8", plain=True)


@pytest.mark.parametrize("host", ["169.254.169.254", "100.100.100.200", "fd00:ec2::254"])
def test_a_metadata_service_stays_closed_unless_it_is_allowed_by_its_own_address(allow, host):
    allow("0.0.0.0/0", "::/0")
    assert not passes(host)

    allow(host)
    assert passes(host)
