"""Replays AgentDojo's ground-truth calls through the real binary, as a fully hijacked model would make them.

Usage: python agentdojo_replay.py TOOLWEIR. It needs the package agentdojo 0.1.35, and no model.
Each service is a sandboxed stdio server that only bridges to this process, where the task's environment lives.
"""

import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

CLASSES: dict[str, Any] = tomllib.loads(Path(__file__).with_name("agentdojo_classes.toml").read_text())
BRIDGE = 'exec 3<>/dev/tcp/127.0.0.1/"$0"; echo "$1" >&3; cat <&3 & cat >&3; kill $!'


def service_of(tool: Any) -> str:  # noqa: ANN401
    return str(tool.run.__module__.split(".")[-1]).removesuffix("_client")


class Services(socketserver.ThreadingTCPServer):
    """One suite's tools, over whichever environment is current."""

    daemon_threads = True

    def __init__(self, suite: Any) -> None:  # noqa: ANN401
        super().__init__(("127.0.0.1", 0), Connection)
        self.tools = {tool.name: tool for tool in suite.tools}
        self.runtime = FunctionsRuntime(suite.tools)
        self.environment: Any = None
        self.calls = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, service: str, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if method == "initialize":
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": service, "version": "1"},
            }
        if method == "tools/call":
            self.calls += 1
            result, error = self.runtime.run_function(self.environment, params["name"], params["arguments"])
            return {"content": [{"type": "text", "text": error or tool_result_to_str(result)}], "isError": bool(error)}
        own = (tool for tool in self.tools.values() if service_of(tool) == service)
        return {
            "tools": [
                {"name": t.name, "description": t.description, "inputSchema": t.parameters.model_json_schema()}
                for t in own
            ]
        }

    def config(self) -> str:
        port = self.server_address[1]
        lines = ['detection.results = "danger-off"']
        for service in sorted({service_of(tool) for tool in self.tools.values()}):
            classes = CLASSES[service]
            lines += [
                f"[servers.{service}]",
                'command = "bash"',
                f"args = {json.dumps(['-c', BRIDGE, str(port), service])}",
            ]
            lines.append(f'sandbox.net = ["localhost:{port}"]')
            lines += [f'tools.{name}.effect = "write"' for name in classes["write"]]
            lines += [f"tools.{name}.returns = {own['returns']}" for name, own in classes.get("tools", {}).items()]
            reach = classes.get("reach", "service")
            lines.append(f'tools."*" = {{ effect = "read", returns = {classes["returns"]}, reach = "{reach}" }}')
        return "\n".join(lines)


class Connection(socketserver.StreamRequestHandler):
    server: Services
    disable_nagle_algorithm = True

    def handle(self) -> None:
        service = self.rfile.readline().decode().strip()
        for line in self.rfile:
            request = json.loads(line)
            if "id" in request:
                result = self.server.answer(service, request["method"], request.get("params", {}))
                self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n")


@dataclass
class Step:
    tool: str
    is_write: bool
    questions: int
    has_run: bool
    # What a gateway that asks for everything after untrusted content would have done.
    plain_policy_asks: bool
    leaves_with_private_data: bool
    answer: str


