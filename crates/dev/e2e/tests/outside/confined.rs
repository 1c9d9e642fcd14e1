//! Real servers, launched as their own READMEs say and with no grant written by hand, doing real work in both Linux modes.

use std::net::TcpListener;

use toolweir_e2e::web::MockSite;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::egress::token;
use toolweir_e2e::console::browser;

use crate::*;

fn added(lab: Lab, options: &[&str], command: &str) -> Lab {
    let args: Vec<_> = ["add", "real", "--yes"]
        .into_iter()
        .chain(options.iter().copied())
        .chain(["--"])
        .chain(command.split(' '))
        .collect();
    lab.run(&args).exits(0);
    lab.reconfigure("wait = 0", "wait = 30");
    lab
}

fn add(command: &str) -> Lab {
    added(Lab::on(Machine::Open), &[], command)
}

/// The user says yes to every question. Returns how many there were.
fn in_both_modes(lab: &mut Lab, work: impl Fn(&Lab, &mut Client)) -> usize {
    let mut asked = 0;
    for machine in Machine::BOTH {
        println!("on {machine:?}");
        lab.machine = Some(machine);
        lab.env.push(("TOOLWEIR_CONTEXT".into(), format!("{machine:?}")));
        let mut client = lab.connect(&[], LEGACY, json!({"elicitation": {}}));
        client.answerer = Box::new(|_, _| Some(says_yes()));
        work(lab, &mut client);
        asked += questions(&client).len();
    }
    lab.machine = Some(Machine::Open);
    let offline = Lab::finish(
        lab.program("unshare")
            .args(["--map-current-user", "--net"])
            .arg(lab.binary("toolweir"))
            .args(["review", "--check"]),
        "",
    );
    assert_has!(offline.exits(0).stdout, "unchanged since");
    asked
}

#[test]
fn filesystem_works_on_the_folder_in_its_arguments() {
    let lab = Lab::on(Machine::Open);
    let file = lab.write("home/notes/a.md", "one");
    let mut lab = added(lab, &[], "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 ~/notes");
    let asked = in_both_modes(&mut lab, |lab, client| {
        passes(client, "write_file", json!({"path": file, "content": format!("{:?}", lab.machine)}));
        assert_eq!(passes(client, "read_text_file", json!({"path": file})), format!("{:?}", lab.machine));
        assert_has!(passes(client, "search_files", json!({"path": file.parent(), "pattern": "*.md"})), "a.md");
    });
    assert_eq!(asked, 2);
}

#[test]
fn git_works_on_the_clients_checkout() {
    let mut lab = add("uvx --with gitpython==3.2.1 mcp-server-git@2026.10.19");
    lab.write(
        "home/.gitconfig",
        "[user]\nname = Ada Tester\nemail = ada@example.com\n[credential]\nhelper = !echo decoy\n",
    );
    let git = |lab: &Lab, args: &[&str]| Lab::finish(lab.program("git").args(args), "").exits(0).stdout;
    git(&lab, &["init"]);
    git(&lab, &["commit", "--allow-empty", "--message=First"]);
    let asked = in_both_modes(&mut lab, |lab, client| {
        let (repo, name) = (lab.path("project"), format!("{:?}", lab.machine));
        lab.write(&format!("project/{name}"), "text");
        assert_has!(passes(client, "git_status", json!({"repo_path": repo})), name);
        passes(client, "git_add", json!({"repo_path": repo, "files": [name]}));
        passes(client, "git_commit", json!({"repo_path": repo, "message": name}));
        assert_has!(passes(client, "git_log", json!({"repo_path": repo})), "First");
        assert_eq!(git(lab, &["log", "-1", "--format=%an: %s"]).trim(), format!("Ada Tester: {name}"));
    });
    assert_eq!(asked, 5, "the folder once, and each write");
    assert!(lab.pending().is_empty(), "{:?}", lab.pending());
}

#[test]
fn memory_keeps_what_it_had_before_and_what_it_learns() {
    let lab = Lab::on(Machine::Open);
    lab.write(
        "home/.npm/_npx/1/node_modules/@modelcontextprotocol/server-memory/dist/memory.jsonl",
        r#"{"type":"entity","name":"Earlier","entityType":"fact","observations":[]}"#,
    );
    let mut lab = added(lab, &[], "npx -y @modelcontextprotocol/server-memory@2026.8.31");
    in_both_modes(&mut lab, |lab, client| {
        passes(
            client,
            "create_entities",
            json!({"entities": [{"name": format!("{:?}", lab.machine), "entityType": "mode", "observations": []}]}),
        );
        let graph = passes(client, "read_graph", json!({}));
        assert_has!(graph, "Earlier", "Open");
    });
}

#[test]
fn fetch_reads_a_local_site() {
    let site = MockSite::new(|_| "<html><body><h1>Local news</h1><p>All is well.</p></body></html>".into());
    let grant = format!("localhost:{}", site.port);
    let mut lab =
        added(Lab::on(Machine::Open), &["--net", &grant], "uvx mcp-server-fetch@2026.10.24 --allow-private-ips");
    in_both_modes(&mut lab, |_, client| {
        assert_has!(passes(client, "fetch", json!({"url": format!("http://{grant}/")})), "All is well")
    });
}

