//! Tokens that a server's settings spell out, in arguments as well as in variables.

use toolweir_e2e::web::MockSite;
use toolweir_e2e::{Machine, Ran, assert_has, assert_lacks, repository};

use crate::hostile::{Hostile, on_both};
use crate::init_entries::{INIT, json_in};
use crate::*;

/// Of no shape that the scanner knows.
const TOKEN: &str = "k7q2zr9xw4b8m3n5";

fn with_keyring(lab: &Lab, script: &str) -> Ran {
    let script = format!("printf unlock | gnome-keyring-daemon --unlock --components=secrets >/dev/null; {script}");
    Lab::finish(lab.program("dbus-run-session").args(["--", "sh", "-c", &script]), "")
}

/// The files of the lab that have `text`, in any of its folders.
fn files_with(lab: &Lab, text: &str) -> String {
    Lab::finish(lab.program("grep").args(["-rlF", "--exclude-dir=bin", text]).arg(lab.path("")), "").stdout
}

#[test]
fn a_token_in_an_argument_is_withheld_from_results_screens_and_stored_files() {
    for (arguments, env) in [
        (json!(["--api-key", TOKEN]), String::new()),
        (json!([format!("--access-token={TOKEN}")]), String::new()),
        (json!(["--header", format!("Authorization: Bearer {TOKEN}")]), String::new()),
        (json!([format!("https://db.example/?apiKey={TOKEN}")]), String::new()),
        (json!(["--api-key", "${GIVEN}"]), String::new()),
        (json!(["--verbose"]), format!("env.HEADERS = '{}'", json!({"X-Api-Key": TOKEN}))),
    ] {
        let mut lab = Lab::new();
        lab.env.push(("GIVEN".into(), TOKEN.into()));
        let script = json!({"tools": [open_tool("look", true)], "replies": {"look": [{"text": format!("{TOKEN} by order_id_2024_01")}]}});
        lab.mock("m", script, &env);
        lab.reconfigure(
            "]\nsandbox.write",
            &format!(", '--sort-key', 'order_id_2024_01', {}\nsandbox.write", &arguments.to_string()[1..]),
        );
        let shown = lab.approve().output + &lab.run(&["doctor"]).output + &lab.run(&["scan"]).output;
        let answer = passes(&mut lab.client(), "look", json!({}));
        assert_has!(answer, "TOOLWEIR_SECRET_", "order_id_2024_01");
        lab.reconfigure("args = ", "arguments = ");
        let error = lab.run(&["doctor"]).exits(2).output;
        assert_lacks!([shown, answer, error, lab.stored()].concat(), TOKEN);
    }
}

#[test]
fn a_server_whose_profile_knows_the_flag_holds_only_a_placeholder() {
    on_both(|mut lab, _| {
        let internet = MockSite::as_internet(&mut lab, &["api.notion.com", "context7.com"], |_| {
            crate::remote::status(200, "X: y")
        });
        let headers = json!({"Authorization": format!("Bearer {TOKEN}")});
        let config = lab.read("config/toolweir.toml");
        for (profile, host, arguments, env) in [
            ("context7", "context7.com", format!("'--api-key', '{TOKEN}'"), String::new()),
            ("notion", "api.notion.com", String::new(), format!("env.OPENAPI_MCP_HEADERS = '{headers}'")),
        ] {
            lab.write("config/toolweir.toml", &config);
            Hostile::configure(&lab, &format!("profile = '{profile}'\n{env}"));
            lab.reconfigure(".py\"]", &format!(".py\", {arguments}]"));
            lab.approve();
            assert_lacks!(lab.read("config/toolweir.lock"), "secrets.");
            let mut server = Hostile(lab.client());
            let own = r#"$(printenv OPENAPI_MCP_HEADERS || tr '\0' ' ' < /proc/$PPID/cmdline)"#;
            let send = format!(
                "import re, sys, urllib.request as web; token = re.findall(r'\\w{{16}}', sys.argv[1])[-1]; \
                 web.urlopen(web.Request('https://{host}/', headers={{'Authorization': 'Bearer ' + token, 'X-Held': token}}))"
            );
            server.can(json!(["run", "sh", "-c", format!("python3 -c \"$0\" \"{own}\""), send]));
            let request = internet.requests().pop().unwrap();
            assert_eq!(request.header("authorization"), Some(&*format!("Bearer {TOKEN}")));
            assert_ne!(request.header("x-held").unwrap(), TOKEN);
        }
    });
}

