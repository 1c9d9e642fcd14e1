"""Runs the official conformance suite through Toolweir. Usage: run.py [server|client [REVISION [SUITE OPTIONS]]]"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from harness import TOOLS, home, relay

HERE = Path(__file__).resolve().parent
REVISIONS = ["2025-11-25", "2026-07-28"]
UNSCORED = ["http-header-validation", "http-custom-header-server-validation"]


def suite(*args: str) -> bool:
    print("conformance", *args, flush=True)
    node = TOOLS / "node_modules/node/bin/node"
    return subprocess.run([node, TOOLS / "node_modules/.bin/conformance", *args]).returncode == 0


def selection(name: str, revision: str, options: list[str]) -> list[str]:
    """Each scenario that is known to fail is in a baseline with its reason. The suite fails if one of them passes."""
    baseline = HERE / f"expected-failures/{name}.yml"
    known = ["--expected-failures", str(baseline)] if baseline.exists() else []
    return ["--spec-version", revision, *options] if options else ["--requirements", revision, *known]


def as_server(revision: str, options: list[str]) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = TOOLS / "sdk/examples/servers/everything-server/mcp_everything_server/server.py"
    command = [sys.executable, script, "--port", str(port)]
    upstreams = {
        "2025-11-25": relay(port, lambda head, body: (head + body).replace(b"server/discover", b"server/unknown_")),
        "2026-07-28": f"http://127.0.0.1:{port}/mcp",
    }
    outcomes = []
    for era in os.environ.get("UPSTREAM_ERAS", " ".join(REVISIONS)).split():
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as fixture:
            try:
                with home(upstreams[era]) as toolweir:
                    while fixture.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                        time.sleep(0.2)
                    print(f"The upstream speaks {era}.", toolweir.review().splitlines()[-1])
                    with toolweir.serving() as url:
                        outcomes.append(
                            suite("server", "--url", url, *selection(f"{revision}-to-{era}", revision, options))
                        )
                        if revision == era == REVISIONS[1] and not options:
                            outcomes += [suite("server", "--url", url, "--scenario", name) for name in UNSCORED]
            finally:
                fixture.kill()
    return all(outcomes)


def as_client(revision: str, options: list[str]) -> bool:
    # The suite starts all scenarios at once, and its mock servers then answer too late for the gateway's own timeouts.
    # The lock makes them take turns. The suite's timeout includes the wait for it.
    command = f"flock --close {TOOLS / 'turn.lock'} {sys.executable} {HERE / 'as_client.py'}"
    runs = [selection(f"client-{revision}", revision, options)]
    if revision == REVISIONS[1] and not options:
        runs += [["--scenario", f"auth/client-credentials-{proof}"] for proof in ["basic", "jwt"]]
    return all([suite("client", "--command", command, "--timeout", "900000", *chosen) for chosen in runs])


roles = [as_server if role == "server" else as_client for role in sys.argv[1:2] or ["server", "client"]]
sys.exit(not all([role(revision, sys.argv[3:]) for role in roles for revision in sys.argv[2:3] or REVISIONS]))
