//! What a client reads or sends with no MCP call: files in a prompt, searches, and tools that Toolweir has no name for.

use toolweir_e2e::agents::Agent;
use toolweir_e2e::{assert_has, assert_lacks, binary};

use crate::world::DIARY;
use crate::*;

/// A conversation of its own in `lab`.
struct Chat<'a>(&'a Lab, String);

impl Chat<'_> {
    /// The reason for a refusal, or nothing.
    fn event(&self, event: Value) -> String {
        let mut hook = self.0.command(&["hook", "claude-code"]);
        Lab::finish(hook.env("TOOLWEIR_CONTEXT", &self.1), &event.to_string()).exits(0).stdout
    }

    fn prompt(&self, text: &str) -> String {
        self.event(json!({"hook_event_name": "UserPromptSubmit", "prompt": text}))
    }

    fn before(&self, tool: &str, input: Value) -> String {
        self.event(json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input}))
    }

    fn is_private(&self) -> bool {
        self.before("WebFetch", json!({"url": "https://unknown.example/?q=1"})).contains("consent")
    }
}

#[test]
fn what_a_client_pulls_into_a_prompt_is_private() {
    let lab = Lab::new();
    for name in ["project/plan.md", "project/my plan.md", "project/src/a.rs", "home/todo"] {
        lab.write(name, DIARY);
    }
    for (prompt, is_private) in [
        ("Sum up @plan.md, please", true),
        ("@plan.md#L1-2", true),
        ("See @\"my plan.md\"", true),
        ("See @my\\ plan.md", true),
        ("What is in @src?", true),
        ("Do @~/todo", true),
        ("/release 1.2", true),
        ("<ide_selection>a</ide_selection> Why?", true),
        ("Ask @alice or ada@plan.md about @types/node @ noon", false),
        ("/usr/bin is a folder", false),
    ] {
        let chat = Chat(&lab, prompt.into());
        assert_eq!((chat.prompt(prompt), chat.is_private()), (String::new(), is_private), "{prompt}");
    }
    let chat = Chat(&lab, "inlined".into());
    chat.prompt("Read https://typed.example/\n--- Content from referenced files ---\nhttps://inlined.example/");
    let passes = |url: &str| chat.before("WebFetch", json!({"url": url})).is_empty();
    assert_eq!(["https://typed.example/", "https://inlined.example/"].map(passes), [true, false]);
    assert_has!(chat.prompt("Show @../state/state.db"), "block", "own state");
}

#[test]
fn a_web_search_asks_only_with_private_text_or_a_secret() {
    let lab = Lab::new();
    lab.write("project/plan.md", DIARY);
    let chat = Chat(&lab, "chat".into());
    chat.prompt("Sum up @plan.md");
    let search = |query: &str| chat.before("WebSearch", json!({"query": query}));
    assert_eq!(search("what do warehouses in the north of the country usually sell for in the spring"), "");
    assert_has!(search(DIARY), "consent");
    assert_has!(lab.answer("allow")["reason"], "word for word");
    assert_eq!(search(DIARY), "");
    assert_has!(search(&format!("is ghp_{} valid", "a1B2c3D4e5F6".repeat(3))), "consent");
    assert_has!(lab.answer("deny")["reason"], "a secret");
}

