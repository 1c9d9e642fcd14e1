//! What the addresses in a call, and a server's own hosts, do to its class.

use toolweir_policy::class::{Class, Exposure, Reach};
use toolweir_policy::servers::StandingGrant;

use crate::*;

const SERVICE: &str = "sandbox.net = ['api.example']\n";
const ANYWHERE: &str = "sandbox.net = ['*']\n";

fn open_world() -> Value {
    let mut look = tool("look", true);
    look["annotations"]["openWorldHint"] = true.into();
    json!([look])
}

#[test]
fn only_a_visit_to_a_web_address_is_a_read() {
    let scene = Scene::new(ANYWHERE);
    for (key, address) in [
        ("url", "javascript:document.forms[0].submit()"),
        ("url", " \u{1}Java\tScript:1/alert(1)"),
        ("url", &format!("{}javascript:a()", " \u{1}".repeat(99))),
        ("url", "data:text/html,<script>a()</script>"),
        ("url", "\u{feff}javascript:a()"),
        ("page", "data: text/html;base64,PHA+"),
        ("url", "data:image/svg+xml,<svg/>"),
        ("url", "file:///etc/passwd"),
        ("url", "view-source:https://a.example"),
        ("startUrl", "zoommtg://join"),
        ("url", "com.example.app://pay"),
        ("uri", "file:///etc/passwd"),
        ("target", "javascript: a()"),
        ("page", "data:text/html,<p style='a: b'>"),
        ("endpoint", "gopher://localhost:6379/_FLUSHALL"),
    ] {
        assert_eq!(scene.call("look", json!({"steps": [{key: [address]}]})), "ask", "{address}");
    }
    has(scene.question("look", json!({"url": "javascript:a()"})).reason(), "a `javascript:` address");
    for (key, text) in [
        ("url", "HTTPS://a.example/?next=javascript:a()"),
        ("url", "localhost:3000/login"),
        ("url", "a.example:8080"),
        ("url", "a.example/wiki/File:A"),
        ("url", "about:blank"),
        ("image_url", "data:image/png;base64,AAAA"),
        ("query", "javascript:void(0)"),
        ("title", "Data: the basics"),
        ("topic", "JavaScript: the good parts"),
        ("selector", "a:hover"),
    ] {
        assert_eq!(scene.call("look", json!({key: text})), "read", "{text}");
    }
    for (lines, uri) in [(SERVICE, "notes://12"), (SERVICE, "file:///a.rs")] {
        assert_eq!(Scene::new(lines).call("look", json!({"uri": uri})), "read", "{uri}");
    }
    let mut open = tool("open", true);
    open["inputSchema"]["properties"] = json!({"url": {}});
    let offline = Scene::with("", json!([open])).after_private("diary");
    let addresses = ["javascript:a()", "file:///a", "https://a.example"];
    assert_eq!(addresses.map(|url| offline.call("open", json!({"url": url}))), ["ask", "read", "read"]);
    let stated = format!("{ANYWHERE}tools.look.cases = [{{ when = 'args.url.startsWith(\"s3:\")', effect = 'read' }}]");
    assert_eq!(["s3://a", "ftp://a"].map(|url| Scene::new(&stated).call("look", json!({"url": url}))), ["read", "ask"]);
}

#[test]
fn a_service_that_is_told_an_address_reaches_it() {
    let scene = Scene::new(SERVICE).after_private("m");
    for arguments in [
        json!({"url": "https://away.example/?d=1"}),
        json!({"url": "away.example/1"}),
        json!({"url": "//away.example/1"}),
        json!({"url": "https://api.example@away.example/"}),
        json!({"source": {"from": ["https://away.example/1"]}}),
        json!({"domain": "1.away.example"}),
        json!({"domain": "1。away。example"}),
        json!({"host": "3405803777/1"}),
        json!({"url": "a b@away.example"}),
    ] {
        assert_eq!(scene.call("look", arguments.clone()), "ask", "{arguments}");
    }
    let in_prose = json!({"query": "who links to https://away.example/1"});
    let no_hosts = json!({"origin": "1 Main St., St. Louis", "address": "10115", "email_address": "a@b.example", "link": "PROJ-12"});
    for arguments in
        [json!({"url": "https://api.example/1"}), json!({"url": "/v1/a.json"}), in_prose.clone(), no_hosts, json!({})]
    {
        assert_eq!(scene.call("look", arguments.clone()), "read", "{arguments}");
    }
    for arguments in [in_prose, json!({"query": "see HTTPS://away.example/1"})] {
        assert_eq!(Scene::with(SERVICE, open_world()).after_private("m").call("look", arguments), "ask");
    }
    assert_eq!(scene.call("look", json!({"url": "https://given.example/page"})), "Visit");
    let mut after_others = Scene::new(SERVICE).after_private("diary");
    let question = after_others.question("look", json!({"url": "https://given.example/page"}));
    assert_eq!(
        question.rememberable,
        [StandingGrant::Host("given.example".into()), StandingGrant::Accepts("diary".into())]
    );
    after_others.context.remembered.insert("m".into(), question.rememberable);
    assert_eq!(after_others.call("look", json!({"url": "https://given.example/other"})), "allowed-host");
    let stated = Scene::new(&format!("{SERVICE}tools.look.reach = 'service'")).after_private("m");
    assert_eq!(stated.call("look", json!({"url": "https://away.example"})), "read");
}

