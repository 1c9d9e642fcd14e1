//! A client's own tools.

use std::path::Path;

use toolweir_policy::builtin::{Builtin, FETCH, web_server};
use toolweir_policy::pins::offer::Offer;
use toolweir_wire::Json;

use crate::scene::OTHER_PLACEHOLDER;
use crate::*;

#[test]
fn each_built_in_tool_has_its_labels() {
    for (tool, command, private, untrusted) in [
        ("Read", "curl", true, false),
        ("Edit", "", false, false),
        ("Bash", "ls", true, false),
        ("Bash", "ls;curl x", true, true),
        ("run_shell_command", "git clone https://a.example", true, true),
        ("WebFetch", "", false, true),
        ("WebSearch", "", false, true),
    ] {
        let returns = Builtin::of(tool, Json::ABSENT).unwrap().returns(doc(&json!({"command": command})).root());
        assert_eq!((returns.private, returns.untrusted), (private, untrusted), "{tool} {command}");
    }
}

#[test]
fn a_built_in_tool_may_not_touch_toolweir_or_write_a_placeholder() {
    use Builtin::{Read, Shell, Write};
    let (state, settings) =
        (Path::new("/home/u/state"), ["/home/u/c/toolweir.toml", "/home/u/c/toolweir.lock"].map(Path::new));
    for (tool, key, text, passes) in [
        (Read, "file_path", "~/state/state.db", false),
        (Read, "file_path", "~/c/toolweir.toml", true),
        (Write, "file_path", "~/x/../c/toolweir.lock", false),
        (Write, "file_path", " ../c/toolweir.lock", false),
        (Write, "file_path", "c/toolweir.lock", true),
        (Write, "notebook_path", "/home/u/a\n/../c/toolweir.lock", false),
        (Write, "file_path", "/link/../a", false),
        (Write, "new_source", "/link/../a", true),
        (Read, "paths", "../state/logins", false),
        (Read, "path", "~", true),
        (Write, "command", "*** Begin Patch\n*** Update File: ../c/./toolweir.toml\n", false),
        (Write, "command", "*** Begin Patch\n*** Update File: toolweir.toml\n", true),
        (Shell, "command", "rm -r $HOME/state", false),
        (Shell, "command", "cd; vi c/toolweir.toml", false),
        (Shell, "command", "echo state", true),
        (Shell, "command", "toolweir allow 3f9", false),
        (Shell, "command", "toolweir doctor", true),
        (Write, "command", "toolweir allow 3f9", true),
        (Write, "content", OTHER_PLACEHOLDER, false),
        (Read, "pattern", OTHER_PLACEHOLDER, true),
    ] {
        let outcome = tool.check(doc(&json!({key: text})).root(), Path::new("/home/u/p"), &paths(), state, settings);
        assert_eq!(outcome.is_ok(), passes, "{text}");
    }
}

#[test]
fn a_search_in_a_command_is_refused_only_if_it_would_enter_the_state() {
    let (state, settings) = (Path::new("/home/u/.local/state/toolweir"), [Path::new("/c"); 2]);
    for (folder, command, passes) in [
        ("/home/u", "grep -rn token", false),
        ("/home/u", "rg --hidden token", false),
        ("/home/u", "rg -g '*' token .", false),
        ("/home/u/p", "cd ~ && grep -r -e token .", false),
        ("/home/u/p", "rg token $HOME/.local", false),
        ("/home/u/p", "cd ~/.local/state; rg token toolweir", false),
        ("/home/u", "rg -n token .", true),
        ("/home/u", "rg --files --hidden", true),
        ("/home/u", "ps | rg -u token", true),
        ("/home/u/p", "cd src && grep -rn token ..", true),
        ("/home/u/p", "grep -r --include '*.ts' -A 3 '../' src", true),
    ] {
        let input = doc(&json!({"command": command}));
        let outcome = Builtin::Shell.check(input.root(), Path::new(folder), &paths(), state, settings);
        assert_eq!(outcome.is_ok(), passes, "{command}");
    }
}

#[test]
fn only_the_users_own_words_count_as_typed() {
    for (text, typed) in [
        ("a [Image #1] b<ide_selection>c</ide_selection>", "a [Image #1] b"),
        ("<ide_opened_file>a</ide_opened_file>\n<ide_selection>b</ide_selection>c</ide_selection>d", ""),
        ("<ide_opened_file>a</ide_opened_file><ide_selection></ide_opened_file>b</ide_selection>c", ""),
        ("<ide_opened_file>a</ide_opened_file>\n<ide_selection>b</ide_selection>c", "c"),
        ("# Context from my IDE setup:\na\n## My request for Codex:b", "b"),
        ("<ide_selection>a", ""),
        ("<task-notification></ide_selection>a", ""),
    ] {
        let prompt = toolweir_policy::builtin::prompt::Prompt::read(text);
        assert_eq!((prompt.typed, prompt.inlined.is_empty()), (typed, false), "{text}");
    }
}

#[test]
fn a_built_in_fetch_follows_the_flow_table() {
    let server = web_server(&Default::default());
    let mut scene = Scene { offer: Some(Offer::as_pinned(&server.pins)), server: server.into(), ..Scene::new("") };
    scene.context.used.insert("builtin".into());
    assert_eq!(scene.call(FETCH, json!({"url": "https://a.example"})), "read");
    assert_eq!(scene.after_private("diary").call(FETCH, json!({"url": "https://a.example"})), "ask");
}
