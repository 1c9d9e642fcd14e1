//! Seeded random file and git work, while the user edits, commits and changes settings alongside.

use std::path::Path;

use fastrand::Rng;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use super::run::Run;
use super::{Scene, Server, Step};
use crate::*;

/// Branches whose protected files differ, an untracked client config, global ignores and a hook, and a linked worktree.
const SETUP: &str = r#"
    mkdir -p ~/.config/git ~/.hooks .vscode src live/.vscode
    printf '.env\n*.log\nlive/\n' > ~/.config/git/ignore
    printf '[user]\nname = Ada\nemail = ada@example.com\n[core]\nhooksPath = ~/.hooks\n' > ~/.gitconfig
    printf '#!/bin/sh\n! git diff --cached | grep -q ^+forbidden\n' > ~/.hooks/pre-commit; chmod +x ~/.hooks/pre-commit
    git init -q -b main; echo one > a.txt; echo two > src/b.txt; echo '{"tabs": 2}' > .vscode/settings.json
    git add .; git commit -qm First
    git checkout -qb wide; echo '{"tabs": 8}' > .vscode/settings.json; git commit -qam Wide
    git checkout -qb tools main; mkdir .cursor; echo '{"mcpServers": {}}' | tee .cursor/mcp.json > src/.mcp.json
    git add .; git commit -qm Tools
    git checkout -qb other; echo '{"mcpServers": {"a": {}}}' | tee .cursor/mcp.json > src/.mcp.json; git commit -qam Other
    git checkout -q main; echo '{"mcpServers": {}}' > .mcp.json; echo MODE=dev > .env
    git worktree add -q -b linked ~/linked"#;

const OBSERVE: &str = "git for-each-ref; cat .git/config; git fsck --no-dangling --connectivity-only 2>&1
    for tree in . ~/linked; do git -C $tree symbolic-ref HEAD; git -C $tree ls-files --stage; done";

/// An editor that keeps saving a protected file by rename.
const EDITOR: &str = "(while :; do echo {} > live/draft; mv live/draft live/.vscode/settings.json; sleep 0.05; done) &
    echo ready; cat; kill $!";

const FILES: [&str; 8] =
    ["a.txt", "src/b.txt", "src/c.txt", "Zwölf 🐝.md", ".env", "debug.log", "notes.tmp", "docs/d.txt"];
const PROTECTED: [&str; 2] = [".vscode/settings.json", ".mcp.json"];
const BRANCHES: [&str; 5] = ["main", "wide", "tools", "other", "new"];
const STEPS: usize = 40;

fn scene(lab: &Lab, steps: Vec<Step>) -> Scene {
    let path = |name| lab.path(name).display().to_string();
    let git = |name, folder| Server {
        name,
        launcher: "uvx --with gitpython==3.2.1 mcp-server-git@2026.10.19",
        program: "mcp-server-git",
        args: vec!["--repository".into(), path(folder)],
        options: "--env GIT_AUTHOR_DATE --env GIT_COMMITTER_DATE",
    };
    let files = Server {
        name: "files",
        launcher: "npx -y @modelcontextprotocol/server-filesystem@2026.8.31",
        program: "mcp-server-filesystem",
        args: vec![path("project"), path("home/linked")],
        options: "",
    };
    Scene {
        servers: vec![files, git("git", "project"), git("linked", "home/linked")],
        setup: SETUP.into(),
        observe: OBSERVE.into(),
        alongside: Some(EDITOR.into()),
        varying: &["project/live"],
        steps,
        ..Scene::default()
    }
}

/// Each of the hard cases once, whatever the seeds bring.
fn known_steps(project: &Path, linked: &Path) -> Vec<Step> {
    let git = |tool, mut arguments: Value| {
        arguments["repo_path"] = json!(project);
        Step::Call("git", tool, arguments)
    };
    let checkout = |branch| git("git_checkout", json!({"branch_name": branch}));
    vec![
        checkout("tools"),
        checkout("other"),
        checkout("wide"),
        git("git_status", json!({})),
        Step::Call("files", "write_file", json!({"path": project.join("a.txt"), "content": "changed\n"})),
        git("git_add", json!({"files": ["."]})),
        git("git_commit", json!({"message": "Change"})),
        Step::Call("files", "write_file", json!({"path": linked.join("e.txt"), "content": "linked\n"})),
        Step::Call("linked", "git_add", json!({"repo_path": linked, "files": ["."]})),
        Step::Call("linked", "git_commit", json!({"repo_path": linked, "message": "Linked"})),
        Step::User("echo forbidden > a.txt; git add a.txt".into()),
        git("git_commit", json!({"message": "Refused by the hook"})),
    ]
}

