"""Refuses, and records, any use of the network beyond loopback.

Clients swallow some errors, so refusing is not enough: each refusal is appended to the file that
`QEXEC_TEST_REFUSALS` names, and the test fails if that file is not empty.
"""

import ipaddress
import os
import socket
import sys
from pathlib import Path

VARIABLE = "QEXEC_TEST_REFUSALS"


def install():
    sys.addaudithook(audit)


def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        sock, address = arguments
        internet = sock.family in (socket.AF_INET, socket.AF_INET6)
        host = address[0] if internet and address else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if host and not is_own(os.fsdecode(host)):
        with Path(os.environ[VARIABLE]).open("a") as record:
            record.write(f"{event} {host}\n")
        raise OSError(f"The tests may not reach {host}.")


def is_own(host):
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("localhost", socket.gethostname())
    return address.is_loopback or address.is_unspecified
