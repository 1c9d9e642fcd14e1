"""One client scenario: Toolweir stands between the suite's mock server, at the last argument, and the SDK's client."""

import json
import os
import subprocess
import sys
from subprocess import PIPE
from urllib.parse import urlsplit
from urllib.request import urlopen

from harness import TOOLS, Home, home

CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"


def call_first_tool(toolweir: Home) -> str:
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "harness", "version": "1"}}
    requests = [("initialize", opening), ("tools/call", {"name": "test-tool", "arguments": {}})]
    lines = [{"jsonrpc": "2.0", "id": at, "method": name, "params": it} for at, (name, it) in enumerate(requests)]
    # The input stays open until the answer has come, since a gateway soon gives up on a client that has left.
    with subprocess.Popen([toolweir.binary, "run"], env=toolweir.env, stdin=PIPE, stdout=PIPE, text=True) as gateway:
        assert gateway.stdin and gateway.stdout
        print(*map(json.dumps, lines), sep="\n", file=gateway.stdin, flush=True)
        answer = next((line for line in gateway.stdout if json.loads(line).get("id") == 1), "")
        gateway.communicate()
        return answer


def sign_in(toolweir: Home) -> None:
    """Does what a user would: logs in when told to, and gives up after the third time."""
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    toolweir.env["TOOLWEIR_CLIENT_SECRET"] = context.get("client_secret", "")
    for _ in range(3):
        if "toolweir login" not in toolweir.review() + call_first_tool(toolweir):
            return
        outcome = toolweir.run("login", "fixture", "--client-id", context.get("client_id", CLIENT_DOCUMENT))
        if "Signed in" not in outcome:
            sys.exit(outcome)
    print(toolweir.review() + call_first_tool(toolweir))


def act_as_job(toolweir: Home) -> None:
    """The suite's issuer is the one that its server names. A user would know it from having registered there."""
    context, address = json.loads(os.environ["MCP_CONFORMANCE_CONTEXT"]), urlsplit(sys.argv[-1])
    with urlopen(f"http://{address.netloc}/.well-known/oauth-protected-resource{address.path}") as document:
        issuer = json.load(document)["authorization_servers"][0]
    proof = "client_secret" if "client_secret" in context else "private_key"
    toolweir.env["PROOF"] = context.get("client_secret") or context["private_key_pem"]
    settings = {"client_credentials": True, "issuer": issuer, "client_id": context["client_id"], proof: "${PROOF}"}
    with open(toolweir.env["TOOLWEIR_CONFIG"], "a") as config:
        lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        print("[servers.fixture.oauth]", *lines, sep="\n", file=config)
    print(toolweir.review() + call_first_tool(toolweir))


with home(sys.argv[-1]) as toolweir:
    if os.environ["MCP_CONFORMANCE_SCENARIO"].startswith("auth/client-credentials"):
        act_as_job(toolweir)
    elif os.environ["MCP_CONFORMANCE_SCENARIO"].startswith("auth/"):
        sign_in(toolweir)
    else:
        print(toolweir.review())
        with toolweir.serving() as url:
            sys.exit(
                subprocess.run([sys.executable, TOOLS / "sdk/.github/actions/conformance/client.py", url]).returncode
            )
