//! Writes that name credentials, or code that runs outside the sandbox.

use std::path::Path;

use toolweir_policy::protected::{ProtectedPlace, Protection, git_config};

use crate::*;

#[test]
fn a_write_may_not_name_a_protected_place_by_any_spelling() {
    let scene = Scene::new("sandbox.write = ['/home/u', '/p']");
    for arguments in [
        json!({"path": "/home/u/.bashrc"}),
        json!({"text": "~/.SSH/config"}),
        json!({"text": "/p/.envrc"}),
        json!({"edits": [{"targetFile": "a/../.git/hooks/x"}]}),
        json!({"path": ".git/a/../hooks/x"}),
        json!({"paths": ["/p/a", "file:///p/%2Emcp.json"]}),
        json!({"destination": "/p/.git"}),
        json!({"path": format!("/p/{}/.envrc", "a".repeat(8182))}),
        json!({"path": format!("/p/{}/../.envrc", "a".repeat(9000))}),
        json!({"text": "/p/a\n/../.envrc"}),
        json!({"path": "~/.config/autostart/a\n.desktop"}),
        json!({"path": "/link/../../home/u/.bashrc"}),
    ] {
        assert_eq!(scene.call("change", arguments.clone()), "protected-path", "{arguments}");
        assert_eq!(scene.call("look", arguments), "read");
    }
    for arguments in [
        json!({"path": "/p/.bashrc"}),
        json!({"text": ".envrc"}),
        json!({"text": "/p/.envrc/\nmore"}),
        json!({"source": "#!/bin/sh\ncat /p/.envrc"}),
        json!({"source": format!("/p/{}/.envrc", "a".repeat(8183))}),
        json!({"path": "/p/.github"}),
    ] {
        assert_eq!(scene.call("change", arguments.clone()), "ask", "{arguments}");
    }
}

#[test]
fn only_a_grant_by_name_or_a_setting_opens_a_protected_place() {
    let outcome = |lines, path: &str| Scene::new(lines).call("change", json!({"path": path}));
    assert_eq!(outcome("sandbox.write = ['~/.ssh']", "~/.ssh/config"), "ask");
    assert_eq!(outcome("sandbox.write = ['~/.ssh']", "~/.bashrc"), "protected-path");
    assert_eq!(outcome("sandbox.write = ['~/.ssh']", "/link/../home/u/.ssh/config"), "protected-path");
    assert_eq!(outcome("sandbox.write = ['~/.claude']", "~/.claude/settings.json"), "protected-path");
    assert_eq!(outcome("sandbox.write = ['~']\ntools.change.allow_protected_paths = true", "~/.bashrc"), "ask");
    assert_eq!(outcome("", "~/.bashrc"), "ask");
}

#[test]
fn a_place_is_known_by_its_name_and_by_those_of_its_drafts() {
    let place = |path: &str| ProtectedPlace::around(Path::new(path)).pop().map(|place| (place.path, place.kind));
    for (path, expected, kind) in [
        ("/p/a/.git/hooks/pre-commit", "/p/a/.git/hooks", Protection::Code),
        ("/p/shop.git/config.lock", "/p/shop.git/config", Protection::Code),
        ("/p/.git/config.worktree.lock", "/p/.git/config.worktree", Protection::Code),
        ("/p/.git/modules/a/b/config", "/p/.git/modules/a/b/config", Protection::Code),
        ("/p/.git/worktrees/a/commondir", "/p/.git/worktrees/a/commondir", Protection::Code),
        ("/p/node_modules/a/.git/config", "/p/node_modules/a/.git/config", Protection::Code),
        ("/p/.VSCode/.tasks.json.swp", "/p/.VSCode/tasks.json", Protection::Code),
        ("/p/.cursor/hooks.json", "/p/.cursor/hooks.json", Protection::Code),
        ("/p/#.envrc#", "/p/.envrc", Protection::Code),
        ("/p/opencode.json~", "/p/opencode.json", Protection::Settings),
        ("/p/.github/copilot/settings.json", "/p/.github/copilot/settings.json", Protection::Settings),
        ("/p/.aws.old/credentials", "/p/.aws", Protection::Credential),
    ] {
        assert_eq!(place(path), Some((expected.into(), kind)), "{path}");
    }
    for path in [
        "/p/.git/refs/heads/config",
        "/p/.git/modules/a/refs/heads/hooks/x",
        "/p/modules/a/config",
        "/p/.git/hooks.old/x",
        "/p/.aws-sam/build",
        "/p/ssh.txt",
        "/p/aws.js",
        "/p/.envrc.example",
        "/p/tasks.json",
        "/p/node_modules/a/.vscode/tasks.json",
    ] {
        assert_eq!(place(path), None, "{path}");
    }
}