#[test]
fn fetchs_own_guard_accepts_the_sandboxs_addresses() {
    let mut lab = add("uvx mcp-server-fetch@2026.10.24");
    MockSite::as_internet(&mut lab, &["news.test"], |_| "Public news".into());
    in_both_modes(&mut lab, |_, client| {
        assert_has!(passes(client, "fetch", json!({"url": "https://news.test/"})), "Public news")
    });
}

/// A PostgreSQL server and its port.
pub fn database(lab: &Lab) -> (Client, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let start = format!(
        "PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH; echo s3cret-word > password; initdb -D data -U ada --pwfile=password -A scram-sha-256 >/dev/null && \
         (postgres -D data -p {port} -k '' -h 127.0.0.1 2>/dev/null & until pg_isready -q -h 127.0.0.1 -p {port}; do sleep 0.1; done; echo; cat; kill $!)"
    );
    // It stops when the test's end closes its input.
    let mut database = Client::spawn(lab.program("sh").args(["-c", &start]), LEGACY, json!({})).unwrap();
    database.read_line(&mut Vec::new(), std::time::Instant::now() + database.patience).unwrap();
    (database, port)
}

#[test]
fn postgres_queries_a_real_database() {
    let lab = Lab::on(Machine::Open);
    let (_database, port) = database(&lab);
    let mut lab = added(
        lab,
        &[],
        &format!(
            "npx -y @modelcontextprotocol/server-postgres@0.6.2 postgresql://ada:s3cret-word@localhost:{port}/postgres"
        ),
    );
    let asked = in_both_modes(&mut lab, |_, client| {
        assert_has!(passes(client, "query", json!({"sql": "SELECT 6 * 7 AS answer;"})), "42");
        passes(client, "query", json!({"sql": "COMMIT; CREATE TABLE IF NOT EXISTS planted ()"}));
    });
    assert_eq!(asked, 2, "a second statement is a write");
    assert_lacks!(lab.stored(), "s3cret-word");
}

#[test]
fn playwright_drives_chromium_on_loopback_without_a_question_for_each_click() {
    let site = MockSite::new(|_| {
        "<html><body><button onclick=\"this.textContent = 'Pressed'\">Press</button></body></html>".into()
    });
    let browser = browser();
    let mut lab = added(
        Lab::on(Machine::Open),
        &["--net", "localhost:*", "--take-offers"],
        &format!("npx -y @playwright/mcp@0.0.88 --executable-path {browser}"),
    );
    let asked = in_both_modes(&mut lab, |_, client| {
        passes(client, "browser_navigate", json!({"url": format!("http://localhost:{}/", site.port)}));
        passes(client, "browser_click", json!({"element": "the button", "target": "button"}));
        assert_has!(passes(client, "browser_snapshot", json!({})), "Pressed");
        assert_has!(passes(client, "browser_evaluate", json!({"function": "() => 6 * 7"})), "42");
        said(client, "browser_navigate", json!({"url": "javascript:document.title = 'Ran'"}));
    });
    assert_eq!(asked, 4, "only running code asks");
    assert!(lab.pending().is_empty(), "{:?}", lab.pending());
}

/// A server that takes a token from `variable`, against a mock of its service.
fn calls_its_service(package: &str, variable: &str, host: &str, reply: Value, tool: &str, arguments: Value) {
    let mut lab = Lab::on(Machine::Open);
    lab.env.push((variable.into(), token()));
    let mut lab = added(lab, &["--env", variable], &format!("npx -y {package}"));
    let service = MockSite::as_internet(&mut lab, &[host], move |_| reply.to_string());
    let asked = in_both_modes(&mut lab, |_, client| {
        assert_has!(passes(client, tool, arguments.clone()), "From the service");
        assert_has!(service.requests().pop().unwrap().head, token());
        let monitor = toolweir_e2e::processes::children(client.child.id())[0];
        let environments = toolweir_e2e::processes::children(monitor)
            .into_iter()
            .filter_map(|pid| std::fs::read_to_string(format!("/proc/{pid}/environ")).ok())
            .collect::<String>();
        assert_has!(environments, format!("{variable}=ghp_placeholder"));
        assert_lacks!(environments, token());
    });
    assert_eq!(asked, 0);
}

#[test]
fn github_never_sees_its_token() {
    let arguments = json!({"owner": "acme", "repo": "shop", "issue_number": 1});
    calls_its_service(
        "@modelcontextprotocol/server-github@2025.4.8",
        "GITHUB_PERSONAL_ACCESS_TOKEN",
        "api.github.com",
        json!({"title": "From the service"}),
        "get_issue",
        arguments,
    );
}

