"""Reads the command line, and runs the survey in namespaces of its own."""

import argparse
import os
import socket
import subprocess
import sys
from pathlib import Path

from . import registries, run
from .errors import SurveyError
from .servers import load_servers

HERE = Path(__file__).parent
NAMESPACES = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/survey", description="docs/survey.md explains the method.")
    parser.add_argument("servers", type=Path, help="a JSON file with each server's entry and one call")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="survey only these servers")
    parser.add_argument("--toolweir", type=Path, default=HERE.parents[1] / "target/debug/toolweir", metavar="FILE")
    parser.add_argument("--setups", type=Path, default=HERE / "setups", metavar="FOLDER", help="holds each NAME.toml")
    parser.add_argument(
        "--work", type=Path, default=Path("/var/tmp/toolweir-survey"), metavar="FOLDER", help="for homes and results"
    )
    parser.add_argument("--redo", nargs="+", choices=["direct", "init"], default=[], help="repeat these steps too")
    parser.add_argument("--cold", action="store_true", help="with --redo: delete those steps' packages first")
    parser.add_argument("--direct-only", action="store_true", help="do not run Toolweir")
    parser.add_argument("--profiles", action="store_true", help="leave the built-in profiles on")
    parser.add_argument("--no-classes", action="store_true", help="do not compare classes with the labels")
    parser.add_argument("--relay", type=int, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    work = arguments.work.resolve()
    servers = load_servers(arguments.servers, arguments.setups, work)
    if unknown := [name for name in arguments.only or [] if name not in servers]:
        raise SurveyError(f"{arguments.servers} has no server named {', '.join(unknown)}")
    if arguments.relay is None:
        return enter_namespaces(work)
    options = run.Options(
        work=work,
        names=arguments.only or list(servers),
        toolweir=None if arguments.direct_only else arguments.toolweir,
        redo=arguments.redo,
        is_cold=arguments.cold,
        has_profiles=arguments.profiles,
        checks_classes=not arguments.no_classes,
    )
    return run.survey(servers, options, registries.Relay(socket.socket(fileno=arguments.relay)))


def enter_namespaces(work: Path) -> int:
    """Runs this program again inside the namespaces, and stays outside to connect it to the registries."""
    if os.geteuid() != 0:
        raise SurveyError("run it as root. It makes namespaces, and then runs everything as an ordinary user")
    if work.is_relative_to("/tmp"):
        raise SurveyError("choose a --work folder outside /tmp, since the servers get a /tmp of their own")
    outside, inside = socket.socketpair(type=socket.SOCK_SEQPACKET)
    registries.serve(outside)
    command = [*NAMESPACES, sys.executable, "-B", "-m", "survey", *sys.argv[1:], "--relay", str(inside.fileno())]
    return subprocess.run(command, pass_fds=[inside.fileno()]).returncode


try:
    sys.exit(main())
except SurveyError as error:
    print(f"survey: {error}.", file=sys.stderr)
    sys.exit(2)
