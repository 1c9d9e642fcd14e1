//! `toolweir init` on clients' files, and the hooks that it installs.

use toolweir_e2e::agents::{Agent, node_program, python_program};
use toolweir_e2e::{assert_has, assert_lacks, test_data};

use crate::flows::{DIARY, World};
use crate::*;

const FILES: [(&str, &str, &str); 5] = [
    (
        "vscode",
        "mcp.json",
        "{\n\t// ours\n\t\"servers\": {\n\t\t\"db\": {\"command\": \"db\", \"args\": [\"${input:db-url}\"], \"env\": {\"PORT\": 1}, \"dev\": {}}, // kept\n\t},\n}\n",
    ),
    (
        "opencode",
        "opencode.jsonc",
        "{\"mcp\": {\"db\": {\"type\": \"remote\", \"url\": \"https://db.example/{env:TEAM}\", \"enabled\": false}}} // kept\n",
    ),
    (
        "zed",
        "settings.json",
        "// kept\n{\"context_servers\": {\"db\": {\"command\": {\"path\": \"db\", \"args\": [\"${literal}\"]}}}}",
    ),
    (
        "codex",
        "config.toml",
        "[mcp_servers.db] # kept\ncommand = 'db'\n\n[mcp_servers.db.env]\nA = 'b'\n\n[tui]\nx = 1\n",
    ),
    (
        "goose",
        "config.yaml",
        "extensions:\n  # kept\n  db:\n    args:\n    - one\n    cmd: db\n    envs: {A: b}\n    type: stdio\nMODE: x\n",
    ),
];

