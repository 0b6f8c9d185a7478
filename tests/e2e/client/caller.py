"""A program that spools numbered emails from two threads in each of three processes, and then flushes."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from notifykit_client import Email, NotifyKit, Spool

url, key, path, campaign, count = sys.argv[1:]
spool = Spool(NotifyKit(url, key), path)


def send_all(name):
    for number in range(int(count)):
        spool.send(Email(to="ada@example.com", subject=f"{name} {number}", text="Hello.", campaign=campaign))


def work():
    with ThreadPoolExecutor() as threads:
        list(threads.map(send_all, [f"{os.getpid()}a", f"{os.getpid()}b"]))
    assert spool.flush(60)


if int(count):
    for _ in range(2):
        if os.fork() == 0:
            work()
            sys.exit()
    work()
    assert [os.wait()[1], os.wait()[1]] == [0, 0]
else:
    assert spool.flush(60)
