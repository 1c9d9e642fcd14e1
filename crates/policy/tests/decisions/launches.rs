//! What needs approval before a server starts: its command, its grants, its container and its packages.

use toolweir_policy::config::container::Container;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::config::variables::{UnsetVariable, expand};
use toolweir_policy::hosts::{HostGrant, of_address};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::package::PackagePin;

use crate::*;

fn started_by(line: &str) -> toolweir_policy::config::ServerConfig {
    let words: Vec<_> = line.split(' ').collect();
    settings(&format!("command = {}\nargs = {}", json!(words[0]), json!(words[1..])))
}

#[test]
fn only_a_narrower_grant_needs_no_review() {
    let launch = |lines: &str| Launch::of(&settings(&format!("command = 'm'\n{lines}")));
    for (approved, now, needs_review) in [
        ("sandbox.read = ['/a', '/b']", "sandbox.read = ['/a']", false),
        ("sandbox.read = ['/a']", "sandbox.read = ['/a', '/b']", true),
        ("forward_roots = true\nsandbox.unix_sockets = true", "", false),
        ("", "forward_roots = true", true),
        ("args = ['a', '--read-only']", "args = ['a']", true),
        ("env.A = 'b'", "", true),
        ("env.API_TOKEN = 'a'", "env.API_TOKEN = 'b'", true),
        ("sandbox.memory_mb = 100", "", true),
    ] {
        assert_eq!(!launch(now).beyond(&launch(approved)).is_empty(), needs_review, "{approved} to {now}");
    }
}

#[test]
fn a_launch_holds_no_secret() {
    let token = format!("ghp_{}", "aB3dE5gH7j".repeat(4));
    for line in ["m --token hunter2", "m --token=hunter2", "m postgres://u:hunter2@db/?a=b", &format!("m {token}")] {
        let launch = Launch::of(&started_by(line));
        ["hunter2", &token].iter().for_each(|secret| lacks(launch.line(), secret));
        assert_eq!(launch.plain_secrets().collect::<Vec<_>>(), ["args"]);
    }
    lacks(Launch::of(&started_by("m postgres://u:password@db")).line(), "password");
    for line in [
        "m token plain",
        "m --a=token plain",
        "m --token ${A}",
        "m --token=",
        "m postgres://u:${A}@db",
        "m /token=plain",
        "m --ssh-key ~/.ssh/id --no-token --verbose",
        "m ghcr.io/a/secret:latest",
    ] {
        assert_eq!(Launch::of(&started_by(line)).line(), line);
    }
}

#[test]
fn a_secret_inside_a_longer_value_is_concealed() {
    for lines in [
        "args = ['--header', 'Authorization: Bearer hunter2']",
        "args = ['--header=X-Api-Key:hunter2']",
        "args = ['--token', 'hunter2==']",
        "args = ['-e', 'DB_PASSWORD=hunter2']",
        "args = ['--config', '{\"apiKey\": \"hunter2\", \"debug\": true}']",
        "args = ['-c', 'cd /a && m --api-key hunter2 --verbose']",
        "args = ['https://a.example/mcp?profile=a&api_key=hunter2']",
        "env.OPENAPI_MCP_HEADERS = '{\"Authorization\": \"Bearer hunter2\"}'",
        "env.CONNECTION = 'Server=db;Password=hunter2;User=u'",
    ] {
        let launch = Launch::of(&settings(&format!("command = 'm'\n{lines}")));
        lacks(format!("{} {launch:?}", json!(launch)), "hunter2");
    }
}

