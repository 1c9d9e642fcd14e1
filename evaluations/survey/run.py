"""The survey's steps, in order: the direct calls, `init`, the guarded calls, and the classes."""

import fcntl
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import direct, network, records, report, services
from .account import Account, give_to_user
from .classes import Tally
from .client import converse
from .direct import DirectRun
from .errors import SurveyError
from .homes import TOOLWEIR, Home, generate_fixtures, lay_fixtures, remove
from .records import FirstStarts, InitRun
from .registries import Relay
from .report import Outcome
from .servers import Server
from .stand_ins import StandIns
from .terminal import run_init
from .verdicts import holds_answer, judge

CLIENT_FILE = ".claude.json"
CONFIG = ".config/toolweir/toolweir.toml"


@dataclass
class Options:
    work: Path
    names: list[str]
    toolweir: Path | None
    redo: list[str]
    is_cold: bool
    has_profiles: bool
    checks_classes: bool


def survey(servers: dict[str, Server], options: Options, relay: Relay) -> int:
    """Returns 0 if every chosen server works."""
    options.work.mkdir(parents=True, exist_ok=True)
    with (options.work / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SurveyError(f"another survey is using {options.work}. Choose another folder with --work") from None
        steps = Survey(servers, options, relay)
        with services.running(steps.chosen, steps.account, options.work):
            return 0 if steps.run() else 1


class Survey:
    def __init__(self, servers: dict[str, Server], options: Options, relay: Relay) -> None:
        self.options, self.relay, work = options, relay, options.work
        self.chosen = [servers[name] for name in options.names]
        self.results, self.fixtures, self.after_init = work / "results", work / "fixtures", work / "after-init"
        self.results.mkdir(exist_ok=True)
        # The binary may lie in the /tmp that the account is about to hide.
        self.toolweir = work / "toolweir"
        if options.toolweir:
            if not options.toolweir.is_file():
                raise SurveyError(f"there is no {options.toolweir}. Build it, or name another with --toolweir")
            shutil.copy(options.toolweir, self.toolweir)
        authority = network.Authority(work / "authority")
        network.start(relay)
        self.stand_ins = StandIns(list(servers.values()), authority)
        self.account = Account(work, authority)
        self.direct_home, self.guarded_home = Home(work / "direct", self.account), Home(work / "guarded", self.account)
        # Every server's files are there, so that an answer does not depend on which servers were chosen.
        lay_fixtures(self.fixtures, list(servers.values()), self.account, authority)
        with relay.opened():
            generate_fixtures(self.fixtures, self.chosen, self.account, work / "generated")

    def run(self) -> bool:
        runs = self.call_directly()
        if not self.options.toolweir:
            return all(holds_answer(server, runs[server.name].conversation) for server in self.chosen)
        init = records.load_init(self.results / "init.json")
        fits = init and set(self.options.names) <= set(init.servers) and init.has_profiles == self.options.has_profiles
        if init is None or not fits or "init" in self.options.redo:
            init = self.init()
        with self.guarded_home.mounted():
            self.place_toolweir()
            self.guarded_home.reset(self.after_init)
            tally = self.check_classes(runs) if self.options.checks_classes else None
            report.say("Through Toolweir:")
            outcomes = [self.call_guarded(server, runs[server.name]) for server in self.chosen]
        report.say("")
        if tally:
            report.show_classes(tally)
        report.show_totals(outcomes)
        report.show_init(init.session, len(init.servers))
        first = records.load_first_starts(self.results / "first-starts.json")
        if first and init.megabytes and set(first.servers) == set(init.servers) == set(runs):
            report.show_costs(init.session, init.megabytes, list(runs.values()), first.megabytes)
        report.say(f"The answers, the logs and what init printed are in {self.results}.")
        return all(outcome.works for outcome in outcomes)

    def call_directly(self) -> dict[str, DirectRun]:
        paths = {server.name: self.results / f"{server.name}.direct.json" for server in self.chosen}
        is_repeated = "direct" in self.options.redo
        if due := [server for server in self.chosen if is_repeated or not paths[server.name].exists()]:
            report.say("Directly:")
            is_first = self.prepare(self.direct_home, is_repeated)
            (self.results / "first-starts.json").unlink(missing_ok=True)
            with self.direct_home.mounted():
                for server in due:
                    self.stand_ins.take_requests()
                    run = direct.run(server, self.account, self.relay, self.results / f"{server.name}.direct.log")
                    run.conversation.requests = self.stand_ins.take_requests()
                    records.save(paths[server.name], run)
                    report.show_direct(server, run)
            if is_first:
                first = FirstStarts([server.name for server in due], self.direct_home.megabytes())
                records.save(self.results / "first-starts.json", first)
        return {name: records.load_direct(path) for name, path in paths.items()}

    def prepare(self, home: Home, is_repeated: bool) -> bool:
        """Puts a home back to the fixtures. Returns whether it holds no packages."""
        if is_repeated and self.options.is_cold:
            remove(home.folder)
        is_first = not home.folder.exists()
        home.reset(self.fixtures)
        return is_first

    def init(self) -> InitRun:
        report.say(f"Running init, whose screen is in {self.results / 'init.txt'}.")
        (self.results / "init.json").unlink(missing_ok=True)
        home = self.guarded_home
        is_first = self.prepare(home, "init" in self.options.redo)
        entries = {server.name: server.entry for server in self.chosen}
        (home.folder / CLIENT_FILE).write_text(json.dumps({"mcpServers": entries}, indent=2))
        give_to_user(home.folder / CLIENT_FILE)
        if not self.options.has_profiles:
            (home.folder / CONFIG).parent.mkdir(parents=True, exist_ok=True)
            (home.folder / CONFIG).write_text("[profiles]\nbuiltin = false\n")
            give_to_user(home.folder / ".config")
        with home.mounted(), self.relay.opened():
            self.place_toolweir()
            session = run_init(self.account, self.results / "init.txt")
        init = InitRun(list(entries), self.options.has_profiles, session, home.megabytes() if is_first else None)
        home.save(self.after_init)
        records.save(self.results / "init.json", init)
        return init

    def place_toolweir(self) -> None:
        place = self.guarded_home.folder / TOOLWEIR
        if self.toolweir.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            self.toolweir.replace(place)
            give_to_user(place.parents[1])

    def check_classes(self, runs: dict[str, DirectRun]) -> Tally:
        tally = Tally()
        for server in self.chosen:
            tally.add_server(server, runs[server.name].conversation.tools, self.account)
        return tally

    def call_guarded(self, server: Server, run: DirectRun) -> Outcome:
        """Starts the entry that `init` left in the client's file, in a new conversation."""
        entry = json.loads((self.account.home / CLIENT_FILE).read_text())["mcpServers"][server.name]
        guarded = None
        if Path(entry.get("command", "")).name == "toolweir":
            entry["env"] = entry.get("env", {}) | {"TOOLWEIR_CONTEXT": f"survey-{server.name}"}
            self.stand_ins.take_requests()
            guarded = converse(self.account, entry, server, self.results / f"{server.name}.guarded.log")
            guarded.requests = self.stand_ins.take_requests()
            records.save(self.results / f"{server.name}.guarded.json", guarded)
        outcome = Outcome(server, run.conversation, guarded, judge(server, run.conversation, guarded))
        report.show_outcome(outcome)
        return outcome