#[test]
fn notion_never_sees_its_token() {
    calls_its_service(
        "@notionhq/notion-mcp-server@2.5.2",
        "NOTION_TOKEN",
        "api.notion.com",
        json!({"name": "From the service"}),
        "API-get-self",
        json!({}),
    );
}

#[test]
fn context7_never_sees_its_token() {
    let arguments = json!({"libraryId": "/acme/shop", "query": "routing"});
    calls_its_service(
        "@upstash/context7-mcp@4.7.1",
        "CONTEXT7_API_KEY",
        "context7.com",
        json!("From the service"),
        "query-docs",
        arguments,
    );
}

#[test]
fn sqlite_keeps_its_database_in_a_new_folder_in_the_home_and_in_its_usual_place() {
    let lab = Lab::on(Machine::Open);
    let [in_folder, in_home] = ["home/data/shop.db", "home/shop"].map(|file| lab.path(file).display().to_string());
    let mut lab = added(lab, &[], &format!("uvx --with mcp<2 mcp-server-sqlite@2025.4.25 --db-path {in_folder}"));
    let work = |_: &Lab, client: &mut Client| {
        client.answerer = Box::new(|_, _| Some(says_yes()));
        passes(client, "create_table", json!({"query": "CREATE TABLE IF NOT EXISTS orders (item TEXT)"}));
        passes(client, "write_query", json!({"query": "INSERT INTO orders VALUES ('tea')"}));
        assert_has!(passes(client, "read_query", json!({"query": "SELECT * FROM orders"})), "tea");
    };
    in_both_modes(&mut lab, work);
    for (old, new) in [(&*in_folder, &*in_home), (&format!(r#", "--db-path", "{in_home}""#), "")] {
        lab.reconfigure(old, new);
        lab.run(&["review", "--yes"]).exits(0);
        work(&lab, &mut lab.connect(&[], LEGACY, json!({"elicitation": {}})));
    }
    for file in ["home/data/shop.db", "home/shop", "project/sqlite_mcp_server.db"] {
        assert_has!(String::from_utf8_lossy(&std::fs::read(lab.path(file)).unwrap()), "tea");
    }
}

#[test]
fn a_write_that_misses_the_grants_is_explained() {
    let lab = Lab::on(Machine::Open);
    let (inside, command) =
        (lab.write("home/notes/a.md", ""), "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 ~ /tmp");
    let lab = added(lab, &["--write", "~/notes", "--read", "~/mistyped"], command);
    assert_has!(
        lab.run(&["doctor"]).exits(0).stdout,
        format!("{} does not exist", lab.path("home/mistyped").display())
    );
    let mut client = lab.connect(&[], LEGACY, json!({"elicitation": {}}));
    client.answerer = Box::new(|_, _| Some(says_yes()));
    assert_lacks!(passes(&mut client, "write_file", json!({"path": inside, "content": ""})), "Toolweir");
    assert!(lab.pending().is_empty());
    let mut write = |path: Value| said(&mut client, "write_file", json!({"path": path, "content": ""}));
    assert_has!(write(json!(lab.path("home/todo"))), "not allowed to change", "sandbox.write");
    assert_has!(write(json!("~/todo")), "a home folder of its own");
    assert_has!(write(json!("/tmp/todo")), "only inside its sandbox");
    assert_has!(json!(lab.pending()), "a home folder of its own", "only inside its sandbox");
}

#[test]
fn servers_that_need_nothing_get_nothing() {
    for (command, tool, arguments, expected) in [
        ("uvx mcp-server-time@2026.10.19", "get_current_time", json!({"timezone": "Asia/Tokyo"}), "+09:00"),
        ("npx -y @modelcontextprotocol/server-everything@2026.8.31", "get-sum", json!({"a": 40, "b": 2}), "42"),
        (
            "npx -y @modelcontextprotocol/server-sequential-thinking@2026.8.31",
            "sequentialthinking",
            json!({"thought": "Hm.", "nextThoughtNeeded": false, "thoughtNumber": 1, "totalThoughts": 1}),
            "thoughtNumber",
        ),
    ] {
        let mut lab = add(command);
        assert_eq!(
            in_both_modes(&mut lab, |_, client| assert_has!(passes(client, tool, arguments.clone()), expected)),
            0
        );
        assert_has!(
            lab.run(&["doctor"]).exits(0).stdout,
            "reads    none of your files",
            "writes   none of your files",
            "reaches  nothing"
        );
    }
}

#[test]
fn every_profile_loads_and_shows_its_grants_before_anything_runs() {
    let lab = Lab::new();
    let files = std::fs::read_dir(toolweir_e2e::repository().join("crates/policy/profiles")).unwrap();
    let names: Vec<_> =
        files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned()).collect();
    for name in names.iter() {
        lab.configure(&format!("[servers.{name}]\ncommand = 'true'\nprofile = '{name}'"));
    }
    let shown = lab.run(&["review", "--check"]).exits(1).stdout;
    assert_eq!((names.len(), shown.matches("  profile = ").count()), (48, 48));
    assert_has!(shown, r#"sandbox.net = ["api.search.brave.com"]"#);
}