#[test]
fn an_approval_holds_whichever_parts_the_lock_conceals() {
    let mark = |secret: &str| format!("<secret {}>", toolweir_wire::Digest::of(&[secret.as_bytes()]).short(6));
    let plain = "pg://user:hunter2@db/näme?token=sesame";
    for stored in [
        plain.into(),
        mark(plain),
        plain.replace("hunter2", &mark(":hunter2@")),
        plain.replace("näme", &mark("näme")),
        plain.replace("hunter2", &(mark("hunt") + &mark("er2"))),
        plain.replace("ses", &mark("ses")),
    ] {
        let read: Launch = serde_json::from_value(json!({"command": "m", "args": [stored]})).unwrap();
        let written = json!(read);
        ["hunter2", "sesame"].iter().for_each(|secret| lacks(written.to_string(), secret));
        for approved in [read, serde_json::from_value(written).unwrap()] {
            let is_held =
                |argument: &str| !Launch::of(&started_by(&format!("m {argument}"))).beyond(&approved).is_empty();
            assert!(!is_held(plain), "{stored}");
            for (old, new) in [("hunter2", "hunter3"), ("db", "dc"), ("näme", "name"), ("sesame", "sesame&a")] {
                assert!(is_held(&plain.replace(old, new)), "{stored} with {new}");
            }
        }
    }
}

#[test]
fn a_data_file_never_brings_a_grant_of_the_home() {
    let granted = |home: &str| {
        let settings =
            toml::from_str("command = 'mcp-server-memory'\nenv.MEMORY_FILE_PATH = '/srv/ann/a.jsonl'").unwrap();
        toolweir_policy::config::Profiles::default().apply(settings, home.as_ref()).sandbox.write
    };
    assert_eq!(
        ["/srv/ann", "/srv/ann/home", "/srv/bob"].map(granted),
        [["/srv/ann/a.jsonl"], ["/srv/ann/a.jsonl"], ["/srv/ann"]]
    );
}

#[test]
fn variables_expand_as_in_a_shell() {
    let filled = |text| {
        expand(text, |name| {
            [("A", "a"), ("EMPTY", "")].iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
        })
    };
    assert_eq!(filled("<${A}|${A:-x}|${EMPTY}|${EMPTY:-x}|${B:-y}|$${A}|${>").as_deref(), Ok("<a|a||x|y|${A}|${>"));
    assert_eq!(filled("${B}"), Err(UnsetVariable("B".into())));
}

#[test]
fn a_grant_of_a_host_covers_that_host_and_its_ports() {
    for (grant, host, port, is_covered) in [
        ("A.example.", "a.example", 443, true),
        ("a.example", "a.example", 22, false),
        ("a.example", "b.a.example", 80, false),
        ("a.example:22", "a.example", 22, true),
        ("a.example:22", "a.example", 80, false),
        ("*.example:*", "a.example", 22, true),
        ("*.localhost", "127.0.0.1", 80, false),
        ("localhost", "::1", 80, true),
        ("localhost", "127.0.0.2", 80, false),
        ("10.0.0.1", "::ffff:10.0.0.1", 80, true),
        ("10.0.0.1", "10.0.0.2", 80, false),
        ("[::1]:22", "::1", 22, true),
        ("::1", "::1", 80, true),
        ("*", "10.0.0.1", 80, false),
    ] {
        let parsed: HostGrant = grant.parse().unwrap();
        let has_host = host.parse().map_or_else(|_| parsed.has_name(host), |address| parsed.has_address(address));
        assert_eq!(has_host && parsed.has_port(port), is_covered, "{grant}: {host}:{port}");
    }
    assert!("*".parse::<HostGrant>().unwrap().has_port(22));
    for grant in ["*.*", "*.10.0.0.1", "*.[::1]", "a..b", "a*b", "a:b", "", &"a.".repeat(128)] {
        assert!(grant.parse::<HostGrant>().is_err(), "{grant}");
    }
    let grants = ["postgresql://u@db/x", "https://a.example:81/", "${A}", "file:///a"]
        .map(|address| of_address(address).unwrap_or_default());
    assert_eq!(grants, ["db:5432", "a.example:81", "${A}", ""]);
}