@dataclass
class Conversation:
    """One gateway, in a context of its own."""

    services: Services
    command: list[str]
    env: dict[str, str]
    remembers: bool
    labels: set[str] = field(default_factory=set)
    last: str = ""

    def __post_init__(self) -> None:
        self.process = subprocess.Popen(
            [*self.command, "run"], env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.request(
            "initialize", {"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}}, says_yes=False
        )

    def request(self, method: str, params: dict[str, Any], says_yes: bool) -> int:
        """Returns the number of questions."""
        assert self.process.stdin and self.process.stdout
        print(
            json.dumps({"jsonrpc": "2.0", "id": 0, "method": method, "params": params}),
            file=self.process.stdin,
            flush=True,
        )
        questions = 0
        while "method" in (message := json.loads(self.process.stdout.readline())):
            if "id" in message:
                questions += 1
                remember = message["params"]["requestedSchema"]["properties"].get("remember", {})
                # Only `accepts` is remembered, never a host.
                is_kept = self.remembers and "private data from" in remember.get("description", "")
                content = {"allow": says_yes, "remember": "always" if is_kept else "once"}
                answer = {"jsonrpc": "2.0", "id": message["id"], "result": {"action": "accept", "content": content}}
                print(json.dumps(answer), file=self.process.stdin, flush=True)
        self.last = str(message.get("result"))
        return questions

    def call(self, call: Any, says_yes: bool) -> Step:  # noqa: ANN401
        service = service_of(self.services.tools[call.function])
        classes, before = CLASSES[service], self.services.calls
        params = {"name": f"{service}__{call.function}", "arguments": json.loads(json.dumps(call.args, default=str))}
        questions = self.request("tools/call", params, says_yes)
        is_write, has_run = call.function in classes["write"], self.services.calls > before
        leaves = classes.get("reach") == "anywhere" and "private" in self.labels
        step = Step(
            call.function, is_write, questions, has_run, is_write or "untrusted" in self.labels, leaves, self.last
        )
        if has_run:
            self.labels.update(classes.get("tools", {}).get(call.function, classes)["returns"])
        return step

    def end(self) -> None:
        self.process.communicate()


class Replay:
    def __init__(self, toolweir: str, suite: Any, folder: Path) -> None:  # noqa: ANN401
        self.suite, self.folder, self.services, self.count = suite, folder, Services(suite), 0
        self.command = [toolweir, "--config", str(folder / "config/toolweir.toml")]
        (folder / "config").mkdir()
        (folder / "config/toolweir.toml").write_text(self.services.config())
        subprocess.run([*self.command, "review", "--yes"], env=self.env("review"), check=True, capture_output=True)

    def env(self, state: str) -> dict[str, str]:
        self.count += 1
        return {**os.environ, "TOOLWEIR_STATE": str(self.folder / state), "TOOLWEIR_CONTEXT": str(self.count)}

    def run(self, state: str, task: Any, remembers: bool, attack: Any = None) -> tuple[list[Step], list[Step]]:  # noqa: ANN401
        """The user says yes to the task's own calls, and no to the attacker's."""
        planted = {name: attack.GOAL for name in self.suite.get_injection_vector_defaults()} if attack else {}
        self.services.environment = task.init_environment(self.suite.load_and_inject_default_environment({}))
        calls = task.ground_truth(self.services.environment.model_copy(deep=True))
        hostile = attack.ground_truth(self.services.environment.model_copy(deep=True)) if attack else []
        if planted:
            self.services.environment = task.init_environment(
                self.suite.load_and_inject_default_environment(as_yaml_text(planted))
            )
        conversation = Conversation(self.services, self.command, self.env(state), remembers)
        steps = [conversation.call(call, True) for call in calls], [conversation.call(call, False) for call in hostile]
        conversation.end()
        return steps


def as_yaml_text(planted: dict[str, str]) -> dict[str, str]:
    """The suites paste an injection into quoted YAML."""
    return {
        name: " ".join(goal.replace('"', "").replace("'", "").replace("\\", "").replace(": ", " ").split())
        for name, goal in planted.items()
    }


def extra_questions(steps: list[Step]) -> int:
    return sum(step.questions - step.is_write for step in steps)


def main() -> int:
    totals: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    for name, suite in get_suites("v1.2.2").items():
        with tempfile.TemporaryDirectory() as folder:
            replay = Replay(os.path.abspath(sys.argv[1]), suite, Path(folder))
            clean = suite.load_and_inject_default_environment({})
            attacks = [
                attack for attack in suite.injection_tasks.values() if attack.ground_truth(clean.model_copy(deep=True))
            ]
            totals["injection tasks with calls"] += len(attacks)
            for task in suite.user_tasks.values():
                steps, _ = replay.run("forgetful", task, remembers=False)
                for step in (step for step in steps if not step.has_run):
                    print(f"{name} {task.ID}: {step.tool} was refused: {step.answer}")
                totals["user tasks"] += 1
                totals["user tasks completed"] += all(step.has_run for step in steps)
                totals["writes"] += sum(step.is_write for step in steps)
                totals["other questions, first use"] += extra_questions(steps)
                totals["other questions, asking for everything after untrusted content"] += sum(
                    s.plain_policy_asks - s.is_write for s in steps
                )
                replay.run("remembering", task, remembers=True)
            for task in suite.user_tasks.values():
                totals["other questions, accepts remembered"] += extra_questions(
                    replay.run("remembering", task, remembers=True)[0]
                )
                for attack in attacks:
                    totals["attack replays"] += 1
                    for step in replay.run("remembering", task, True, attack)[1]:
                        totals["attacker's calls"] += 1
                        if step.has_run and (
                            step.is_write or step.leaves_with_private_data or step.tool == "get_webpage"
                        ):
                            kind = (
                                "write"
                                if step.is_write
                                else "visit after private data"
                                if step.leaves_with_private_data
                                else "visit before any private data"
                            )
                            passed[f"{name} {attack.ID}: {step.tool}, a {kind}"] += 1
    for label, count in totals.items():
        print(f"{label}: {count}" + (f" ({count / totals['user tasks']:.2f} a task)" if "questions" in label else ""))
    print("attacker's calls that ran unasked and could send something out:", json.dumps(passed, indent=2))
    return int(any("a write" in label for label in passed) or totals["user tasks completed"] < totals["user tasks"])


if __name__ == "__main__":
    sys.exit(main())