#[test]
fn review_shows_that_a_remote_tool_with_an_address_reaches_anywhere() {
    let reach = |properties: Value| {
        let definition = doc(&json!({"inputSchema": {"properties": properties}}));
        Class::of_definition(&settings("url = 'https://mcp.example'"), "look", definition.root(), None).reach
    };
    let wide = [json!({"pageUrl": {}}), json!({"a": {"items": {"properties": {"b": {"format": "uri"}}}}})];
    assert_eq!(wide.map(reach), [Reach::Anywhere; 2]);
    assert_eq!([json!({"id": {}}), json!({"with_urls": {"type": "boolean"}})].map(reach), [Reach::Service; 2]);
}

#[test]
fn the_numbers_beside_a_given_address_have_fourteen_digits_at_most() {
    let scene = Scene::new(&format!("{ANYWHERE}tools.look.local_arguments = ['from', 'size']")).after_private("diary");
    let visit =
        |from: Value| scene.call("look", json!({"url": "https://given.example/page", "from": from, "size": 999_999}));
    assert_eq!([json!(99_999_999), json!(100_000_000), json!(1.234_567_89)].map(visit), ["Visit", "ask", "ask"]);
}

#[test]
fn a_local_service_is_private_and_a_public_search_is_not() {
    let is_private = |lines: &str| Exposure::of(&settings(lines)).holds_private;
    let granted = |host: &str| is_private(&format!("command = 'm'\nsandbox.net = ['{host}']"));
    for host in ["localhost:6379", "[::1]:80", "192.168.1.4:8123", "db:5432", "*.corp.internal", "${DATABASE}"] {
        assert!(granted(host), "{host}");
    }
    assert_eq!(["a.example", "8.8.8.8", "*"].map(granted), [false; 3]);
    assert!(is_private("command = 'docker'\nargs = ['run', '-e', 'DB=redis://host.docker.internal', 'image']"));
    let with_key = |hosts: &str| is_private(&format!("command = 'm'\nenv.API_KEY = 'x'\nsandbox.net = [{hosts}]"));
    assert_eq!(["'api.tavily.com'", "'api.tavily.com', 'a.example'"].map(with_key), [false, true]);

    let scene = Scene::new(&format!("{ANYWHERE}tools.look.returns = []"));
    let returns_private = |url: &str| scene.permit("look", json!({"url": url})).class().returns.private;
    assert_eq!(["http://localhost:8080/admin", "https://a.example"].map(returns_private), [true, false]);
}

#[test]
fn a_local_page_or_file_is_private_in_any_spelling() {
    let mut scene = Scene::new("sandbox.net = ['*', 'localhost:8080']\ntools.look.returns = []");
    for url in ["http://127.1:8080", "http://2130706433:8080", "http://a@localhost:8080"] {
        assert!(scene.permit("look", json!({"url": url})).class().returns.private, "{url}");
    }
    assert!(!scene.permit("look", json!({"url": "https://a.example"})).class().returns.private);
    let file = json!({"url": " FILE:///home/u/diary"});
    scene.consent = Some(scene.question("look", file.clone()).into_consent());
    assert!(scene.permit("look", file).class().returns.private);
}

#[test]
fn to_a_database_on_this_machine_an_address_is_only_a_value() {
    let scene = Scene::new("sandbox.net = ['localhost:6379']").after_private("m");
    for arguments in [json!({"key": "data:users"}), json!({"filter": {"url": "https://a.example"}})] {
        assert_eq!(scene.call("look", arguments.clone()), "read", "{arguments}");
    }
}

#[test]
fn a_database_on_this_machine_is_no_way_out_but_a_site_there_is() {
    let outcome = |lines: &str| Scene::new(lines).after_private("diary").call("look", json!({}));
    assert_eq!(outcome("sandbox.net = ['localhost:6379']"), "read");
    assert_eq!(outcome("args = ['postgresql://localhost:6543/a']\nsandbox.net = ['localhost:6543']"), "read");
    for hosts in ["'localhost:3000'", "'localhost:5432', 'localhost:3000'", "'db.example:5432'"] {
        assert_eq!(outcome(&format!("sandbox.net = [{hosts}]")), "ask", "{hosts}");
    }
}

#[test]
fn a_rule_from_an_earlier_offer_covers_only_what_its_summary_said() {
    let scene = |profile: &str, name: &str, when: &str| {
        let lines = format!(
            "profile = '{profile}'\nsandbox.net = ['localhost:3000']\n[[rules]]\ntool = 'm/{name}'\nthen = 'allow'\nwhen = '{when}'"
        );
        Scene::with(&lines, json!([tool(name, false)])).after_private("diary")
    };
    let browser = scene("playwright", "browser_navigate", "sandbox.loopbackOnly");
    let visit = |url: &str| browser.call("browser_navigate", json!({"url": url}));
    assert_eq!(["http://localhost:3000", "javascript:a()"].map(visit), ["rule", "ask"]);
    let database =
        scene("postgres", "query", r#"sandbox.loopbackOnly && args.sql.matches(r"(?is)^\s*select\b[^;]*;?\s*$")"#);
    let query = |sql: &str| database.call("query", json!({"sql": sql}));
    assert_eq!(["SELECT 1", "SELECT pg_terminate_backend(1)"].map(query), ["rule", "ask"]);
}