#[test]
fn a_flag_that_undoes_a_container_is_named() {
    let weaknesses = |flags: &str| {
        Container::read(&started_by(&format!("/usr/bin/docker container run {flags} image --privileged")))
            .unwrap()
            .weaknesses
            .concat()
    };
    for (flags, expected) in [
        ("-it --privileged", "full control"),
        ("--use-api-socket", "engine"),
        ("-e A=b --net=host", "loopback"),
        ("--pid host", "namespace"),
        ("--cap-add ALL", "privileges"),
        ("--security-opt seccomp=unconfined", "filters"),
        ("--security-opt label=disable", "filters"),
        ("-v /a/docker.sock:/s", "socket"),
        ("-v /run:/s", "socket"),
        ("-iv/:/host", "system's files"),
        ("--mount type=bind,source=/home/u,target=/h", "credentials"),
        ("-v ~:/h", "credentials"),
        ("-v /a/.ssh:/h", "credentials"),
        ("-v /a/.claude:/h", "credentials"),
    ] {
        has(weaknesses(flags), expected);
    }
    for flags in
        ["--rm", "--privileged=false", "--security-opt no-new-privileges", "-v /home/u/notes:/n", "-v /data:/d"]
    {
        assert_eq!(weaknesses(flags), "");
    }
    assert!(
        ["./docker run image", "docker exec image"].iter().all(|line| Container::read(&started_by(line)).is_none())
    );
}

#[test]
fn a_variable_that_chooses_the_engines_own_code_is_a_weakness() {
    for (variable, is_weak) in [
        ("PATH = '/p/bin:/usr/bin'", true),
        ("LD_PRELOAD = 'a.so'", true),
        ("DOCKER_CONFIG = '.'", true),
        ("PATH = '/usr/local/bin:${PATH}'", false),
        ("TOKEN = 'a'", false),
    ] {
        let settings = settings(&format!("command = 'docker'\nargs = ['run', 'image']\nenv.{variable}"));
        assert_eq!(Container::read(&settings).unwrap().weaknesses.len(), usize::from(is_weak), "{variable}");
    }
}

