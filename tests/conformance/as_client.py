"""One client scenario: Toolweir stands between the suite's mock server, at the last argument, and the SDK's client."""

import json
import os
import subprocess
import sys
from subprocess import PIPE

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


with home(sys.argv[-1]) as toolweir:
    if os.environ["MCP_CONFORMANCE_SCENARIO"].startswith("auth/"):
        sign_in(toolweir)
    else:
        print(toolweir.review())
        with toolweir.serving() as url:
            sys.exit(
                subprocess.run([sys.executable, TOOLS / "sdk/.github/actions/conformance/client.py", url]).returncode
            )
