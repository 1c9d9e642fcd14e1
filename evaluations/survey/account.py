"""The ordinary user who runs everything. Their account, and the system files that differ, exist only in here."""

import contextlib
import os
import resource
import shutil
import signal
import stat
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .errors import SurveyError
from .network import SYSTEM_AUTHORITIES, Authority
from .servers import home_in, project_in

NAME, ID = "surveyor", 61234
Stream = IO[bytes] | int


class Account:
    def __init__(self, work: Path, authority: Authority) -> None:
        self.home, self.project = home_in(work), project_in(work)
        if not is_open_to_all(work):
            raise SurveyError(f"an ordinary user cannot enter {work}. Choose another folder with --work")
        folders = [folder for folder in os.environ["PATH"].split(":") if is_open_to_all(Path(folder))]
        self.variables = {
            "HOME": str(self.home),
            "USER": NAME,
            "LOGNAME": NAME,
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "PATH": ":".join([str(self.home / ".cargo/bin"), *folders]),
        } | dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"], str(SYSTEM_AUTHORITIES))
        additions = {
            "/etc/passwd": f"{NAME}:x:{ID}:{ID}::{self.home}:/bin/bash\n",
            "/etc/group": f"{NAME}:x:{ID}:\n",
            str(SYSTEM_AUTHORITIES): authority.certificate.read_text(),
        }
        files = {path: Path(path).read_text() + text for path, text in additions.items()}
        (work / "etc").mkdir(exist_ok=True)
        for path, text in (files | {"/etc/resolv.conf": "nameserver 127.0.0.1\n"}).items():
            copy = work / "etc" / Path(path).name
            copy.write_text(text)
            subprocess.run(["mount", "--bind", copy, path], check=True)
        for scratch in ["/tmp", "/dev/shm"]:
            subprocess.run(["mount", "--types", "tmpfs", "tmpfs", scratch], check=True)

    @contextlib.contextmanager
    def start(
        self,
        command: list[str],
        streams: tuple[Stream, Stream, Stream],
        variables: dict[str, str] | None = None,
        folder: Path | None = None,
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Runs a command in a session of its own, whose process group is killed at the end."""
        if not shutil.which(command[0], path=self.variables["PATH"]):
            raise SurveyError(f"{command[0]} must be on PATH, in a folder that an ordinary user can enter")
        stdin, stdout, stderr = streams
        process = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=self.variables | (variables or {}),
            cwd=folder or self.project,
            user=ID,
            group=ID,
            extra_groups=[],
            start_new_session=True,
        )
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def run(
        self, command: list[str], variables: dict[str, str] | None = None, folder: Path | None = None
    ) -> tuple[int, str]:
        """Returns a command's exit status, and all that it printed."""
        with self.start(
            command, (subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT), variables, folder
        ) as process:
            output = process.communicate()[0]
        return process.returncode, output.decode(errors="replace")

    def run_script(self, script: str, folder: Path, variables: dict[str, str] | None = None) -> None:
        status, output = self.run(["bash", "-ec", script], variables, folder)
        if status != 0:
            raise SurveyError(f"this script of a setup failed:\n{script}\n{output}")


def is_open_to_all(folder: Path) -> bool:
    return folder.is_dir() and all(step.stat().st_mode & stat.S_IXOTH for step in [folder, *folder.parents])


def give_to_user(*paths: Path) -> None:
    subprocess.run(["chown", "--recursive", "--no-dereference", f"{ID}:{ID}", *paths], check=True)


@dataclass
class Cost:
    seconds: float = 0
    processor_seconds: float = 0

    @contextlib.contextmanager
    def measure(self) -> Iterator[None]:
        """Adds the time of a step, and the processor time of the commands that end during it."""
        began, used = time.monotonic(), children_processor_seconds()
        yield
        self.seconds += time.monotonic() - began
        self.processor_seconds += children_processor_seconds() - used


def children_processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