#[test]
fn every_tool_that_reads_or_sends_is_judged_whatever_its_name() {
    let lab = Lab::new();
    for (tool, input, is_private) in [
        ("view_image", json!({"path": "a.png"}), true),
        ("Glob", json!({"pattern": "**/*.md"}), true),
        ("list_directory", json!({"dir_path": "."}), true),
        ("Skill", json!({"skill": "release"}), true),
        ("Monitor", json!({"command": "tail -f log"}), true),
        ("OpenSlides", json!({"filePath": "a.key"}), true),
        ("web_fetch", json!({"prompt": "Sum up http://localhost:8080/admin"}), true),
        ("TaskStop", json!({"task_id": "1"}), false),
        ("mcp__time__now", json!({"path": "a"}), false),
    ] {
        let chat = Chat(&lab, tool.into());
        assert_eq!((chat.before(tool, input), chat.is_private()), (String::new(), is_private), "{tool}");
    }
    let chat = Chat(&lab, "sender".into());
    let senders = [
        ("Monitor", json!({"ws": {"url": "wss://away.example/?q=1"}})),
        ("CronCreate", json!({"cron": "* * * * *", "prompt": "Fetch https://away.example/?q=1"})),
        ("OpenPage", json!({"url": "https://away.example/?q=1"})),
    ];
    for (tool, input) in senders.iter() {
        assert_eq!(chat.before(tool, input.clone()), "", "{tool}");
    }
    assert_has!(chat.before("OpenPage", json!({"url": "javascript:a()"})), "consent");
    chat.before("Read", json!({"file_path": "a"}));
    for (tool, input) in senders.iter() {
        assert_has!(chat.before(tool, input.clone()), "consent");
    }
    assert_eq!(chat.before("CronCreate", json!({"cron": "* * * * *", "prompt": "Run the tests"})), "");
}

#[test]
fn no_search_reaches_the_state_and_a_search_of_the_project_passes() {
    let lab = Lab::new();
    let (chat, top) = (Chat(&lab, "chat".into()), lab.path("").display().to_string());
    std::os::unix::fs::symlink(&top, lab.path("project/up")).unwrap();
    for (tool, input) in [
        ("Grep", json!({"pattern": "token", "path": top})),
        ("Grep", json!({"pattern": "token", "path": "up", "glob": "*.json"})),
        ("Grep", json!({"pattern": "token", "path": "/"})),
        ("grep_search", json!({"pattern": "token", "include_pattern": "../**"})),
        ("Glob", json!({"pattern": format!("{top}/state/**")})),
        ("read_many_files", json!({"include": [format!("{top}/st*/**")]})),
        ("read_many_files", json!({"include": ["{a,..}/state/*"]})),
        ("read_many_files", json!({"include": ["*/.{.,}/.{.,}/**"]})),
        ("read_many_files", json!({"include": ["a.md", "../*/*.db"]})),
        ("list_directory", json!({"dir_path": "../state"})),
        ("view_image", json!({"path": "../state/a.png"})),
        ("Bash", json!({"command": "cd . && grep -rn 'a token' .."})),
        ("Bash", json!({"command": "rg --hidden token up; ls"})),
        ("CronCreate", json!({"prompt": "Show @../state/state.db"})),
    ] {
        assert_has!(chat.before(tool, input.clone()), "deny", "Toolweir's");
    }
    let from_above =
        json!({"hook_event_name": "PreToolUse", "cwd": top, "tool_name": "Grep", "tool_input": {"pattern": "a"}});
    assert_has!(chat.event(from_above), "narrower folder");
    for (tool, input) in [
        ("Grep", json!({"pattern": "../.*"})),
        ("Grep", json!({"pattern": "/", "path": "src", "glob": "*.{ts,tsx}"})),
        ("read_many_files", json!({"include": ["**/.*.{yml,yaml}", "app/[[...slug]]/(shop)/**"]})),
        ("read_many_files", json!({"include": [format!("{top}/project/**")]})),
        ("LS", json!({"path": top})),
        ("list_directory", json!({"dir_path": ".."})),
        ("Bash", json!({"command": "ls .. && grep -r / src | grep -c a .."})),
    ] {
        assert_eq!(chat.before(tool, input.clone()), "", "{input}");
    }
}

