"""Puts qexec's waits on the stand-in's virtual clock, so that an hour's queue takes no time."""

import json
from types import SimpleNamespace
from urllib.request import urlopen

from qexec.providers import pacing


def link(wait, patch=setattr):
    """`wait` moves the clock on by some seconds, and gives the time."""
    patch(pacing, "time", SimpleNamespace(sleep=wait, time=lambda: wait(0)))


def remote_wait(url):
    def wait(seconds):
        with urlopen(f"{url}/clock", json.dumps({"seconds": seconds}).encode()) as reply:
            return json.load(reply)

    return wait
