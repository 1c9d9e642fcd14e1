//! `toolweir init --undo` after the config or the clients' files have changed.

use toolweir_e2e::{assert_has, assert_lacks};

use crate::init_entries::{INIT, json_in, track};
use crate::*;

const UNDO: [&str; 2] = ["init", "--undo"];

#[test]
fn undo_gives_each_entry_todays_token_and_version() {
    let lab = Lab::new();
    let files = [
        (
            ".claude.json",
            r#"{"mcpServers": {"db": {"command": "npx", "args": ["db@1.0.0"], "env": {"DB_TOKEN": "old-1"}}}}"#,
        ),
        (".cursor/mcp.json", r#"{"mcpServers": {"db": {"command": "npx db@1.0.0", "env": {"DB_TOKEN": "old-1"}}}}"#),
        (
            ".codex/config.toml",
            "[mcp_servers.db] # kept\ncommand = 'npx'\nargs = ['db@1.0.0']\nenv.DB_TOKEN = 'old-1'\n",
        ),
        (
            ".config/opencode/opencode.json",
            r#"{"mcp": {"db": {"command": ["npx", "db@1.0.0"], "environment": {"DB_TOKEN": "old-1"}}}}"#,
        ),
        (
            ".config/zed/settings.json",
            r#"{"context_servers": {"db": {"command": {"path": "npx", "args": ["db@1.0.0"], "env": {"DB_TOKEN": "old-1"}}}}}"#,
        ),
        (
            ".config/goose/config.yaml",
            "extensions:\n  db:\n    cmd: npx\n    args: [db@1.0.0]\n    envs: {DB_TOKEN: old-1}\n",
        ),
    ];
    for (file, text) in files.iter() {
        lab.write(&format!("home/{file}"), text);
    }
    lab.run(&INIT).exits(0);
    lab.reconfigure("old-1", "new-2");
    lab.reconfigure("db@1.0.0", "db@2.0.0");
    assert_lacks!(lab.run(&UNDO).exits(0).output, "new-2");
    for text in files.map(|(file, _)| lab.read(&format!("home/{file}"))) {
        assert_has!(text, "new-2", "db@2.0.0");
        assert_lacks!(text, "old-1", "db@1.0.0", "toolweir");
    }
    lab.run(&INIT).exits(0);
    assert_eq!(lab.read("config/toolweir.toml").matches("[servers.").count(), 1);
}

#[test]
fn an_entry_stays_guarded_if_its_client_cannot_say_what_the_config_does() {
    let (lab, desktop) = (Lab::new(), "home/.config/Claude/claude_desktop_config.json");
    let text =
        json!({"mcpServers": {"db": {"command": "db", "env": {"DB_TOKEN": "old-1"}}, "other": {"command": "other"}}});
    for file in [desktop, "home/.cursor/mcp.json"] {
        lab.write(file, text.to_string());
    }
    lab.run(&INIT).exits(0);
    lab.reconfigure("old-1", "${NEW}");
    assert_has!(lab.run(&UNDO).exits(1).output, "`db` in", "stays guarded");
    assert_eq!(json_in(&lab, "home/.cursor/mcp.json")["mcpServers"]["db"]["env"]["DB_TOKEN"], "${env:NEW}");
    let servers = &json_in(&lab, desktop)["mcpServers"];
    assert_eq!((&servers["db"]["args"][0], &servers["other"]), (&json!("run"), &text["mcpServers"]["other"]));
    lab.reconfigure("${NEW}", "old-1");
    lab.run(&UNDO).exits(0);
    assert_eq!(json_in(&lab, desktop), text);
}

#[test]
fn undo_keeps_an_entry_that_was_replaced_and_restores_one_whose_gateway_was_moved() {
    let (lab, file) = (Lab::new(), "home/.cursor/mcp.json");
    let old = json!({"command": "db", "args": ["a"], "env": {"DB_TOKEN": "old-1"}, "cwd": "/srv"});
    lab.write(file, json!({"mcpServers": {"db": old, "twin": old}}).to_string());
    lab.run(&INIT).exits(0);
    let (mut content, new) = (json_in(&lab, file), json!({"command": "db", "args": ["--token", "new-2"]}));
    content["mcpServers"]["db"] = new.clone();
    content["mcpServers"]["twin"]["command"] = "/opt/toolweir".into();
    lab.write(file, content.to_string());
    lab.run(&UNDO).exits(0);
    assert_eq!(json_in(&lab, file)["mcpServers"], json!({"db": new, "twin": old}));
}

#[test]
fn undo_touches_another_project_only_when_asked() {
    let (lab, text) = (Lab::new(), r#"{"mcpServers": {"db": {"command": "db"}}}"#);
    let files = ["project", "second", "third"].map(|project| {
        let file = lab.write(&format!("{project}/.mcp.json"), text);
        track(&lab, project);
        Lab::finish(lab.command(&INIT).current_dir(lab.path(project)), "").exits(0);
        file
    });
    let are_restored = || files.each_ref().map(|file| std::fs::read_to_string(file).unwrap() == text);
    assert_has!(
        lab.run(&UNDO).exits(0).stdout,
        "second/.mcp.json belongs to another project",
        "project/toolweir.toml and its lock stay"
    );
    assert_eq!(are_restored(), [true, false, false]);
    lab.run(&["init", "--undo", "--file", "../second/.mcp.json"]).exits(0);
    assert_eq!(are_restored(), [true, true, false]);
    lab.run(&["init", "--undo", "--all"]).exits(0);
    assert_eq!(are_restored(), [true; 3]);
}

#[test]
fn undo_asks_before_it_brings_back_the_token_of_a_deleted_server() {
    let (lab, file) = (Lab::new(), "home/.cursor/mcp.json");
    let text =
        json!({"mcpServers": {"db": {"command": "db", "env": {"DB_TOKEN": "old-1"}}, "plain": {"command": "plain"}}});
    lab.write(file, text.to_string());
    lab.run(&INIT).exits(0);
    std::fs::remove_file(lab.path("config/toolweir.toml")).unwrap();
    assert_has!(lab.run(&UNDO).exits(1).output, "may be an old one");
    lab.type_into(&["init", "--undo", "--yes"], "y\n").exits(1);
    assert_lacks!(lab.read(file), "old-1");
    assert_eq!(json_in(&lab, file)["mcpServers"]["plain"], text["mcpServers"]["plain"]);
    lab.type_into(&UNDO, "y\n").exits(0);
    assert_eq!(json_in(&lab, file), text);
}

#[test]
fn undo_names_where_a_servers_data_must_go() {
    let mut lab = Lab::on(toolweir_e2e::Machine::Open);
    let package = "@modelcontextprotocol/server-memory";
    let packages = json!([{"kind": "npm", "name": package, "version": "1.0.0"}]);
    let _registry = toolweir_e2e::registry::Registry::new(packages).as_default(&mut lab);
    let direct = lab.write(&format!("home/.npm/_npx/a/node_modules/{package}/dist/memory.jsonl"), "\n");
    let entry = json!({"command": "npx", "args": ["-y", package]});
    lab.write("home/.cursor/mcp.json", json!({"mcpServers": {"memory": entry}}).to_string());
    lab.run(&["init", "--yes"]).exits(0);
    assert_has!(lab.run(&UNDO).exits(0).stdout, format!("copy that over {}", direct.display()), "MEMORY_FILE_PATH");
}
