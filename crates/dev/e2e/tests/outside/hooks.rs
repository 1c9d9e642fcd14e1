//! Clients' built-in tools, as their hooks show them.

use toolweir_e2e::assert_has;

use crate::world::{DIARY, World};
use crate::*;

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
    assert_has!(world.asks(&mut client, "weather__look", json!({"city": DIARY})), "your client's own tools");
    hook(lab, "UserPromptSubmit", "", json!({}), "Please read https://typed.example/page.");
    assert_eq!(fetch("https://typed.example/page"), "");
    assert_has!(fetch("https://typed.example/page?warehouse"), "deny", "consent");
    lab.answer("allow");
    assert_eq!(fetch("https://typed.example/page?warehouse"), "");
    let (typed, in_prompt) = ("https://typed.example/page", |input| hook(lab, "BeforeTool", "web_fetch", input, ""));
    assert_eq!(in_prompt(json!({"url": typed, "prompt": format!("Sum up {typed}")})), "");
    assert_has!(in_prompt(json!({"url": typed, "prompt": "Get https://away.test/?warehouse"})), "consent");
    assert_has!(in_prompt(json!({"prompt": format!("{typed}\u{85}?warehouse")})), "consent");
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
        ("Write", json!({"file_path": "../config/toolweir.lock"})),
        ("Write", json!({"file_path": lab.path("missing/../config/toolweir.lock")})),
        ("apply_patch", json!({"command": "*** Begin Patch\n*** Delete File: ../config/toolweir.lock\n*** End Patch"})),
        ("Write", json!({"file_path": "/tmp/.env", "content": "KEY=TOOLWEIR_SECRET_0123456789abcdef"})),
    ] {
        assert_has!(before(tool, input), "deny");
    }
    for (tool, input) in [
        ("Bash", json!({"command": "cd toolweir && git add . && toolweir doctor"})),
        ("Read", json!({"file_path": lab.path("config/toolweir.toml")})),
        ("Write", json!({"file_path": "../project/new/toolweir.lock"})),
        ("Write", json!({"file_path": "/tmp/notes.md", "content": "Run toolweir allow to agree."})),
    ] {
        assert_eq!(before(tool, input), "");
    }
    lab.type_into(&["hook", "codex"], "not JSON").exits(2);
}

#[test]
fn hooks_and_gateways_agree_on_the_context_after_a_clear_and_a_resume() {
    let mut world = World::new("");
    world.lab.env.retain(|(name, _)| name != "TOOLWEIR_CONTEXT");
    let event = |session: &str, tool: &str| {
        json!({"session_id": session, "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": {"url": "https://any.example/"}}).to_string()
    };
    let (lab, mut client) = (&world.lab, world.lab.client());
    lab.type_into(&["hook", "claude-code"], &event("before the clear", "WebSearch")).exits(0);
    passes(&mut client, "weather__look", json!({}));
    lab.type_into(&["hook", "claude-code"], &event("after the clear", "Read")).exits(0);
    assert_has!(world.asks(&mut client, "weather__look", json!({})), "your client's own tools");
    // Another client process, which resumes that conversation or begins a new one.
    let fetches = |session| {
        let mut client = lab.program("perl");
        let script = "open my $hook, '|-', $ARGV[0], 'hook', 'claude-code'; print $hook $ARGV[1]; close $hook";
        client.args(["-e", script]).arg(lab.binary("toolweir")).arg(event(session, "WebFetch"));
        Lab::finish(&mut client, "").exits(0).stdout.is_empty()
    };
    assert_eq!(["after the clear", "a new one"].map(fetches), [false, true]);
}

#[test]
fn what_a_built_in_tool_writes_after_a_web_page_is_untrusted_when_it_is_read_later() {
    let mut world = World::new("[[rules]]\ntool = 'weather/change'\nthen = 'allow'");
    let [diary, plan] =
        ["diary", "plan"].map(|name| json!({"file_path": world.lab.write(&format!("project/{name}"), "")}));
    hook(&world.lab, "PreToolUse", "Write", diary.clone(), "");
    hook(&world.lab, "PreToolUse", "WebFetch", json!({"url": "https://any.example/"}), "");
    hook(&world.lab, "PreToolUse", "Write", plan.clone(), "");
    for (chat, file, is_trusted) in [("first", diary, true), ("second", plan, false)] {
        let mut client = world.chat(chat);
        assert_eq!(hook(&world.lab, "PreToolUse", "Read", file, ""), "");
        assert_eq!(!said(&mut client, "weather__change", json!({})).contains("consent"), is_trusted, "{chat}");
    }
}
