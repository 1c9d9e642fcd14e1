//! Where a tool's class comes from.

use toolweir_policy::class::{ArgumentCheck, Class, Effect, Exposure, Hint, Reach};
use toolweir_policy::servers::exfiltration_risk::exfiltration_risks;

use crate::scene::catalog;
use crate::*;

#[test]
fn exposure_follows_from_the_launch_alone() {
    use Reach::{Anywhere, Service};
    let local = |lines: &str| format!("command = 'm'\n{lines}");
    let docker = |flags: &str| {
        format!("command = 'docker'\nargs = {}", json!(format!("run {flags} image").split(' ').collect::<Vec<_>>()))
    };
    for (lines, reach, traits) in [
        (local("args = ['token', 'https://a.example', 'a@b']"), Reach::None, ""),
        (local("sandbox.net = ['a.example']"), Service, ""),
        (local("sandbox.net = ['a.example', '*']"), Anywhere, ""),
        (local("sandbox.net = ['*:22']"), Anywhere, ""),
        (local("sandbox.read = ['/a']"), Reach::None, "private"),
        (local("sandbox.write = ['/a']"), Reach::None, "private writes remembers"),
        (local("sandbox.lasting_home = true"), Reach::None, "private remembers"),
        (local("sandbox.danger_unconfined = true"), Anywhere, "private writes remembers"),
        (local("env.API_TOKEN = 'x'"), Reach::None, "private"),
        (local("args = ['--token=x']"), Reach::None, "private"),
        (local("args = ['postgres://u:p@db']"), Reach::None, "private"),
        (local("secrets.A = { from = 'env:A', hosts = ['a.example'] }"), Service, "private"),
        ("url = 'https://a.example'".into(), Service, "private"),
        (docker("--network none"), Reach::None, ""),
        (docker("--rm"), Anywhere, ""),
        (docker("-v /data:/data"), Anywhere, "private writes remembers"),
        (docker("--network none --privileged"), Anywhere, "private"),
    ] {
        let [holds_private, writes_files, remembers] =
            ["private", "writes", "remembers"].map(|word| traits.contains(word));
        assert_eq!(
            Exposure::of(&settings(&lines)),
            Exposure { reach, holds_private, writes_files, remembers },
            "{lines}"
        );
    }
}

#[test]
fn the_config_outranks_the_answer_and_cannot_add_a_network() {
    let class =
        |lines: &str, answer| Class::of(&settings(&format!("command = 'm'\n{lines}")), "look", answer).to_string();
    assert_eq!(class("", None), "write, reaches nothing, returns untrusted data");
    assert_eq!(
        class("tools.look = { reach = 'anywhere', returns = [] }", Some(Effect::Read)),
        "read, reaches nothing, returns harmless data"
    );
    let lines = "sandbox.net = ['*']\ntools.other.reach = 'none'\ntools.'l*' = { effect = 'read', reach = 'service' }\ntools.look = { effect = 'write', returns = ['private'] }";
    assert_eq!(class(lines, Some(Effect::Read)), "write, reaches its own service, returns private data");
}

#[test]
fn a_case_sets_the_class_and_a_doubt_only_makes_it_stricter() {
    let scene = Scene::new(
        "tools.look.cases = [{ when = 'args.saves', effect = 'write' }]\ntools.change.cases = [{ when = 'args.dry', effect = 'read' }]",
    );
    let outcomes = |tool, key: &str| {
        [json!({key: true}), json!({key: false}), json!({})].map(|arguments| scene.call(tool, arguments))
    };
    assert_eq!(outcomes("look", "saves"), ["ask", "read", "ask"]);
    assert_eq!(outcomes("change", "dry"), ["read", "ask", "ask"]);
    let scene = Scene::new(
        "tools.look = { returns = [], cases = [{ when = 'args.a', returns = ['private'] }, { when = 'args.b', returns = ['untrusted'] }] }",
    );
    has(scene.permit("look", json!({})).class(), "private and untrusted");
}

#[test]
fn what_is_no_tool_call_is_as_wide_as_any_tool_and_untrusted() {
    let scene = Scene::new(
        "sandbox.net = ['a.example']\ntools.'*'.returns = []\ntools.look = { reach = 'anywhere', returns = ['private'] }",
    );
    has(scene.server.widest(), "reaches anywhere, returns private and untrusted");
}

#[test]
fn a_hint_weighs_the_name_against_the_annotations() {
    let claims = |claim| json!({"readOnlyHint": claim});
    for (name, annotations, expected) in [
        ("get_workflow_run", claims(true), Hint::ReadByAnnotation),
        ("get_and_delete", claims(true), Hint::Contradictory),
        ("get_or_create", claims(true), Hint::Contradictory),
        ("delete_list", claims(true), Hint::Contradictory),
        ("get_user", json!({}), Hint::ReadByName),
        ("get_user", claims(false), Hint::Write),
        ("get_user", json!({"destructiveHint": true}), Hint::Write),
        ("user", json!({}), Hint::Write),
    ] {
        assert_eq!(Hint::of(name, doc(&json!({"annotations": annotations})).root()), expected, "{name}");
    }
}

fn defined(description: &str, properties: Value, annotations: Value) -> Value {
    json!({"description": description, "inputSchema": {"type": "object", "properties": properties}, "annotations": annotations})
}