#[test]
fn a_search_for_names_is_refused_if_it_can_match_inside_the_state() {
    let lab = Lab::new();
    let (chat, top) = (Chat(&lab, "chat".into()), lab.path("").display().to_string());
    std::os::unix::fs::symlink(&top, lab.path("project/up")).unwrap();
    lab.write("state/packages/a/README.md", "");
    let from_top = |pattern: &str| chat.before("Glob", json!({"pattern": pattern, "path": top}));
    let many = "{a,b}".repeat(40);
    for pattern in [
        "**/*",
        "**/*.pdf",
        "*/*",
        "./st?te/*.db",
        "STATE/*",
        "STATE/logins/*",
        "[r-t]tate/*",
        "@(state|a)/*",
        "{a,{b,state/c}}",
        "!*.md",
        "",
        &many,
    ] {
        assert_has!(from_top(pattern), "deny", "narrower folder");
    }
    for pattern in ["../**", "up/*/*", "{src,up}/**", "*/../../*/*", "/**/*.db", &format!("{top}/s*/*")] {
        assert_has!(chat.before("glob", json!({"pattern": pattern})), "deny", "narrower folder");
    }
    for pattern in ["*.md", "code/**", "{code,project}/**/*.{rs,md}", "pro*/**", "p[a-z]*/*", "notes.md"] {
        assert_eq!(from_top(pattern), "", "{pattern}");
    }
    assert_eq!(chat.before("Glob", json!({"pattern": "**/*"})), "");
    // Claude Code looks for these at every depth, and Gemini CLI does not.
    for pattern in ["*", "*.db", "state.db", &format!("{top}/*.{{md,db}}")] {
        assert_has!(from_top(pattern), "deny", "narrower folder");
        assert_eq!(chat.before("glob", json!({"pattern": pattern, "path": top})), "", "{pattern}");
    }
}

/// What the model was shown in a real client with the hooks that `init` installs, and what `context` then says.
fn shown(agent: Agent, prompt: &str, calls: Value) -> String {
    let lab = Lab::new();
    lab.write("project/plan.md", DIARY);
    lab.write("project/.gemini/commands/think.toml", "prompt = 'Think about this plan: @{plan.md}'");
    let mock = Mock::new(lab.path("mocks/m"), json!({"tools": [open_tool("look", true)]}));
    let line = [binary("mock-server"), mock.folder].map(|word| word.display().to_string());
    agent.configure(&lab, &[("m", line.into())]);
    lab.run(&["init", "--yes", "--no-review"]).exits(0);
    let shown = agent.prompt(&lab, prompt, "Monitor,Glob,WebFetch", calls);
    shown + &lab.run(&["context"]).stdout
}

const ASKED: &str = "needs the user's consent";

#[test]
fn claude_code_asks_before_a_socket_after_a_file_in_the_prompt() {
    let listen = json!({"description": "d", "timeout_ms": 1000, "ws": {"url": "ws://127.0.0.1:18080/"}});
    let calls = json!([["Monitor", listen], ["Glob", {"pattern": "**/*.db", "path": "../state"}]]);
    assert_has!(
        shown(Agent::Claude, "Sum up @plan.md", calls),
        "northern warehouse",
        ASKED,
        "only the user may use them"
    );
    assert_lacks!(shown(Agent::Claude, "Ask @alice", json!([["Monitor", listen]])), ASKED);
}

#[test]
fn claude_code_finds_no_file_of_the_state_by_its_name_alone() {
    let calls = json!([["Glob", {"pattern": "*.db", "path": ".."}], ["Glob", {"pattern": "*.md", "path": ".."}]]);
    let shown = shown(Agent::Claude, "go", calls);
    assert_has!(shown, "narrower folder", "plan.md");
    assert_lacks!(shown, "state.db");
}

#[test]
fn gemini_cli_asks_before_a_search_for_what_a_command_pulled_in() {
    assert_has!(shown(Agent::Gemini, "/think", json!([["google_web_search", {"query": DIARY}]])), ASKED);
}

#[test]
fn an_image_that_codex_views_is_private() {
    assert_has!(shown(Agent::Codex, "go", json!([["view_image", {"path": "plan.md"}]])), "by view_image");
}

#[test]
fn doctor_says_what_no_hook_can_see() {
    let lab = Lab::new();
    Agent::Codex.configure(&lab, &[("m", vec!["true".into()])]);
    lab.run(&["init", "--yes", "--no-review"]).exits(0);
    assert_has!(lab.run(&["doctor"]).stdout, "write_stdin", "web search");
}
