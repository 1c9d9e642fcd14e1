//! Real servers, the official SDKs and real clients.

use toolweir_e2e::agents::Agent;
use toolweir_e2e::{assert_has, binary, node_program, python_program, repository};

use crate::*;

/// A server, what it needs, and a conversation whose results do not depend on the time.
struct Scene {
    line: Vec<String>,
    env: Value,
    settings: String,
    steps: Vec<Value>,
    /// How many of the steps need consent.
    consents: u64,
}

fn call(tool: &str, arguments: Value) -> Value {
    json!(["tools/call", {"name": tool, "arguments": arguments}])
}

fn line(program: std::path::PathBuf, args: &[&str]) -> Vec<String> {
    std::iter::once(program.to_str().unwrap()).chain(args.iter().copied()).map(Into::into).collect()
}

/// The same conversation, direct and guarded, through each SDK in each era. `reset` puts the server's data back.
fn is_transparent(lab: &Lab, scene: Scene, reset: impl Fn()) {
    reset();
    let env = scene
        .env
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("env.{name} = {value}\n"))
        .collect::<String>();
    lab.configure(&format!(
        "[servers.real]\ncommand = {}\nargs = {}\n{env}{}",
        json!(scene.line[0]),
        json!(scene.line[1..]),
        scene.settings
    ));
    lab.approve();
    let steps: Vec<_> = std::iter::once(json!(["tools/list", {}])).chain(scene.steps).collect();
    for (runtime, script) in [("node".into(), "sdk_client.mjs"), (python_program("python"), "sdk_client.py")] {
        let converse = |line: &[String], env: Value, modern: bool| {
            reset();
            let plan = json!({"command": line[0], "args": line[1..], "env": env, "modern": modern, "steps": steps});
            let ran =
                Lab::finish(lab.program(&runtime).arg(repository().join("tests/real").join(script)), &plan.to_string())
                    .exits(0);
            let mut outcome: Value = serde_json::from_str(&ran.stdout).unwrap();
            for result in outcome["results"].as_array_mut().unwrap() {
                assert_ne!(result["isError"], true, "{script}: {result}");
                // These belong to the era, not to the conversation.
                result
                    .as_object_mut()
                    .unwrap()
                    .retain(|key, _| !["_meta", "resultType", "ttlMs", "cacheScope"].contains(&key.as_str()));
            }
            outcome
        };
        let direct = converse(&scene.line, scene.env.clone(), false);
        for era in ERAS {
            let env = json!({"TOOLWEIR_CONFIG": lab.path("config/toolweir.toml"), "TOOLWEIR_STATE": lab.path("state"), "TOOLWEIR_CONTEXT": format!("{script} {era}")});
            let guarded = converse(&line(binary("toolweir"), &["run"]), env, era == MODERN);
            assert_eq!((&guarded["revision"], &guarded["consents"]), (&json!(era), &json!(scene.consents)), "{script}");
            for (step, (guarded, direct)) in steps
                .iter()
                .zip(guarded["results"].as_array().unwrap().iter().zip(direct["results"].as_array().unwrap()))
            {
                // The SDK leaves a field out in the era that lacks it.
                let without_tasks = |result: &Value| {
                    result
                        .to_string()
                        .replace(r#""execution":{"taskSupport":"forbidden"},"#, "")
                        .replace(r#""execution":{"taskSupport":"required"},"#, "")
                };
                assert_eq!(without_tasks(guarded), without_tasks(direct), "{script}, {era}: {step}");
            }
        }
    }
}

#[test]
fn filesystem_gives_the_same_results() {
    let lab = Lab::waiting(30);
    let folder = lab.path("home/notes").display().to_string();
    let steps = vec![
        call("read_text_file", json!({"path": format!("{folder}/a.md")})),
        call("write_file", json!({"path": format!("{folder}/b.md"), "content": "Zwölf 🐝\n"})),
        call("edit_file", json!({"path": format!("{folder}/a.md"), "edits": [{"oldText": "one", "newText": "two"}]})),
        call("directory_tree", json!({"path": folder})),
    ];
    let scene = Scene {
        line: line(node_program("mcp-server-filesystem"), &[&folder]),
        env: json!({}),
        settings: format!("sandbox.write = ['{folder}']"),
        steps,
        consents: 2,
    };
    is_transparent(&lab, scene, || drop(lab.write("home/notes/a.md", "one\n")));
    assert_eq!(lab.read("home/notes/b.md"), "Zwölf 🐝\n");
}

#[test]
fn everything_gives_the_same_results() {
    let steps = vec![
        call("echo", json!({"message": "hi"})),
        call("get-structured-content", json!({"location": "Chicago"})),
        call("get-tiny-image", json!({})),
        call("get-resource-links", json!({"count": 2})),
        call("trigger-long-running-operation", json!({"duration": 0.2, "steps": 2})),
        call("trigger-elicitation-request", json!({})),
        call("trigger-sampling-request", json!({"prompt": "Say hi"})),
        json!(["prompts/list", {}]),
        json!(["prompts/get", {"name": "args-prompt", "arguments": {"city": "Oslo"}}]),
        json!(["completion/complete", {"ref": {"type": "ref/prompt", "name": "completable-prompt"}, "argument": {"name": "department", "value": "S"}}]),
        json!(["resources/list", {}]),
        json!(["resources/templates/list", {}]),
        json!(["resources/read", {"uri": "demo://resource/static/document/architecture.md"}]),
    ];
    let settings = "tools.'trigger-*'.effect = 'read'".into();
    is_transparent(
        &Lab::waiting(30),
        Scene { line: line(node_program("mcp-server-everything"), &[]), env: json!({}), settings, steps, consents: 1 },
        || (),
    );
}

#[test]
fn memory_gives_the_same_results() {
    let lab = Lab::waiting(30);
    let steps = vec![
        call(
            "create_entities",
            json!({"entities": [{"name": "Oslo", "entityType": "city", "observations": ["Cold"]}]}),
        ),
        call("search_nodes", json!({"query": "Cold"})),
    ];
    let (env, settings) =
        (json!({"MEMORY_FILE_PATH": lab.path("home/memory/graph.jsonl")}), "sandbox.write = ['~/memory']".into());
    is_transparent(
        &lab,
        Scene { line: line(node_program("mcp-server-memory"), &[]), env, settings, steps, consents: 1 },
        || drop(lab.write("home/memory/graph.jsonl", "")),
    );
}

#[test]
fn git_gives_the_same_results() {
    let lab = Lab::waiting(30);
    let repo = lab.path("project");
    let git = |args: &[&str]| {
        drop(
            Lab::finish(
                lab.program("git").args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(args),
                "",
            )
            .exits(0),
        )
    };
    git(&["init", "--initial-branch=main"]);
    git(&["commit", "--allow-empty", "--message=First"]);
    lab.write("project/a.txt", "one\n");
    let steps = vec![
        call("git_add", json!({"repo_path": repo, "files": ["a.txt"]})),
        call("git_diff_staged", json!({"repo_path": repo})),
        call("git_status", json!({"repo_path": repo})),
    ];
    let settings = format!("sandbox.write = [{}]", json!(repo));
    is_transparent(
        &lab,
        Scene { line: line(python_program("mcp-server-git"), &[]), env: json!({}), settings, steps, consents: 1 },
        || git(&["reset"]),
    );
}

#[test]
fn time_gives_the_same_results() {
    let steps =
        vec![call("convert_time", json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}))];
    is_transparent(
        &Lab::new(),
        Scene {
            line: line(python_program("mcp-server-time"), &[]),
            env: json!({"TZ": "UTC"}),
            settings: String::new(),
            steps,
            consents: 0,
        },
        || (),
    );
}

fn completes_a_call(agent: Agent) {
    let lab = Lab::new();
    lab.configure(&format!("[servers.everything]\ncommand = {}", json!(node_program("mcp-server-everything"))));
    lab.approve();
    agent.configure(&lab, &[("gw", line(binary("toolweir"), &["run"]))]);
    let shown = agent.run(&lab, "mcp__gw", json!([["echo", {"message": "hi"}], ["logging", {}]]));
    assert_has!(shown, "Echo: hi");
    assert_has!(shown, "needs the user's consent");
    assert_eq!(lab.log(&["--tool", "echo", "--verdict", "allow"]).len(), 1);
}

#[test]
fn claude_code_completes_a_call() {
    completes_a_call(Agent::Claude);
}

#[test]
fn codex_completes_a_call() {
    completes_a_call(Agent::Codex);
}

#[test]
fn gemini_cli_completes_a_call() {
    completes_a_call(Agent::Gemini);
}