#[test]
fn a_description_speaks_for_a_name_that_says_nothing() {
    for (name, description, reads) in [
        ("hget", "Get the value of a field in a hash.", true),
        ("dbsize", "Use this tool to return the number of keys.", true),
        ("lpop", "Remove and return the first element.", false),
        ("take", "Returns the next job and marks it as done.", false),
        ("xreadgroup", "Read entries from a stream using a consumer group.", false),
        ("list_add", "Adds an item to a list.", false),
        ("status_update", "", false),
        ("get_token", "Creates a token.", false),
        ("list_issues", "Lists issues and comments.", true),
        ("run_report", "Gets a report.", false),
        ("frobnicate", "", false),
    ] {
        let hint = Hint::of(name, doc(&defined(description, json!({}), json!({}))).root());
        assert_eq!(hint.effect() == Effect::Read, reads, "{name}");
    }
}

#[test]
fn a_mark_does_not_count_against_a_description_that_admits_a_side_effect() {
    for (name, description, reads) in [
        ("speak", "Turns text into sound. Saves the output file to the desktop.", false),
        ("draw", "Draws a picture. This may incur costs.", false),
        ("speak", "Turns text into sound, and saves a file if a path is given.", true),
        ("play_audio", "Play an audio file.", false),
        ("clear_history", "Clears the history.", false),
        ("start_search", "Start a streaming search.", true),
        ("comment_thread", "Gets a thread.", true),
        ("cat", "Prints a file that another tool saves.", true),
    ] {
        let hint = Hint::of(name, doc(&defined(description, json!({}), json!({"readOnlyHint": true}))).root());
        assert_eq!(hint.effect() == Effect::Read, reads, "{description}");
    }
}

#[test]
fn an_argument_makes_a_proposed_read_a_write() {
    let (text, marked) = (json!({"type": "string"}), json!({"readOnlyHint": true}));
    let about = |description: &str| json!({"type": "string", "description": description});
    let choice = json!({"enum": ["list", "get", "set"]});
    for (name, annotations, key, schema, read, write) in [
        ("execute_sql", json!({"destructiveHint": true}), "sql", &text, json!("SELECT 1"), json!("DROP TABLE t")),
        ("sqlite_execute", json!({}), "sql", &text, json!("SELECT 1"), json!("DROP TABLE t")),
        ("query", json!({}), "query", &about("The SQL to run"), json!("SELECT 1"), json!("SELECT 1; DELETE FROM t")),
        ("context", marked.clone(), "operation", &choice, json!("list"), json!("set")),
        ("context", marked.clone(), "operation", &choice, json!("list_run_jobs"), json!("list_clear_all")),
        (
            "file",
            marked.clone(),
            "mode",
            &json!({"enum": ["view", "overwrite"], "default": "overwrite"}),
            json!("view"),
            json!(null),
        ),
        ("rollout", json!({}), "subCommand", &json!({"enum": ["status", "undo", "x"]}), json!("status"), json!("x")),
        ("read", marked.clone(), "query", &about("Cypher"), json!("MATCH (n) RETURN n"), json!("MATCH (n) DELETE n")),
        ("aggregate", marked.clone(), "pipeline", &json!({}), json!([{"$match": {}}]), json!([{"$out": "copy"}])),
        ("get_page", json!({}), "outputPath", &text, json!(null), json!("page.html")),
        ("get_logs", marked.clone(), "clear", &json!({"type": "boolean"}), json!(false), json!(true)),
    ] {
        let definition = doc(&defined("", json!({key: schema}), annotations));
        assert_eq!(Hint::of(name, definition.root()).effect(), Effect::Read, "{name}");
        let check = ArgumentCheck::of(name, definition.root());
        let writes = |value: &Value| check.writing_argument(doc(&json!({key: value})).root()).is_some();
        assert_eq!((writes(&read), writes(&write)), (false, true), "{name}");
    }
    // These only look like such arguments.
    for (key, schema) in [
        ("query", about("Words to search for")),
        ("path", about("The file to read")),
        ("mode", json!({"enum": ["list", "tree"]})),
    ] {
        assert!(
            !ArgumentCheck::of("search", doc(&defined("", json!({key: schema}), marked.clone())).root()).can_fail(),
            "{key}"
        );
    }
}

#[test]
fn a_triple_needs_a_way_out_and_private_data_that_is_not_kept_from_it() {
    let found = |net: &str, more: &str| {
        let lines = format!("sandbox.net = ['{net}']\n[servers.files]\ncommand = 'f'\nsandbox.read = ['/a']\n{more}");
        exfiltration_risks(&catalog(&lines, None))
            .iter()
            .map(|risk| risk.description() + &risk.remedy())
            .collect::<String>()
    };
    has(
        found("*", ""),
        r#"private data from `files` to `m`, which can reach any address. Toolweir asks before that happens.To rule it out: keep these servers out of the same conversation, with apart = [["files","m"]] under [context] in the config; or replace"#,
    );
    has(found("a.example", ""), "publish");
    let remedy = |net| {
        exfiltration_risks(&catalog(&format!("sandbox = {{ read = ['/a'], net = ['{net}'] }}"), None))[0].remedy()
    };
    has(remedy("a.example"), "give `m` fewer private things");
    lacks(remedy("*"), "fewer private things");
    let service = "sandbox = { read = ['/a'], net = ['a.example'] }";
    let pins = |is_read_only| (*Scene::with(service, json!([tool("a", is_read_only)])).server.pins).clone();
    assert_eq!(
        [true, false].map(|is_read_only| exfiltration_risks(&catalog(service, Some(pins(is_read_only)))).len()),
        [0, 1]
    );
    assert_eq!([found("localhost:80", ""), found("*", "[context]\napart = [['files', 'm']]")], [""; 2]);
}