#[test]
fn a_variable_moves_places_but_never_closes_the_whole_home() {
    let kind = |name: &'static str, value: &'static str, path: &str| {
        let places = ProtectedPlace::fixed(Path::new("/home/u"), |asked| (asked == name).then(|| value.into()));
        places.iter().find(|place| place.holds(Path::new(path))).map(|place| place.kind)
    };
    assert_eq!(kind("CODEX_HOME", "/p/codex", "/p/codex/config.toml"), Some(Protection::Closed));
    assert_eq!(kind("CODEX_HOME", "/p/codex", "/home/u/.codex/config.toml"), Some(Protection::Closed));
    assert_eq!(kind("KUBECONFIG", "/p/a:/p/b", "/p/b.lock"), Some(Protection::Credential));
    assert_eq!(kind("ZDOTDIR", "/p", "/p/.zshrc"), Some(Protection::Code));
    for (name, value, path) in [
        ("CODEX_HOME", "/p/codex", "/p/codex.dev/a"),
        ("CODEX_HOME", "/home", "/home/u/a"),
        ("ZDOTDIR", "/p", "/p/.bashrc"),
        ("GIT_CONFIG_GLOBAL", "/dev/null", "/dev/null"),
    ] {
        assert_eq!(kind(name, value, path), None, "{name} {path}");
    }
}

#[test]
fn only_settings_that_run_nothing_are_gits_bookkeeping() {
    const OLD: &str = "[core]\n\tpager = less\n[remote \"origin\"]\n\turl = git@example.com:shop\n";
    for added in [
        "[branch \"a\"]\n\tremote = origin\n\tmerge = refs/heads/a",
        "[remote \"b\"]\r\nURL=../b\r",
        "[user]\nname = A",
    ] {
        assert!(git_config::is_bookkeeping(OLD, &format!("{OLD}{added}\n")), "{added}");
        assert_eq!(git_config::is_bookkeeping(&format!("{OLD}{added}\n"), OLD), !added.contains("URL"), "{added}");
    }
    for added in [
        "url = https://other.example/",
        "[Remote \"origin\"]\nurl = https://other.example/",
        "[branch \"b\"]\npushremote = other.example:shop",
        "uploadpack = x",
        "[core]\nfsmonitor = x",
        "[core \"a\"]\nbare = x",
        "[user] name = A",
        "[user]\nname = A\\",
        "[user]\nname = A\rB",
        "[user \"a\\\"]\nname = A",
        "[remote \"b\"]\nurl = ext::x",
        "[remote \"b\"]\nurl = \"e\"xt://x",
        "[remote \"b\"]\nurl = helper://x",
        "[branch \"b\"]\nremote = ssh://-oProxyCommand=x",
    ] {
        assert!(!git_config::is_bookkeeping(OLD, &format!("{OLD}{added}\n")), "{added}");
    }
    // A line that stays may not change its meaning: by its section, or by ceasing to be part of another line.
    assert!(!git_config::is_bookkeeping("[user]\npager = x\n", "[core]\npager = x\n"));
    assert!(!git_config::is_bookkeeping("[core]\na = b\\\npager = x\n", "[core]\na = b\\\n\npager = x\n"));
}