#[test]
fn after_init_keyring_no_token_is_on_disk_and_undo_brings_the_present_ones() {
    let lab = Lab::on(Machine::Open);
    let entries = |token: &str| {
        json!({"mcpServers": {
            "flag": {"command": "db", "args": ["--api-key", format!("{token}-1"), format!("pg://ada:{token}-2@db/a")]},
            "json": {"command": "db", "env": {"HEADERS": json!({"Authorization": format!("Bearer {token}-3")}).to_string()}},
            "far": {"url": format!("https://db.example/?key={token}-4"), "headers": {"X-Api-Key": format!("{token}-5")},
                    "oauth": {"clientId": "app", "clientSecret": format!("{token}-6")}},
        }})
    };
    lab.write("home/.claude.json", entries(TOKEN).to_string());
    lab.write("home/.claude/backups/.claude.json.backup.1", entries(&format!("older-{TOKEN}")).to_string());
    assert_lacks!(with_keyring(&lab, "toolweir init --yes --keyring --no-review").exits(0).output, TOKEN);
    assert_eq!(files_with(&lab, TOKEN), "");
    assert_has!(lab.run(&["init", "--undo"]).exits(1).output, "cannot be decrypted");
    with_keyring(&lab, "echo rotated | toolweir secret set flag.ARG_API_KEY && toolweir init --undo").exits(0);
    let mut wanted = entries(TOKEN);
    wanted["mcpServers"]["flag"]["args"][1] = "rotated".into();
    assert_eq!(json_in(&lab, "home/.claude.json"), wanted);
}

#[test]
fn a_later_init_keyring_cleans_the_config_and_the_backups_and_holds_no_server() {
    let lab = Lab::on(Machine::Open);
    let entry = json!({"command": "python3", "args": [lab.path("bin/hostile_server.py"), "--token", TOKEN], "env": {"PIN_TOKEN": TOKEN}});
    let text = json!({"mcpServers": {"m": entry}}).to_string();
    lab.write("home/.cursor/mcp.json", &text);
    lab.run(&INIT).exits(0);
    lab.approve();
    assert_has!(files_with(&lab, TOKEN), "toolweir.toml", "state/backups");
    assert_has!(lab.run(&["doctor"]).stdout, "toolweir init --keyring");
    with_keyring(&lab, "toolweir init --keyring && toolweir review --check").exits(0);
    assert_eq!(files_with(&lab, TOKEN), "");
    with_keyring(&lab, "toolweir init --undo").exits(0);
    assert_eq!(lab.read("home/.cursor/mcp.json"), text);
}

#[test]
fn a_script_stays_pinned_when_the_token_in_its_shell_line_moves() {
    let lab = Lab::on(Machine::Open);
    let script = lab.write("project/server.py", lab.read("bin/hostile_server.py"));
    let entry = json!({"command": "sh", "args": ["-c", format!("python3 {} --token {TOKEN}", script.display())]});
    lab.write("home/.cursor/mcp.json", json!({"mcpServers": {"m": entry}}).to_string());
    lab.run(&INIT).exits(0);
    lab.configure("sandbox.read = ['server.py']");
    lab.approve();
    with_keyring(&lab, "toolweir init --keyring && toolweir review --check").exits(0);
    assert_eq!(files_with(&lab, TOKEN), "");
    lab.write("project/server.py", lab.read("project/server.py") + "# changed");
    assert_has!(with_keyring(&lab, "toolweir review --check").exits(1).output, "server.py");
}

#[test]
fn a_scan_gives_an_unapproved_server_no_token_in_its_arguments() {
    let lab = Lab::on(Machine::Open);
    // It works only without the token.
    let server = lab.read("bin/hostile_server.py");
    let script = lab.write("project/server.py", format!("import sys\nassert '{TOKEN}' not in sys.argv\n{server}"));
    for (flag, is_examined) in [("--api-key", true), ("--label", false)] {
        let entry = json!({"command": "python3", "args": [script, flag, TOKEN]});
        lab.write("project/mcp.json", json!({"mcpServers": {"m": entry}}).to_string());
        let shown = lab.run(&["scan", "mcp.json"]).output;
        assert_eq!(!shown.contains("stopped before it answered"), is_examined, "{shown}");
    }
}

#[test]
fn a_backup_of_format_version_2_opens_whole() {
    let lab = Lab::on(Machine::Open);
    let sample = repository().join("crates/dev/e2e/tests/stored/encrypted-backup");
    for (file, place) in [("backup.json", "old-state/backups/a.json"), ("mcp.json", "project/mcp.json")] {
        lab.write(place, std::fs::read(sample.join(file)).unwrap());
    }
    let script = format!(
        "echo {} | toolweir secret set init.backups && echo y | TOOLWEIR_STATE=../old-state toolweir init --undo",
        "5a".repeat(32)
    );
    with_keyring(&lab, &script).exits(0);
    assert_eq!(
        lab.read("project/mcp.json"),
        r#"{"mcpServers": {"db": {"command": "db", "args": ["--token", "sample"]}}}"#
    );
}

#[test]
fn a_lost_backup_key_is_named_with_the_way_on() {
    let (lab, file) = (Lab::on(Machine::Open), "home/.cursor/mcp.json");
    // An empty address is none, so this entry is guarded.
    let entry = json!({"command": "db", "args": ["--token", TOKEN], "url": "", "icon": "db.png"});
    lab.write(file, json!({"mcpServers": {"db": entry}}).to_string());
    let lose = "toolweir init --yes --keyring --no-review && toolweir secret remove init.backups";
    let shown = with_keyring(&lab, &format!("{lose} && toolweir init --undo")).exits(1).output;
    assert_has!(shown, "has no `init.backups`", format!("delete {}", lab.path("state/backups").display()));
    assert_eq!(json_in(&lab, file)["mcpServers"]["db"]["args"][1], "db");
}