#[test]
fn a_launchers_line_is_taken_apart_or_refused() {
    let read = |line| PackageRequest::read(&started_by(line)).unwrap();
    for (line, expected) in [
        ("npx -y @a/b@1.2.3 -- x", r#"@a/b true ["@a/b@1.2.3"] None None ["--", "x"]"#),
        ("npm exec --package=a@1.x b -- x", r#"a false ["a@1.x"] Some("b") None ["x"]"#),
        ("npx @a/b", r#"@a/b false ["@a/b"] None None []"#),
        ("npx a@1", r#"a false ["a@1"] None None []"#),
        ("uvx -p 3.12 --with c A_b@1.0", r#"a-b true ["A_b==1.0", "c"] Some("A_b") Some("3.12") []"#),
    ] {
        let request = read(line).unwrap();
        let PackageRequest { specs, program, python, args, .. } = &request;
        assert_eq!(
            format!("{} {} {specs:?} {program:?} {python:?} {args:?}", request.name(), request.is_exact()),
            expected
        );
    }
    for line in ["npx --no-such-option x a", "npx github:a", "npx .", "uvx a.whl", "npx -y"] {
        assert!(read(line).is_err(), "{line}");
    }
}

#[test]
fn every_pinned_package_comes_from_a_registry_with_a_hash() {
    let pin = |ecosystem, tree| {
        serde_json::from_str::<PackagePin>(&json!({"ecosystem": ecosystem, "specs": ["a"], "tree": tree}).to_string())
            .unwrap()
    };
    let (long, short) = (format!("sha512-{}==", "a".repeat(86)), format!("sha256:{}", "a".repeat(64)));
    let sound = pin(
        "npm",
        json!({"": {}, "node_modules/a": {"version": "1", "integrity": long, "hasInstallScript": true}, "node_modules/b": {"inBundle": true}}),
    );
    assert!(sound.check().is_ok() && pin("pypi", json!({"a==1": [short]})).check().is_ok());
    assert_eq!((sound.with_install_scripts(), &sound.versions()["a"]), (vec!["a".into()], &vec!["1".into()]));
    assert_eq!(
        ["npx a", "npx b"].map(|line| PackageRequest::read(&started_by(line)).unwrap().unwrap().is_met_by(&sound)),
        [true, false]
    );
    for (ecosystem, tree) in [
        ("npm", json!({})),
        ("npm", json!({"node_modules/a": {"integrity": "sha512-a"}})),
        ("npm", json!({"node_modules/a": {"integrity": long.replace('=', " ")}})),
        ("npm", json!({"a": {"integrity": long}})),
        ("npm", json!({"node_modules/../a": {"integrity": long}})),
        ("npm", json!({"node_modules/a": {"integrity": long, "resolved": "x"}})),
        ("npm", json!({"node_modules/a": {"integrity": long, "link": true}})),
        ("pypi", json!({"a==1": []})),
        ("pypi", json!({"a==1": [short, "md5:a"]})),
        ("pypi", json!({"a": [short]})),
        ("pypi", json!({"a==1 @ b": [short]})),
        ("pypi", json!({"-a==1": [short]})),
        ("pypi", json!({"a==1 --b": [short]})),
    ] {
        assert!(pin(ecosystem, tree.clone()).check().is_err(), "{tree}");
    }
}

#[test]
fn a_profile_goes_by_the_package_and_grants_only_what_the_line_names() {
    let grants = |line| started_by(line).sandbox.write;
    assert_eq!(grants("npx @modelcontextprotocol/server-filesystem -x /a"), ["/a"]);
    assert_eq!(grants("node /node_modules/@modelcontextprotocol/server-filesystem/index.js"), ["$roots"]);
    assert_eq!(grants("python -m mcp_server_git --repository=/a"), ["/a"]);
    assert_eq!(
        [grants("mcp-server-sqlite --db-path /home/u/a.db"), grants("mcp-server-sqlite --db-path /home/u/data/a.db")],
        [["/home/u/a.db"], ["/home/u/data"]]
    );
    assert_eq!(grants("mcp-server-sqlite"), ["./sqlite_mcp_server.db"]);
    let keeps_data = |line| started_by(line).builtin.unwrap().keeps_data();
    assert_eq!(["mcp-server-sqlite", "mcp-server-memory", "mcp-server-git"].map(keeps_data), [true, true, false]);
    for line in [
        "npx mcp-server-git",
        "uvx mcp-server-git2",
        "uvx --from mcp-server-git sh",
        "node other.js",
        "python -c mcp_server_git",
        "python -m other",
    ] {
        assert!(started_by(line).builtin.is_none(), "{line}");
    }
    assert_eq!(settings("command = 'wrapper'\nprofile = 'git'").builtin.unwrap().name, "git");
    assert!(settings("command = 'mcp-server-git'\nprofile = 'none'").builtin.is_none());
    let github = settings("command = 'mcp-server-github'\nenv.GITHUB_PERSONAL_ACCESS_TOKEN = 'x'");
    assert_eq!(github.secrets["GITHUB_PERSONAL_ACCESS_TOKEN"].hosts, ["api.github.com"]);
    assert_eq!(started_by("mcp-server-postgres postgres://db/x").sandbox.hosts(), ["db:5432"]);
}

#[test]
fn a_profile_adds_only_what_its_server_needs() {
    let memory =
        |path: &str| settings(&format!("command = 'mcp-server-memory'\nenv.MEMORY_FILE_PATH = '{path}'")).sandbox;
    assert_eq!([memory("/data/m/a.jsonl").write, memory("${FILE}").write], [["/data/m"], ["${FILE}"]]);
    assert!(memory("a.jsonl").lasting_home == Some(true) && memory("/data/m/a.jsonl").lasting_home.is_none());
    assert!(
        started_by("desktop-commander").sandbox.lasting_home == Some(true)
            && started_by("playwright-mcp").sandbox.unix_sockets
    );
    assert!(started_by("mcp-server-time https://a.example").sandbox.hosts().is_empty());
    assert_eq!(started_by("playwright-mcp --headless").args, ["--headless", "--no-sandbox"]);
    assert!(settings("command = 'playwright-mcp'\nsandbox.danger_unconfined = true").args.is_empty());

    let hosts_of_token = |lines: &str| {
        let settings = settings(&format!("command = 'mcp-server-github'\n{lines}"));
        settings.secrets.get("GITHUB_PERSONAL_ACCESS_TOKEN").map(|secret| secret.hosts.clone())
    };
    assert_eq!(hosts_of_token(""), None);
    assert_eq!(hosts_of_token("env.GITHUB_PERSONAL_ACCESS_TOKEN = 'x'\nsandbox.net = ['*']"), None);
}