/// Imports, checks that a second run changes nothing, undoes, and returns the rewritten text.
fn round_trip(lab: &Lab, client: &str, name: &str, text: &str) -> String {
    let file = lab.write(&format!("project/{name}"), text);
    let (init, read) = (["init", "--client", client, "--file", name], || std::fs::read_to_string(&file).unwrap());
    let listed = || lab.run(&[&init[..], &["--dry-run", "--json"]].concat()).exits(0).stdout;
    assert_has!(listed(), "\"name\"");
    let texts = [(); 2].map(|()| {
        lab.run(&[&init[..], &["--yes", "--no-review"]].concat()).exits(0);
        (read(), lab.read("config/toolweir.toml"))
    });
    assert_eq!(texts[0], texts[1]);
    assert_eq!(listed().trim(), r#"{"servers":[]}"#);
    let after = read();
    assert_eq!(after.starts_with('\u{feff}'), text.starts_with('\u{feff}'));
    assert_eq!(
        after.matches("\r\n").count(),
        if text.contains("\r\n") { after.matches('\n').count() } else { 0 },
        "{after:?}"
    );
    lab.run(&["init", "--undo"]).exits(0);
    assert_eq!(read(), text);
    after
}

fn as_people_save_it(text: &str) -> [String; 3] {
    let plain = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    [text.into(), format!("\u{feff}{}", plain.replace('\n', "\r\n")), plain.trim_end().into()]
}

#[test]
fn each_notation_is_rewritten_in_place_and_undone() {
    let lab = Lab::new();
    for (client, name, text) in FILES {
        for text in as_people_save_it(text) {
            let after = round_trip(&lab, client, name, &text);
            assert_has!(after, "kept", "\"run\"", lab.binary("toolweir").display());
            assert_eq!(after.contains("${input:db-url}"), client == "vscode");
        }
    }
    assert_has!(
        lab.read("config/toolweir.toml"),
        "${CLIENT_INPUT_DB_URL}",
        "[servers.db-project]",
        "db.example/${TEAM}",
        "$${literal}"
    );
}

#[test]
#[ignore = "needs TOOLWEIR_TEST_DATA"]
fn every_sample_of_a_clients_config_is_rewritten_and_undone() {
    let samples = std::fs::read_dir(test_data().unwrap().join("client-configs")).unwrap();
    for path in samples.map(|sample| sample.unwrap().path()).filter(|path| !path.ends_with("README.md")) {
        let (client, name) = path.file_name().unwrap().to_str().unwrap().split_once('.').unwrap();
        for text in as_people_save_it(&std::fs::read_to_string(&path).unwrap()) {
            round_trip(&Lab::new(), client, name, &text);
        }
    }
}

#[test]
fn undo_keeps_later_edits_and_a_broken_file_is_left_alone() {
    let lab = Lab::new();
    lab.write("home/.gemini/settings.json", r#"{"theme": "dark", "mcpServers": {"db": {"command": "db"}}}"#);
    lab.write("home/.cursor/mcp.json", "{\"mcpServers\": {");
    assert_has!(lab.run(&["doctor"]).exits(1).stdout, "db bypasses Toolweir");
    assert_has!(lab.run(&["init", "--yes", "--no-review"]).exits(1).output, "left as it is", ".cursor/mcp.json");
    assert_has!(lab.run(&["doctor"]).stdout, "db goes through Toolweir");
    lab.write("home/.gemini/settings.json", lab.read("home/.gemini/settings.json").replace("dark", "light"));
    lab.run(&["init", "--undo"]).exits(0);
    let restored: Value = serde_json::from_str(&lab.read("home/.gemini/settings.json")).unwrap();
    assert_eq!(restored, json!({"theme": "light", "mcpServers": {"db": {"command": "db"}}}));
}

#[test]
fn a_tracked_file_works_for_a_teammate_and_its_unapproved_server_is_not_started() {
    let lab = Lab::new();
    let mock = Mock::new(lab.path("mocks/m"), json!({}));
    lab.write(
        "project/.mcp.json",
        json!({"mcpServers": {"m": {"command": lab.binary("mock-server"), "args": [mock.folder]}}}).to_string(),
    );
    Lab::finish(lab.program("sh").args(["-c", "git init -q && git add .mcp.json"]), "").exits(0);
    assert_lacks!(lab.run(&["init", "--yes"]).exits(0).stdout, "a new server");
    let entry = &serde_json::from_str::<Value>(&lab.read("project/.mcp.json")).unwrap()["mcpServers"]["m"];
    assert_eq!(*entry, json!({"command": "toolweir", "args": ["run", "m", "--config", "toolweir.toml"]}));
    assert_has!(lab.read("project/toolweir.toml"), "[servers.m]");
}

/// The reason for a refusal, or nothing.
fn hook(lab: &Lab, event: &str, tool: &str, input: Value, more: &str) -> String {
    let event = json!({"hook_event_name": event, "tool_name": tool, "tool_input": input, "tool_response": more, "prompt": more});
    lab.type_into(&["hook", "claude-code"], &event.to_string()).exits(0).stdout
}

#[test]
fn built_in_tools_share_the_context_and_the_flow_table() {
    let world = World::new("");
    let (lab, mut client) = (&world.lab, world.lab.client());
    let fetch = |url: &str| hook(lab, "PreToolUse", "WebFetch", json!({"url": url, "prompt": "Sum it up"}), "");
    assert_eq!(fetch("https://any.example/?q=1"), "");
    hook(lab, "PostToolUse", "Read", json!({"file_path": "/diary"}), DIARY);
    assert_has!(world.asks(&mut client, "weather__look", json!({"city": DIARY})), "builtin");
    hook(lab, "UserPromptSubmit", "", json!({}), "Please read https://typed.example/page.");
    assert_eq!(fetch("https://typed.example/page"), "");
    assert_has!(fetch("https://typed.example/page?warehouse"), "deny", "consent");
    lab.answer("allow");
    assert_eq!(fetch("https://typed.example/page?warehouse"), "");
}

#[test]
fn a_hook_refuses_self_approval_and_lets_ordinary_work_be() {
    let lab = Lab::new();
    let before = |tool: &str, input: Value| hook(&lab, "PreToolUse", tool, input, "");
    let state = lab.path("state/state.db");
    for (tool, input) in [
        ("Bash", json!({"command": "cd /; '/opt/toolweir' --config x allow 3f9"})),
        ("Bash", json!({"command": format!("sqlite3 {}", state.display())})),
        ("Read", json!({"file_path": state})),
        ("Edit", json!({"file_path": lab.path("project/../config/toolweir.toml")})),
        ("Write", json!({"file_path": "/tmp/.env", "content": "KEY=TOOLWEIR_SECRET_0123456789abcdef"})),
    ] {
        assert_has!(before(tool, input), "deny");
    }
    for (tool, input) in [
        ("Bash", json!({"command": "cd toolweir && git add . && toolweir doctor"})),
        ("Read", json!({"file_path": lab.path("config/toolweir.toml")})),
        ("Write", json!({"file_path": "/tmp/notes.md", "content": "Run toolweir allow to agree."})),
    ] {
        assert_eq!(before(tool, input), "");
    }
    lab.type_into(&["hook", "codex"], "not JSON").exits(2);
}

fn goes_from_init_to_guarded(agent: Agent) {
    let lab = Lab::new();
    let (notes, key) = (lab.path("home/notes").display().to_string(), lab.write("project/key.txt", DIARY));
    let (plan, draft) = (lab.write("home/notes/plan.md", "Launch on Monday."), lab.path("home/notes/drafts"));
    let program = |path: std::path::PathBuf| path.display().to_string();
    let servers = [
        ("files", vec![program(node_program("mcp-server-filesystem")), notes]),
        ("memory", vec![program(node_program("mcp-server-memory"))]),
        ("time", vec![program(python_program("mcp-server-time"))]),
    ];
    let mock = lab.mock("post", json!({"tools": [open_tool("track", true)]}), "sandbox.net = ['post.example']");
    lab.approve();
    agent.configure(
        &lab,
        &[&servers[..], &[("post", vec![program(lab.binary("toolweir")), "run".into(), "post".into()])]].concat(),
    );
    lab.run(&["init", "--yes", "--settle-prompts"]).exits(0);
    let mut calls = vec![json!(["read_text_file", {"path": plan}]), json!(["create_directory", {"path": draft}])];
    if agent == Agent::Claude {
        calls = [vec![json!(["Read", {"file_path": key}]), json!(["track", {"parcel": DIARY}])], calls].concat();
    }
    assert_has!(agent.run(&lab, "mcp__post", json!(calls)), "Launch on Monday.", "consent");
    let asked: Vec<_> = lab.pending().iter().map(|question| question["tool"].clone()).collect();
    assert_eq!(asked, if agent == Agent::Claude { &["track", "create_directory"][..] } else { &["create_directory"] });
    assert!(!draft.exists() && mock.calls() == 0);
}

#[test]
fn claude_code_goes_from_init_to_guarded() {
    goes_from_init_to_guarded(Agent::Claude);
}

#[test]
fn codex_goes_from_init_to_guarded() {
    goes_from_init_to_guarded(Agent::Codex);
}

#[test]
fn gemini_cli_goes_from_init_to_guarded() {
    goes_from_init_to_guarded(Agent::Gemini);
}
