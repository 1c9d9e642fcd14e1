"""The user's two homes, one with Toolweir and one without. Each in turn is mounted at the same path."""

import base64
import contextlib
import hashlib
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .account import Account, give_to_user
from .network import Authority
from .servers import Server

# A reset keeps these, so that a step can be repeated without installing anything again.
PACKAGES = [".npm", ".cache/uv", ".local/share/uv", ".local/state/toolweir/packages"]
TOOLWEIR = ".cargo/bin/toolweir"


class Home:
    def __init__(self, folder: Path, account: Account) -> None:
        self.folder, self.account = folder, account

    @contextlib.contextmanager
    def mounted(self) -> Iterator[None]:
        self.folder.mkdir(exist_ok=True)
        self.account.home.mkdir(exist_ok=True)
        subprocess.run(["mount", "--bind", self.folder, self.account.home], check=True)
        try:
            yield
        finally:
            subprocess.run(["umount", "--lazy", self.account.home], check=True)

    def reset(self, source: Path) -> None:
        """Makes all but the packages equal to `source`."""
        mirror(source, self.folder)

    def save(self, target: Path) -> None:
        mirror(self.folder, target)

    def megabytes(self) -> float:
        """The disk that it takes, without Toolweir itself. A file with several names counts once."""
        usage = subprocess.check_output(["du", "-sk", f"--exclude={self.folder / TOOLWEIR}", self.folder])
        return int(usage.split()[0]) / 1024


def mirror(source: Path, target: Path) -> None:
    kept = [f"--filter=-sr /{path}" for path in [*PACKAGES, TOOLWEIR]]
    # A kept folder's parents cannot be deleted, which rsync says on its standard output.
    command = ["rsync", "--archive", "--checksum", "--delete", *kept, f"{source}/", str(target)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def lay_fixtures(folder: Path, servers: list[Server], account: Account, authority: Authority) -> None:
    """Writes the home as it is before any server has run: a git project, and the setups' files."""
    remove(folder)
    project = folder / account.project.relative_to(account.home)
    project.mkdir(parents=True)
    (folder / ".gitconfig").write_text("[user]\nname = Surveyor\nemail = surveyor@example.com\n")
    (project / "README.md").write_text("# Shop\n")
    certificate = base64.b64encode(authority.certificate.read_bytes()).decode()
    for server in servers:
        for path, text in server.setup.files.items():
            place_in(folder, path, account).write_text(text.replace("@AUTHORITY@", certificate))
    give_to_user(folder)
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2026-01-01T00:00:00Z")
    commit = "git init --quiet --initial-branch main; git add --all; git commit --quiet --message 'Start the shop'"
    account.run_script(commit, project, dates | {"HOME": str(folder)})


def generate_fixtures(folder: Path, servers: list[Server], account: Account, cache: Path) -> None:
    """Adds the files that a program must write. Each script runs once, in a home that is thrown away."""
    for server in servers:
        for path, script in server.setup.generate.items():
            made = cache / hashlib.sha256(f"{path}\n{script}".encode()).hexdigest()[:16]
            if not made.exists():
                scratch = Home(cache / "home", account)
                remove(scratch.folder)
                place_in(scratch.folder, path, account)
                give_to_user(scratch.folder)
                with scratch.mounted():
                    account.run_script(script, account.home, {"OUT": path})
                place_in(scratch.folder, path, account).rename(made)
                remove(scratch.folder)
            subprocess.run(["cp", "--archive", "-T", made, place_in(folder, path, account)], check=True)
    give_to_user(folder)


def place_in(folder: Path, path: str, account: Account) -> Path:
    """Where a path in the user's home lies in `folder`. The folders that lead to it are made."""
    place = folder / Path(path).relative_to(account.home)
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
