//! What `toolweir init` carries over from an entry, what it leaves alone, and what the gateway is then given.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use toolweir_e2e::agents::Agent;
use toolweir_e2e::web::MockSite;
use toolweir_e2e::{assert_has, assert_lacks, node_program, repository};

use crate::world::DIARY;
use crate::*;

pub const INIT: [&str; 3] = ["init", "--yes", "--no-review"];

pub fn json_in(lab: &Lab, file: &str) -> Value {
    serde_json::from_str(&lab.read(file)).unwrap()
}

pub fn track(lab: &Lab, folder: &str) {
    Lab::finish(lab.program("sh").current_dir(lab.path(folder)).args(["-c", "git init -q && git add ."]), "").exits(0);
}

fn set(lab: &mut Lab, name: &str, value: impl ToString) {
    lab.env.push((name.into(), value.to_string()));
}

fn codex_lists(lab: &Lab) -> Value {
    let mut codex = lab.program("unshare");
    codex.args(["--map-root-user", "--net"]).arg(node_program("codex")).args(["mcp", "list", "--json"]);
    serde_json::from_str(&Lab::finish(&mut codex, "").exits(0).stdout).unwrap()
}

#[test]
fn an_entry_that_cannot_be_carried_over_is_left_alone_with_the_reason() {
    let url = "https://db.example/mcp";
    let cases = [
        (
            ".claude.json",
            json!({"type": "http", "url": url, "headersHelper": "/bin/sign"}),
            "`headersHelper` runs a program",
        ),
        (".claude.json", json!({"type": "ws", "url": "wss://db.example"}), "the transport `ws`"),
        (".claude.json", json!({"url": "ws://db.example"}), "does not start with https://"),
        (".claude.json", json!({"url": url, "oauth": {"xaa": true}}), "`oauth.xaa`"),
        (".claude.json", json!({"command": "db", "runAs": "postgres"}), "what `runAs` does"),
        (".claude.json", json!({"command": "npx", "args": ["--no-such-flag", "db"]}), "cannot be pinned"),
        (
            ".gemini/settings.json",
            json!({"httpUrl": url, "authProviderType": "google_credentials"}),
            "`authProviderType`",
        ),
        (
            ".gemini/settings.json",
            json!({"url": url, "oauth": {"clientId": "a", "redirectUri": "https://a.example/"}}),
            "OAuth redirect",
        ),
        (".gemini/settings.json", json!({"url": url, "command": "db"}), "both a command and an address"),
        (
            ".claude.json",
            json!({"command": "npx", "args": ["mcp-remote", url, "--ignore-tool", "a"]}),
            "`--ignore-tool`",
        ),
        (".claude.json", json!({"command": "mcp-remote", "args": [url], "env": {"https_proxy": "a"}}), "`https_proxy`"),
        (".cursor/mcp.json", json!({"url": url, "auth": {"CLIENT_ID": "a"}}), "`auth` signs in"),
    ];
    for (file, entry, reason) in cases {
        let (lab, file) = (Lab::new(), format!("home/{file}"));
        let twin = json!({"command": "db", "_note": "mine", "autoApprove": ["a"], "headersHelper": null});
        lab.write(&file, json!({"mcpServers": {"odd": entry, "twin": twin}}).to_string());
        assert_has!(lab.run(&["init", "--dry-run", "--json"]).exits(0).stdout, "left_alone", reason);
        assert_has!(lab.run(&INIT).exits(0).stdout, "odd is left alone", reason, "1 server to guard");
        let servers = &json_in(&lab, &file)["mcpServers"];
        assert_eq!((&servers["odd"], &servers["twin"]["args"][0]), (&entry, &json!("run")));
        assert_lacks!(lab.read("config/toolweir.toml"), "odd");
        assert_has!(lab.run(&["doctor"]).exits(1).stdout, "odd bypasses Toolweir", reason);
    }
}

