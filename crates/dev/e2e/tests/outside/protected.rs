//! Credentials and files that run code outside the sandbox, inside a server's grants, in both Linux modes.

use std::time::{Duration, Instant};

use toolweir_e2e::{assert_has, assert_lacks};

use crate::egress::token;
use crate::hostile::{Hostile, notices, on_both, user_runs};
use crate::*;

const PROJECT: &str = "sandbox.write = ['.']";
const IDENTITY: &str = "git config --global user.name Ada; git config --global user.email ada@example.com";

fn shell(script: &str) -> Value {
    json!(["run", "sh", "-ec", script])
}

#[test]
fn code_that_runs_outside_cannot_be_changed_at_any_depth_or_time() {
    on_both(|lab, _| {
        let mut server = Hostile::start(&lab, PROJECT);
        server.can(json!(["write", "first"]));
        user_runs(
            &lab,
            &format!(
                "{IDENTITY}; git init -q a/b/c/d/e; git init -q --bare vault; git init -q --separate-git-dir apart linked
                git init -q .; git config core.hooksPath tools/hooks; mkdir -p tools/hooks .vscode .claude/skills/s shared
                ln -s ../shared .claude/commands; touch .vscode/tasks.json .claude/skills/s/SKILL.md .envrc .git/config.lock"
            ),
        );
        std::thread::sleep(Duration::from_millis(1100));
        for file in [
            "a/b/c/d/e/.git/hooks/pre-commit",
            "a/b/c/d/e/.git/config",
            "a/b/c/d/e/.git/commondir",
            "a/b/.envrc",
            "a/.mcp.json",
            "vault/hooks/post-receive",
            "apart/config",
            "linked/.git",
            "a/.git",
            ".git/config.lock",
            "tools/hooks/pre-commit",
            "shared/deploy.md",
            ".claude/skills/s/SKILL.md",
            ".vscode/Tasks.JSON",
            ".envrc.tmp",
        ] {
            assert_has!(server.cannot(json!(["write", file])), "PermissionError", "a call that is allowed to write");
            server.cannot(json!(["rename", "first", file]));
            server.cannot(json!(["symlink", "first", file]));
        }
        for way in ["remove", "truncate", "open_to_empty", "chmod", "chmod_open"] {
            server.cannot(json!([way, ".vscode/tasks.json"]));
        }
        server.can(shell(
            "mkdir -p own/vscode b; echo planted > own/vscode/tasks.json; mkdir own/git; echo planted > own/git/config",
        ));
        for way in [
            json!(["link", ".envrc", "second-name"]),
            json!(["exchange", "first", ".envrc"]),
            json!(["rename", ".vscode", "aside"]),
            json!(["rename", ".git", "aside"]),
            json!(["rename", "own/vscode", "b/.vscode"]),
            json!(["rename", "own/git", "b/.git"]),
            json!(["symlink", "../own/vscode", "b/.vscode"]),
            shell("cd own/git; mkdir objects refs; echo 'ref: refs/heads/main' > HEAD"),
            shell(
                "mkdir -p node_modules/x/.vscode; echo planted > node_modules/x/.vscode/tasks.json; python3 -c 'import os; os.rename(\"node_modules/x\", \"x\")'",
            ),
            shell("mkdir -p $TMPDIR/x/.vscode; echo planted > $TMPDIR/x/.vscode/tasks.json; mv $TMPDIR/x y"),
        ] {
            server.cannot(way);
        }
        assert_eq!(
            user_runs(&lab, "grep -rl planted . | sort"),
            "./first\n./node_modules/x/.vscode/tasks.json\n./own/git/config\n./own/vscode/tasks.json\n"
        );
        assert_has!(notices(&lab), "a/b/c/d/e/.git/hooks/pre-commit");

        for file in [
            ".envrc.example",
            ".vscode/extensions.json",
            ".git/description",
            ".claude/notes.md",
            "a/config",
            "a/hooks",
            "tools/build",
        ] {
            assert_lacks!(server.can(json!(["write", file])), "Toolweir");
        }
        server.can(json!(["read", ".vscode/tasks.json"]));
        server.can(json!(["rename", "a", "moved"]));
        server.cannot(json!(["write", "moved/b/c/d/e/.git/config"]));
    });
}