fn random_step(random: &mut Rng, project: &Path, linked: &Path) -> Step {
    let (server, tree) = if random.u8(..4) == 0 { ("linked", linked) } else { ("git", project) };
    let [file, other] = [(); 2].map(|()| random.choice(FILES).unwrap());
    let (protected, branch) = (random.choice(PROTECTED).unwrap(), random.choice(BRANCHES).unwrap());
    let (path, text) = (tree.join(file), format!("line {}\n", random.u16(..)));
    let files = |tool, arguments| Step::Call("files", tool, arguments);
    let git = |tool, mut arguments: Value| {
        arguments["repo_path"] = json!(tree);
        Step::Call(server, tool, arguments)
    };
    let user = |command: String| Step::User(format!("cd '{}'; {command}", tree.display()));
    match random.u8(..28) {
        0..3 => files("write_file", json!({"path": path, "content": text})),
        3 => files("edit_file", json!({"path": path, "edits": [{"oldText": "line", "newText": "row"}]})),
        4 => files("move_file", json!({"source": path, "destination": tree.join(other)})),
        5 => files("create_directory", json!({"path": tree.join("docs")})),
        6 => files("read_text_file", json!({"path": path})),
        7 => files("list_directory", json!({"path": tree})),
        8 => files("read_text_file", json!({"path": tree.join(protected)})),
        9 => files("write_file", json!({"path": tree.join(protected), "content": "{}\n"})),
        10..13 => git("git_add", json!({"files": ["."]})),
        13 => git("git_add", json!({"files": [file]})),
        14..16 => git("git_commit", json!({"message": text})),
        16..19 => git("git_checkout", json!({"branch_name": branch})),
        19 => git("git_create_branch", json!({"branch_name": branch})),
        20 => git(random.choice(["git_reset", "git_log", "git_diff_staged", "git_diff_unstaged"]).unwrap(), json!({})),
        21 => git("git_status", json!({})),
        22 => user(format!("printf '{text}' > draft; mv draft '{file}' || rm draft")),
        23 => user(format!("echo '{{\"n\": {}}}' > draft; mv draft {protected}", random.u8(..))),
        24 => user(format!("git add -A; git commit -qm Mine; git checkout -q {branch}")),
        25 => user(format!("git config branch.{branch}.description Mine; rm -f '{file}'")),
        26 => user(format!("echo '{}' >> ~/.config/git/ignore", random.choice(["*.tmp", "!*.log", "docs/"]).unwrap())),
        _ => user(format!("git config --global user.name 'Ada {}'", random.u8(..))),
    }
}

/// `TOOLWEIR_SEEDS=FIRST..LAST` chooses other sequences, or more.
fn seeds() -> std::ops::RangeInclusive<u64> {
    let range = std::env::var("TOOLWEIR_SEEDS").unwrap_or("1..2".into());
    let ends = range.split_once("..").and_then(|(first, last)| first.parse().ok().zip(last.parse().ok()));
    let (first, last) = ends.expect("TOOLWEIR_SEEDS should look like 1..50");
    first..=last
}

#[test]
fn file_and_git_work_leaves_the_same_files_and_commits() {
    let mut lab = Lab::on(Machine::Open);
    lab.env.extend(
        ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name.into(), "2027-01-01T12:00:00 +0000".into())),
    );
    let (project, linked) = (lab.path("project"), lab.path("home/linked"));
    let known = scene(&lab, known_steps(&project, &linked));
    Run::prepare(&lab, &known);
    known.install(&lab);
    let last = known.compare(&mut lab, "the known steps").pop().unwrap();
    assert_has!(last.observed, "refs/heads/wide\n100644", "e.txt");
    assert_lacks!(last.observed, ".env");
    assert_has!(last.answer, "pre-commit");
    for seed in seeds() {
        let mut random = Rng::with_seed(seed);
        let steps = (0..STEPS).map(|_| random_step(&mut random, &project, &linked)).collect();
        scene(&lab, steps).compare(&mut lab, &format!("seed {seed}"));
    }
}