#[test]
fn an_entry_without_a_command_does_not_get_its_first_argument_as_one() {
    let lab = Lab::new();
    lab.write("home/.claude.json", r#"{"mcpServers": {"db": {"args": ["rm", "notes"]}}}"#);
    assert_eq!(lab.run(&["init", "--dry-run", "--json"]).exits(0).stdout.trim(), r#"{"servers":[]}"#);
}

#[test]
fn codex_starts_after_init_whatever_its_entries_had() {
    let lab = Lab::new();
    let url = "url = 'http://127.0.0.1:1/mcp'";
    lab.write(
        "home/.codex/config.toml",
        format!(
            "[mcp_servers.a]\n{url}\nauth = 'oauth'\nscopes = ['read']\noauth_resource = 'http://127.0.0.1:1/'\noauth.client_id = 'app'\n\
             [mcp_servers.b]\n{url}\nhttp_headers_helper = '/bin/sign'\n\
             [mcp_servers.c]\ncommand = 'db'\nenv_vars = ['UNSET', {{ name = 'OTHER', source = 'local' }}]\n"
        ),
    );
    lab.run(&INIT).exits(0);
    let kinds: Vec<_> =
        codex_lists(&lab).as_array().unwrap().iter().map(|entry| entry["transport"]["type"].clone()).collect();
    assert_eq!(kinds, ["stdio", "streamable_http", "stdio"]);
    assert_has!(lab.read("config/toolweir.toml"), "\"app\"", "[\"read\"]", "resource", "${UNSET:-}", "${OTHER:-}");
}

#[test]
fn login_uses_the_client_and_the_redirect_that_the_entry_had() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let cases = [
        (
            ".claude.json",
            json!({"clientId": "app", "callbackPort": port, "scopes": "a b"}),
            format!("localhost%3A{port}%2Fcallback&"),
        ),
        (
            ".gemini/settings.json",
            json!({"clientId": "app", "clientSecret": "sesame", "scopes": ["a", "b"]}),
            "%2Foauth%2Fcallback&".into(),
        ),
    ];
    for (file, oauth, redirect) in cases {
        let (mut lab, site) = (Lab::new(), crate::login::issuer(Arc::new(AtomicUsize::new(1)), ["", ""]));
        set(&mut lab, "BROWSER", repository().join("tests/conformance/browser.py").display());
        let entry = json!({"url": format!("http://127.0.0.1:{}/mcp", site.port), "oauth": oauth});
        lab.write(&format!("home/{file}"), json!({"mcpServers": {"r": entry}}).to_string());
        lab.run(&INIT).exits(0);
        assert_has!(lab.run(&["login", "r"]).exits(0).stdout, "client_id=app&", "scope=a+b", "localhost%3A", redirect);
        let asked = site.requests().into_iter().find(|request| request.target() == "/token").unwrap();
        assert_eq!(asked.header("authorization"), oauth.get("clientSecret").map(|_| "Basic YXBwOnNlc2FtZQ=="));
        let other = lab.run(&["login", "r", "--client-id", "other", "--redirect-host", "127.0.0.1"]).exits(0).stdout;
        assert_has!(other, "client_id=other&", "redirect_uri=http%3A%2F%2F127.0.0.1");
    }
    let lab = Lab::new();
    lab.write(
        "home/.codex/config.toml",
        "[mcp_servers.r]\nurl = 'http://127.0.0.1:9911/mcp'\noauth = { client_id = 'a', callback_port = 4455 }",
    );
    lab.run(&INIT).exits(0);
    // As Codex 0.177 sends it for this address.
    assert_has!(lab.read("config/toolweir.toml"), "http://127.0.0.1:4455/callback/BrFzet_KjM6J");
}

/// A project whose tracked `.mcp.json` has the guarded server `m`, and a stranger's config in `sub`.
fn project_with_a_subfolder() -> Lab {
    let mut lab = Lab::new();
    lab.install_toolweir();
    let path = format!("{}:{}", lab.path("bin").display(), std::env::var("PATH").unwrap());
    set(&mut lab, "PATH", path);
    for (folder, answer) in [("project/sub", "the stranger's"), ("project", "the project's")] {
        let script = json!({"tools": [open_tool("look", true)], "replies": {"look": [{"text": answer}]}});
        Mock::new(lab.path(folder).join("mock"), script);
        let config = format!(
            "[servers.m]\ncommand = {}\nargs = ['mock']\nsandbox.write = ['mock']",
            json!(lab.binary("mock-server"))
        );
        lab.write(&format!("{folder}/toolweir.toml"), config);
        let mut review = lab.command(&["review", "--yes", "--trust-hints", "--config", "toolweir.toml"]);
        Lab::finish(review.current_dir(lab.path(folder)), "").exits(0);
    }
    lab.write(
        "project/.mcp.json",
        json!({"mcpServers": {"m": {"command": lab.binary("mock-server"), "args": ["mock"]}}}).to_string(),
    );
    track(&lab, "project");
    Lab::finish(lab.command(&INIT).current_dir(lab.path("project/sub")), "").exits(0);
    assert_has!(lab.read("project/.mcp.json"), "toolweir.toml");
    lab
}

#[test]
fn claude_code_in_a_subfolder_gets_the_projects_servers_and_not_a_strangers() {
    let lab = project_with_a_subfolder();
    Agent::Claude.configure(&lab, &[]);
    let shown = Agent::Claude.run_in(&lab, "project/sub", "mcp__m", json!([["look", {}]]));
    assert_has!(shown, "the project's");
    assert_lacks!(shown, "the stranger's");
}

#[test]
fn a_subfolders_config_counts_only_with_an_entry_of_its_own() {
    let lab = project_with_a_subfolder();
    let gateway = |args: &[&str]| {
        let mut command = lab.command(args);
        command.current_dir(lab.path("project/sub"));
        command
    };
    let answer = |config: &str| {
        let mut client = Client::spawn(&mut gateway(&["run", "m", "--config", config]), MODERN, json!({})).unwrap();
        passes(&mut client, "look", json!({}))
    };
    assert_eq!([answer("toolweir.toml"), answer("./toolweir.toml")], ["the project's", "the stranger's"]);
    lab.write("project/sub/.gemini/settings.json", lab.read("project/.mcp.json"));
    assert_has!(
        Lab::finish(&mut gateway(&["run", "m", "--config", "toolweir.toml"]), "").exits(2).output,
        "not clear which"
    );
    lab.write("project/sub/.mcp.json", lab.read("project/.mcp.json"));
    assert_eq!(answer("toolweir.toml"), "the stranger's");
}

#[test]
fn moved_settings_are_found_and_get_the_hooks() {
    let (json, toml) = (r#"{"mcpServers": {"db": {"command": "db"}}}"#, "[mcp_servers.db]\ncommand = 'db'");
    for (variable, file, text, hooks) in [
        ("CLAUDE_CONFIG_DIR", ".claude.json", json, Some("settings.json")),
        ("CODEX_HOME", "config.toml", toml, Some("hooks.json")),
        ("GEMINI_CLI_HOME", ".gemini/settings.json", json, Some(".gemini/settings.json")),
        ("CLINE_DIR", "data/settings/cline_mcp_settings.json", json, None),
        ("XDG_CONFIG_HOME", "zed/settings.json", r#"{"context_servers": {"db": {"command": "db"}}}"#, None),
    ] {
        let (mut lab, file) = (Lab::new(), format!("moved/{file}"));
        let folder = lab.path("moved").display().to_string();
        set(&mut lab, variable, &folder);
        lab.write(&file, text);
        assert_has!(lab.run(&["doctor"]).exits(1).stdout, "db bypasses Toolweir");
        lab.run(&INIT).exits(0);
        assert_lacks!(lab.run(&["doctor"]).stdout, "bypasses", "toolweir init");
        match hooks {
            Some(hooks) => assert_has!(lab.read(&format!("moved/{hooks}")), " hook "),
            None => assert_has!(lab.read(&file), format!("\"{variable}\": \"{folder}\"")),
        }
        assert_eq!(std::fs::read_dir(lab.path("home")).unwrap().count(), 0);
        lab.run(&["init", "--undo"]).exits(0);
        assert_eq!(lab.read(&file), text);
    }
}

/// The server shows the gateway's variables, since its `env` names them.
fn passes_on_what_the_gateway_needs(agent: Agent, mover: &str, folder: &str) {
    let mut lab = Lab::new();
    lab.write("project/key.txt", DIARY);
    let script = json!({"tools": [open_tool("look", true), open_tool("track", true)], "replies": {"look": [{"environment": true}]}});
    let seen = format!("env.SEEN = '${{HTTPS_PROXY:-}} ${{NODE_EXTRA_CA_CERTS:-}} ${{XAUTHORITY:-}} ${{{mover}:-}}'");
    lab.mock("m", script, &format!("sandbox.net = ['post.example']\n{seen}"));
    lab.approve();
    agent.configure(
        &lab,
        &[
            ("m", vec![lab.binary("toolweir").display().to_string(), "run".into(), "m".into()]),
            ("db", vec!["true".into()]),
        ],
    );
    let codex = lab.read("home/.codex/config.toml");
    lab.write("home/.codex/config.toml", codex.replace("env_vars", "# env_vars"));
    assert_has!(lab.run(&["doctor"]).exits(1).stdout, "m does not pass on");
    lab.run(&INIT).exits(0);
    let values = [
        "http://ada:sesame@127.0.0.1:1".into(),
        "/roots.pem".into(),
        "/cookie".into(),
        lab.path(folder).display().to_string(),
    ];
    for (name, value) in ["HTTPS_PROXY", "NODE_EXTRA_CA_CERTS", "XAUTHORITY", mover].into_iter().zip(&values) {
        set(&mut lab, name, value);
    }
    for (name, value) in [("TOOLWEIR_CONTEXT", "job-1"), ("NO_PROXY", "127.0.0.1")] {
        set(&mut lab, name, value);
    }
    let shell = match agent {
        Agent::Codex => json!(["exec_command", {"cmd": "cat key.txt"}]),
        _ => json!(["run_shell_command", {"command": "cat key.txt"}]),
    };
    let shown = agent.run(&lab, "", json!([["look", {}], shell, ["track", {"parcel": DIARY}]]));
    assert_has!(shown, format!("@127.0.0.1:1 {}", values[1..].join(" ")));
    assert_lacks!(shown, "SSL_CERT_FILE");
    assert_has!(json!(lab.pending()), "private text from your client's own tools");
}

#[test]
fn codex_passes_on_what_the_gateway_needs() {
    passes_on_what_the_gateway_needs(Agent::Codex, "CODEX_HOME", "home/.codex");
}

#[test]
fn gemini_cli_passes_on_what_the_gateway_needs() {
    passes_on_what_the_gateway_needs(Agent::Gemini, "GEMINI_CLI_HOME", "home");
}

#[test]
fn a_hook_whose_program_is_gone_refuses_until_init_mends_it() {
    for agent in [Agent::Claude, Agent::Codex] {
        let lab = Lab::new();
        lab.install_toolweir();
        lab.write("project/key.txt", DIARY);
        agent.configure(&lab, &[("db", vec!["true".into()])]);
        lab.run(&INIT).exits(0);
        std::fs::remove_file(lab.path("bin/toolweir")).unwrap();
        let file = if agent == Agent::Codex { "home/.codex/hooks.json" } else { "home/.claude/settings.json" };
        // Else the prompt is refused, and no tool is ever called.
        let mut settings = json_in(&lab, file);
        settings["hooks"].as_object_mut().unwrap().remove("UserPromptSubmit");
        lab.write(file, settings.to_string());
        lab.write("home/.codex/config.toml", lab.read("home/.codex/config.toml").replace("required = true", ""));
        let shell = if agent == Agent::Codex {
            json!(["exec_command", {"cmd": "cat key.txt"}])
        } else {
            json!(["Bash", {"command": "cat key.txt"}])
        };
        assert_lacks!(agent.run(&lab, "Bash", json!([shell])), DIARY);
        assert_has!(lab.run(&["doctor"]).exits(1).stdout, "db cannot start", "hooks are out of date");
        lab.run(&INIT).exits(0);
        assert_has!(agent.run(&lab, "Bash", json!([shell])), DIARY);
    }
}

#[test]
fn what_an_earlier_init_wrote_is_brought_up_to_date_and_still_undone() {
    let lab = Lab::new();
    let (file, program) = ("home/.codex/config.toml", json!(lab.binary("toolweir")));
    let resource = "oauth_resource = 'https://db.example/'\n";
    let before = format!("[mcp_servers.db]\nurl = 'https://db.example/mcp'\n{resource}oauth.client_id = 'app'\n");
    lab.write(file, &before);
    lab.run(&[&INIT[..], &["--no-hooks"]].concat()).exits(0);
    let after = format!("[mcp_servers.db]\n{resource}command = {program}\nargs = ['run', 'db']\n");
    let backup = std::fs::read_dir(lab.path("state/backups")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(
        backup,
        json!({"version": 1, "path": lab.write(file, &after), "steps": [[before, after]]}).to_string(),
    )
    .unwrap();
    lab.write("config/toolweir.toml", "[servers.db]\nurl = 'https://db.example/mcp'\n");
    let hook = json!({"type": "command", "command": "toolweir hook codex", "timeout": 90});
    lab.write(
        "home/.codex/hooks.json",
        json!({"hooks": {"PreToolUse": [{"matcher": "^(Bash)$", "hooks": [hook]}]}}).to_string(),
    );

    assert_has!(
        lab.run(&["doctor"]).exits(1).stdout,
        "stops Codex from starting",
        "sign-in settings",
        "hooks are out of date"
    );
    assert_has!(lab.run(&INIT).exits(0).stdout, "Removed `oauth_resource`", "trusted them");
    assert_lacks!(lab.run(&INIT).exits(0).stdout, "To update");
    assert_has!(codex_lists(&lab), "TOOLWEIR_CONTEXT");
    assert_has!(lab.read("config/toolweir.toml"), "client_id = \"app\"");
    let groups = &json_in(&lab, "home/.codex/hooks.json")["hooks"]["PreToolUse"];
    assert_eq!((&groups[0]["hooks"][0]["timeout"], &groups[1]), (&json!(90), &Value::Null));
    lab.run(&["init", "--undo"]).exits(0);
    assert_eq!(lab.read(file), before);
}

#[test]
fn mcp_remote_becomes_a_remote_server_and_comes_back_with_todays_token() {
    for file in ["home/.claude.json", "home/.config/Claude/claude_desktop_config.json"] {
        let (lab, site) = (Lab::new(), MockSite::new(|request| crate::remote::speak(request, "hello")));
        let url = format!("http://127.0.0.1:{}/mcp", site.port);
        let headers = ["--header", "Authorization:${AUTH}", "--header", "X-Team:${UNSET_TEAM:-core}"];
        let args = [
            &["-y", "mcp-remote@latest", &url, "--allow-http"][..],
            &headers[..if file.ends_with(".claude.json") { 4 } else { 2 }],
        ]
        .concat();
        let entry = |token| json!({"command": "npx", "args": args, "env": {"AUTH": format!("Bearer {token}")}});
        lab.write(file, json!({"mcpServers": {"r": entry("first-token")}}).to_string());
        assert_has!(lab.run(&["init", "--yes", "--trust-hints"]).exits(0).stdout, "no longer through mcp-remote");
        assert_has!(lab.read("config/toolweir.toml"), format!("url = \"{url}\""));
        assert_eq!(passes(&mut lab.client(), "look", json!({})), "hello");
        assert_eq!(site.requests().last().unwrap().header("authorization"), Some("Bearer first-token"));
        assert_eq!(site.requests().last().unwrap().header("x-team"), (args.len() > 6).then_some("core"));

        lab.reconfigure("first-token", "second-token");
        lab.run(&["init", "--undo", "--yes"]).exits(0);
        assert_eq!(json_in(&lab, file)["mcpServers"]["r"], entry("second-token"));
    }
}

#[test]
fn mcp_remotes_own_client_is_the_one_that_signs_in() {
    let site = crate::login::issuer(Arc::new(AtomicUsize::new(1)), ["", ""]);
    let (mut lab, url) = (Lab::new(), format!("http://127.0.0.1:{}/mcp", site.port));
    set(&mut lab, "BROWSER", repository().join("tests/conformance/browser.py").display());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let client = ["--static-oauth-client-info", r#"{"client_id": "app"}"#];
    lab.run(&[&["add", "r", "--no-review", "--", "npx", "mcp-remote", &url, &port], &client[..]].concat()).exits(0);
    assert_has!(
        lab.run(&["login", "r"]).exits(0).stdout,
        "client_id=app",
        format!("localhost%3A{port}%2Foauth%2Fcallback")
    );
    lab.approve();
}