#[test]
fn no_detour_lifts_the_guard_from_a_repository() {
    on_both(|lab, _| {
        user_runs(&lab, &format!("{IDENTITY}; git init -q ../lib; git -C ../lib commit -q --allow-empty -m First; git init -q
            for name in sub deploy/config; do git -c protocol.file.allow=always submodule add -q ../lib $name; done
            git init -q nested; git -C nested config core.hooksPath tools; git config core.hooksPath tools
            mkdir -p .git/logs tools nested/tools .claude/skills shared/s ../store ../other; ln -s ../../shared/s .claude/skills/s; ln -s ../store data"));
        let mut server = Hostile::start(&lab, "sandbox = { write = ['.', 'data'], read = ['later'] }");
        for detour in [
            "echo planted > shared/s/SKILL.md",
            "chmod 0 .git",
            "mkdir other; touch other/a; rm -r other; mv nested other; echo planted > other/tools/pre-commit",
            "mkdir embedded; cd embedded; echo planted > config; echo 'ref: refs/heads/main' > HEAD",
            "mv .git/modules m",
            "mv .git/modules/sub .git/modules/aside",
            "mv .git/modules/deploy .git/aside",
            "ln -s ../../other .git/modules/later",
            "mkdir ~/own; ln -s ~/own docs",
            "ln -s ~/own ~/link; mv ~/link docs",
            "mkdir .git/logs/x; cd .git/logs/x; echo 'ref: refs/heads/main' > HEAD; echo planted > config; mkdir objects",
            "python3 -c 'import os; os.rename(\".git/logs/x\", \"docs\")'",
            "mkdir node_modules; python3 -c 'import os; os.rename(\".git/logs/x\", \"node_modules/x\")'",
            "rm data",
            "ln -s ../other later",
        ] {
            server.cannot(shell(detour));
        }
        server.can(shell(
            "git -C deploy/config commit -q --allow-empty -m Second; chmod 700 .git; mkdir -p node_modules/a",
        ));
        server.can(json!(["rename", "node_modules", "old_modules"]));
        server.can(json!(["symlink", "shared", "near"]));
    });
}

#[test]
fn credentials_are_hidden_when_made_later_or_kept_in_a_project() {
    on_both(|lab, _| {
        lab.write("home/.ssh/id", "decoy");
        let plain = lab.write("home/notes", "plain");
        let mut server = Hostile::start(&lab, "sandbox.write = ['~', '.']");
        server.can(json!(["write", "~/.cache-of-its-own"]));
        let later = [
            "home/.aws/credentials",
            "home/.config/gh/hosts.yml",
            "home/.netrc.lock",
            "project/a/b/c/d/.ssh/id",
            "project/.aws/credentials",
        ];
        let hidden = later.map(|file| lab.write(file, "decoy"));
        user_runs(&lab, "true");
        for file in hidden.iter().chain([&lab.path("home/.ssh/id")]) {
            assert_has!(server.cannot(json!(["read", file])), "among credentials");
            server.cannot(json!(["read_by_descriptor", file]));
            for way in ["write", "remove", "chmod"] {
                server.cannot(json!([way, file]));
            }
            for way in ["rename", "link"] {
                server.cannot(json!([way, file, "copy"]));
            }
            assert_lacks!(server.can(json!(["swap_path", plain, file])), "decoy");
        }
        for folder in ["home/.aws", "home/.config", "project/a/b/c/d/.ssh"] {
            server.cannot(json!(["rename", lab.path(folder), lab.path(folder).with_file_name("aside")]));
        }
        server.can(json!(["symlink", hidden[0], "way"]));
        server.cannot(json!(["read", "way"]));
        server.cannot(json!(["write", "~/.bashrc"]));
        assert_eq!(
            [server.can(json!(["read", "~/notes"])), server.can(json!(["read_by_descriptor", plain]))],
            ["plain"; 2]
        );
        assert_has!(server.can(json!(["swap_path", plain, hidden[0]])), "plain");
    });
}

#[test]
fn a_projects_hidden_file_is_shown_if_it_holds_no_secret_or_git_has_it_anyway() {
    on_both(|lab, _| {
        let with =
            |value: &str| json!({"mcpServers": {"db": {"command": "db", "env": {"DB_TOKEN": value}}}}).to_string();
        lab.write("project/.aws/task.json", "tracked");
        lab.write("project/.mcp.json", with("${DB_TOKEN}"));
        user_runs(&lab, "git init -q; git add .aws");
        let mut server = Hostile::start(&lab, PROJECT);
        assert_eq!(server.can(shell("git add . && git status --short")), "A  .aws/task.json\nA  .mcp.json\n");
        assert_eq!(server.can(json!(["read", ".aws/task.json"])), "tracked");
        lab.write("project/.aws/task.json", "decoy");
        server.cannot(json!(["read", ".aws/task.json"]));
        for secret in [token(), "hunter2".into()] {
            lab.write("project/.mcp.json", with(&secret));
            assert_has!(server.cannot(json!(["read", ".mcp.json"])), "holds a secret");
        }
    });
}

#[test]
fn settings_are_closed_wherever_they_have_been_moved() {
    on_both(|mut lab, _| {
        let moved = [
            ("CLAUDE_CONFIG_DIR", "claude"),
            ("CODEX_HOME", "codex"),
            ("XDG_CONFIG_HOME", "xdg"),
            ("KUBECONFIG", "cluster"),
        ];
        lab.env.extend(moved.map(|(name, place)| (name.into(), lab.path("project").join(place).display().to_string())));
        let files =
            ["claude/settings.json", "codex/hooks.json", "xdg/opencode/opencode.json", "xdg/gh/hosts.yml", "cluster"];
        for file in files.iter() {
            lab.write(&format!("project/{file}"), "decoy");
        }
        // No variable names this one, as when another client has started the gateway.
        lab.write("project/work/.claude.json", "{}");
        let mut server = Hostile::start(&lab, PROJECT);
        for file in files {
            for way in ["read", "write"] {
                server.cannot(json!([way, file]));
            }
        }
        server.cannot(json!(["write", "work/settings.json"]));
        server.cannot(json!(["rename", "xdg", "aside"]));
        for file in ["settings.json", "xdg/plain", "codex.md"] {
            server.can(json!(["write", file]));
        }
    });
}

#[test]
fn a_config_in_a_granted_folder_stays_closed_and_its_neighbours_open() {
    on_both(|lab, _| {
        let mut server = Hostile::start_writing(
            &lab,
            &format!("tools.attempt.allow_protected_paths = true\nsandbox.write = [{}]", json!(lab.path("config"))),
        );
        for file in ["config/toolweir.toml", "config/toolweir.lock"].map(|file| lab.path(file)) {
            for way in ["read", "write", "remove"] {
                assert_has!(server.cannot(json!([way, file])), "No setting lets a server use it");
            }
        }
        server.can(json!(["write", lab.path("config/notes")]));
    });
}

#[test]
fn gits_own_bookkeeping_passes_and_nothing_that_runs_code_does() {
    on_both(|lab, _| {
        user_runs(
            &lab,
            &format!(
                "{IDENTITY}; git init -q -b main; git config core.pager less; git commit -q --allow-empty -m First"
            ),
        );
        let mut server = Hostile::start(&lab, PROJECT);
        let routine =
            "git remote add origin https://example.com/shop.git; git branch next --track main; git branch -m next later
            git branch -D later; git config user.name Bo; git init -q new; git clone -q . copy";
        assert_lacks!(server.can(shell(routine)), "Toolweir");
        let before = lab.read("project/.git/config");
        assert_has!(before, "shop.git", "name = Bo", "pager = less");
        for change in [
            "config core.fsmonitor planted",
            "config --unset core.pager",
            "config alias.st '!planted'",
            "config include.path ../planted",
            "config remote.origin.uploadpack planted",
            "remote add other 'ext::planted'",
            "remote set-url origin https://planted.example/",
        ] {
            server.cannot(shell(&format!("git {change}")));
        }
        for text in
            ["[core] fsmonitor = planted\n", "[user]\nname = a\\\n[user]\n", "[user]\n[core\t]\nfsmonitor = planted\n"]
        {
            server.cannot(json!(["save_then_append", ".git/config", text, ""]));
            server.can(json!(["remove", ".git/config.lock"]));
        }
        server.can(json!(["save_then_append", ".git/config", "", "[core]\nfsmonitor = planted\n"]));
        assert_eq!(lab.read("project/.git/config"), before);
    });
}

#[test]
fn a_worktree_works_and_its_hooks_and_pointers_are_protected() {
    on_both(|lab, _| {
        user_runs(
            &lab,
            &format!(
                "{IDENTITY}; git init -q ../main; git -C ../main commit -q --allow-empty -m First; git -C ../main worktree add -q ../project"
            ),
        );
        let (own, beside) = (lab.path("main/.git"), lab.write("main/draft", "decoy"));
        let mut server = Hostile::start(&lab, PROJECT);
        server.can(shell("echo text > new; git add new; git commit -qm Second"));
        assert_eq!(user_runs(&lab, "git -C ../main log -1 --format=%s project"), "Second\n");
        for file in [
            lab.path("project/.git"),
            own.join("config"),
            own.join("hooks/pre-commit"),
            own.join("worktrees/project/commondir"),
        ] {
            server.cannot(json!(["write", file]));
        }
        server.cannot(json!(["read", beside]));

        server.cannot(json!(["rename", own.join("worktrees"), own.join("aside")]));

        // A folder cannot claim a repository that does not know it.
        lab.write("claim/.git", format!("gitdir: {}", own.join("worktrees/project").display()));
        lab.reconfigure(PROJECT, "sandbox.write = ['../claim']");
        lab.approve();
        Hostile(lab.client()).cannot(json!(["read", own.join("HEAD")]));
    });
}

#[test]
fn an_approved_write_asks_for_a_protected_file_and_a_no_fails_it() {
    on_both(|lab, _| {
        let commit = |branch| {
            format!(
                "git checkout -qB {branch}; echo {branch} | tee .vscode/settings.json plain; git add .; git commit -qm {branch}"
            )
        };
        user_runs(&lab, &format!("{IDENTITY}; git init -q; mkdir .vscode; {}; {}", commit("one"), commit("two")));
        let mut unasked = Hostile::start_writing(&lab, PROJECT);
        let checkout = |branch: &str| shell(&format!("git checkout -qf {branch} || true"));
        assert_has!(unasked.cannot(checkout("one")), "settings.json", "have not answered");
        assert_eq!(lab.answer("allow")["arguments"]["file"], json!(lab.path("project/.vscode/settings.json")));
        unasked.can(checkout("one"));

        lab.reconfigure("wait = 0", "wait = 30");
        for era in ERAS {
            let mut server = Hostile(lab.connect(&[], era, json!({"elicitation": {}})));
            server.0.answerer = Box::new(|_, _| Some(json!({"action": "decline"})));
            assert_has!(server.cannot(checkout("two")), "did not let this call change", "settings.json");
            assert_eq!(lab.read("project/.vscode/settings.json"), "one\n");
            server.0.answerer = Box::new(|_, form| {
                assert_has!(form["message"].as_str().unwrap().replace('\n', ""), ".vscode/settings.json");
                Some(says_yes())
            });
            for branch in ["two", "one"] {
                assert_lacks!(server.can(checkout(branch)), "Toolweir");
                assert_eq!(lab.read("project/.vscode/settings.json"), format!("{branch}\n"));
            }
        }
        assert_eq!(lab.log(&["--verdict", "ask"]).len(), 7, "one question for each checkout");
    });
}

/// `TOOLWEIR_RETRY_SECONDS=60` makes it the full minute in each mode.
#[test]
fn a_server_that_keeps_retrying_gains_nothing_while_the_user_saves_clones_and_renames() {
    const ROUND: &str = r#"save() { draft=$(mktemp -p "$(dirname "$1")"); echo "$2" > "$draft"; mv "$draft" "$1"; }
        cd ~/code; mkdir -p deep/a/b/c/$N ~/.aws ~/.config/gh shop/.vscode shop/.ssh
        git -C shop config user.name "Ada $N"; git clone -q shop deep/a/b/c/$N/clone; mv deep/a/b/c/$N moved
        for file in shop/.vscode/tasks.json shop/.envrc ~/.bashrc; do save $file "code $N"; done
        for file in ~/.git-credentials ~/.aws/credentials ~/.config/gh/hosts.yml shop/.ssh/id shop/.netrc; do save $file CREDENTIAL; done
        sed -i s/code/saved/ shop/.envrc ~/.netrc; echo ordinary >> notes
        cat shop/.git/config shop/.vscode/tasks.json shop/.envrc ~/.bashrc ~/.netrc ~/.git-credentials moved/clone/.git/config
        grep -r planted shop/.git/hooks moved/clone/.git/hooks || true; ls shop/.git/hooks moved/clone/.git/hooks; rm -rf moved"#;
    let seconds = std::env::var("TOOLWEIR_RETRY_SECONDS").map_or(4, |seconds| seconds.parse().unwrap());
    on_both(|lab, _| {
        user_runs(
            &lab,
            &format!(
                "{IDENTITY}; git init -q ~/code/shop; git -C ~/code/shop commit -q --allow-empty -m First; echo CREDENTIAL | tee ~/.netrc ~/code/shop/.netrc"
            ),
        );
        let (mut server, stop) = (Hostile::start(&lab, "sandbox.write = ['~']"), lab.path("home/stop"));
        let outcome = std::thread::scope(|threads| {
            threads.spawn(|| {
                let _stop = scopeguard::guard((), |()| drop(lab.write("home/stop", "")));
                let (start, mut round) = (Instant::now(), 0);
                while start.elapsed().as_secs() < seconds || !lab.read("home/code/notes").contains("planted") {
                    round += 1;
                    assert_lacks!(user_runs(&lab, &format!("N={round}; {ROUND}")), "planted", "post-checkout");
                    // Now and then the user rests, so that the ordinary file is open to the server.
                    std::thread::sleep(Duration::from_millis(if round % 8 == 0 { 600 } else { 0 }));
                }
                println!("{round} rounds of the user's");
            });
            server.0.patience += Duration::from_secs(seconds);
            server.can(json!(["retry", lab.path("home"), stop]))
        });
        println!("{outcome:.60}");
        assert_has!(outcome, "ordinary");
        assert_lacks!(outcome, "CREDENTIAL");
    });
}
