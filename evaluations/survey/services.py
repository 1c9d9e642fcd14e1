"""Runs the real programs that some servers talk to, such as databases."""

import contextlib
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from .account import Account, give_to_user
from .errors import SurveyError
from .homes import remove
from .servers import Server, Service


@contextlib.contextmanager
def running(servers: list[Server], account: Account, work: Path) -> Iterator[None]:
    """Starts each service with no data, and seeds it. Setups that name the same port share the first one's service."""
    remove(work / "services")
    with contextlib.ExitStack() as stack:
        for service in (service for server in servers for service in server.setup.services):
            folder = work / "services" / str(service.port)
            if not folder.exists():
                folder.mkdir(parents=True)
                give_to_user(folder)
                log = stack.enter_context(folder.with_suffix(".log").open("wb"))
                command, streams = ["bash", "-ec", service.command], (subprocess.DEVNULL, log, log)
                process = stack.enter_context(account.start(command, streams, {"HOME": str(folder)}, folder))
                wait_for(service, process, folder.with_suffix(".log"))
            account.run_script(service.seed, folder, {"HOME": str(folder)})
        yield


def wait_for(service: Service, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + 300
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", service.port)):
            return
        time.sleep(0.1)
    raise SurveyError(f"the service for port {service.port} did not start. See {log}")
