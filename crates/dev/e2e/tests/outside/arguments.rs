//! Arguments against the pinned schema and the user's rules, and results against the output schema.

use std::os::unix::fs::symlink;

use toolweir_e2e::{assert_has, assert_lacks};

use crate::*;

fn with_schemas(schemas: &[(&str, Value)], settings: &str) -> (Lab, Mock, Client) {
    let lab = Lab::new();
    let tools = schemas
        .iter()
        .map(|(name, schema)| json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": true}}));
    let mock = lab.mock("m", json!({"tools": tools.collect::<Vec<_>>()}), settings);
    lab.approve();
    let client = lab.client();
    (lab, mock, client)
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

#[test]
fn an_error_names_the_field_and_what_was_expected() {
    let mut schema = object(
        json!({"limit": {"type": "integer", "maximum": 5000}, "filter": object(json!({"state": {"enum": ["open", "closed"]}})),
        "id": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}),
    );
    schema["required"] = json!(["limit"]);
    let (_lab, mock, mut client) = with_schemas(&[("find", schema)], "");
    for (arguments, expected) in [
        (json!({"limit": "2000"}), r#"`limit` is not of type "integer""#),
        (json!({"limit": 9000}), "`limit` is greater than the maximum of 5000"),
        (json!({}), r#""limit" is a required property"#),
        (json!({"limit": 1, "filter": "{\"state\": \"open\"}"}), r#"`filter` is not of type "object""#),
        (json!({"limit": 1, "filter": {"state": "ajar"}}), r#"`filter.state` is not one of "open" or "closed""#),
        (json!({"limit": 1, "id": "7"}), r#"`id` is not of type "integer"; or `id` is not of type "null""#),
        (json!({"limit": 1, "trace": "x"}), "`trace` is not a declared field (declared: filter, id, limit)"),
        (json!({"limit": 1, "filter": {"note": "x"}}), "`filter.note` is not a declared field"),
        (json!([1]), "must be an object"),
    ] {
        assert_has!(refused(&mut client, "find", arguments), expected);
    }
    assert_eq!(mock.calls(), 0);
    passes(&mut client, "find", json!({"limit": 2000, "filter": {"state": "open"}, "id": null}));
}

#[test]
fn undeclared_fields_pass_where_the_schema_or_the_user_allows_them() {
    let mut open = object(json!({"path": {"type": "string"}}));
    open["additionalProperties"] = true.into();
    let composed = json!({"type": "object", "allOf": [{"$ref": "#/$defs/a"}, {"properties": {"b": {}}}], "$defs": {"a": {"properties": {"a": {}}}}});
    let free =
        object(json!({"body": object(json!({})), "either": {"anyOf": [object(json!({"a": {}})), {"type": "object"}]}}));
    let schemas = [
        ("open", open),
        ("composed", composed),
        ("free", free),
        ("relaxed", object(json!({"a": {}}))),
        ("bare", object(json!({}))),
    ];
    let (_lab, _, mut client) = with_schemas(&schemas, "tools.relaxed.allow_undeclared = true");
    passes(&mut client, "open", json!({"path": "a", "extra": 1}));
    refused(&mut client, "open", json!({"path": "a", "PATH": "b"}));
    passes(&mut client, "composed", json!({"a": 1, "b": 2}));
    refused(&mut client, "composed", json!({"a": 1, "c": 3}));
    passes(&mut client, "free", json!({"body": {"any": 1}, "either": {"other": 1}}));
    passes(&mut client, "relaxed", json!({"b": 1}));
    refused(&mut client, "bare", json!({"b": 1}));
    // What real clients add is accepted, and dropped.
    assert_eq!(passes(&mut client, "bare", json!({"wait_for_previous": true, "random_string": "private words"})), "{}");
    assert_eq!(passes(&mut client, "bare", Value::Null), "{}");
    assert_eq!(text_of(&client.request("tools/call", json!({"name": "bare"})).unwrap()), "{}");
}

#[test]
fn each_schema_is_read_in_its_own_dialect() {
    let in_dialect =
        |dialect: &str, list: Value| json!({"$schema": dialect, "type": "object", "properties": {"list": list}});
    let schemas = [
        (
            "seven",
            in_dialect(
                "http://json-schema.org/draft-07/schema#",
                json!({"items": [{"type": "integer"}], "prefixItems": [{"type": "string"}]}),
            ),
        ),
        (
            "twenty",
            in_dialect("https://json-schema.org/draft/2020-12/schema", json!({"prefixItems": [{"type": "string"}]})),
        ),
        ("unsaid", object(json!({"list": {"items": [{"type": "integer"}]}}))),
        ("alien", in_dialect("https://dialect.example/v1", json!({}))),
    ];
    let (_lab, _, mut client) = with_schemas(&schemas, "");
    for (tool, good, bad) in
        [("seven", json!(1), json!("a")), ("twenty", json!("a"), json!(1)), ("unsaid", json!(1), json!("a"))]
    {
        passes(&mut client, tool, json!({"list": [good]}));
        refused(&mut client, tool, json!({"list": [bad]}));
    }
    assert_has!(refused(&mut client, "alien", json!({})), "version of JSON Schema");
}

#[test]
fn hostile_schemas_neither_hang_nor_fetch_and_honest_ones_validate() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let doubling: serde_json::Map<_, _> = (0..40).map(|level| (format!("d{level}"), json!({"allOf": [{"$ref": format!("#/$defs/d{}", level + 1)}, {"$ref": format!("#/$defs/d{}", level + 1)}]}))).chain([("d40".into(), json!({}))]).collect();
    let branch = json!({"properties": {"next": {"$ref": "#"}}, "required": ["never"]});
    let schemas = [
        (
            "cycle",
            json!({"type": "object", "allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"allOf": [{"$ref": "#"}]}}}),
        ),
        ("dangling", object(json!({"next": {"$ref": "#/$defs/missing"}}))),
        ("remote", object(json!({"next": {"$ref": format!("http://{}/schema", listener.local_addr().unwrap())}}))),
        ("file", object(json!({"next": {"$ref": "file:///etc/hostname"}}))),
        ("doubling", json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/d0"}}, "$defs": doubling})),
        ("branching", json!({"type": "object", "anyOf": [branch, branch, branch]})),
        ("tree", object(json!({"next": {"$ref": "#"}}))),
        ("backtracking", object(json!({"text": {"type": "string", "pattern": "^(?=a)(a*)*\\1b$"}}))),
        (
            "email",
            object(
                json!({"to": {"type": "string", "pattern": "^(?!\\.)(?!.*\\.\\.)[\\w.]+@[a-z.]+$", "maxLength": 20}}),
            ),
        ),
    ];
    let (_lab, _, mut client) = with_schemas(&schemas, "");
    let deep = (0..60).fold(json!({}), |inner, _| json!({"next": inner}));
    for tool in ["cycle", "dangling", "remote", "file", "doubling", "branching"] {
        refused(&mut client, tool, deep.clone());
    }
    refused(&mut client, "backtracking", json!({"text": "a".repeat(80)}));
    assert!(listener.accept().is_err());
    passes(&mut client, "tree", deep);
    refused(&mut client, "tree", json!({"next": {"next": 5}}));
    passes(&mut client, "email", json!({"to": "ada@mail.example"}));
    refused(&mut client, "email", json!({"to": "a..b@mail.example"}));
    refused(&mut client, "email", json!({"to": "a.very.long.name@mail.example"}));
}

#[test]
fn a_structured_result_is_held_to_the_pinned_output_schema() {
    let lab = Lab::new();
    let mut tool = open_tool("look", true);
    tool["outputSchema"] = object(json!({"degrees": {"type": "number"}}));
    lab.mock("m", json!({"tools": [tool]}), "");
    lab.approve();
    let giving = |degrees: Value| json!({"do": [{"result": {"content": [], "structuredContent": {"degrees": degrees, "more": 1}}}]});
    let mut client = lab.client();
    passes(&mut client, "look", giving(json!(21)));
    refused(&mut client, "look", giving(json!("POISON")));
    assert_lacks!(client.call("look", giving(json!("POISON"))).unwrap(), "POISON");
}

fn with_rules(rules: &[(&str, &str, &str)]) -> (Lab, Client) {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    for (tool, when, then) in rules {
        let despite = if *then == "allow" { "despite = ['m']" } else { "" };
        lab.configure(&format!("[[rules]]\ntool = '{tool}'\nwhen = '''{when}'''\nthen = '{then}'\n{despite}"));
    }
    let client = lab.client();
    (lab, client)
}

#[test]
fn deny_beats_ask_beats_allow_and_a_failure_to_evaluate_is_strict() {
    let (lab, mut client) = with_rules(&[
        ("m/*", "args.n > 0", "allow"),
        ("*/ch*", "args.n > 10", "ask"),
        ("m/change", "args.n > 100", "deny"),
        ("m/look", "args.hush", "ask"),
    ]);
    passes(&mut client, "change", json!({"n": 1}));
    assert_has!(refused(&mut client, "change", json!({"n": 0})), "consent");
    assert_has!(refused(&mut client, "change", json!({"n": 11.5})), "consent");
    assert_has!(refused(&mut client, "change", json!({"n": 101})), "forbids");
    assert_has!(refused(&mut client, "change", json!({"n": "many"})), "forbids");
    assert_has!(refused(&mut client, "look", json!({})), "consent");
    passes(&mut client, "look", json!({"hush": false}));
    let explained = lab.run(&["explain", "m/change", r#"{"n": 11}"#]).exits(0).stdout;
    assert_has!(
        explained,
        "allow m/* when args.n > 0: applies",
        "deny m/change when args.n > 100: does not apply",
        "verdict  ask"
    );
}

#[test]
fn a_path_condition_sees_through_dots_and_links() {
    let (lab, mut client) = with_rules(&[
        ("m/change", "args.path.isUnder('~/notes')", "allow"),
        ("m/look", "args.path.isUnder('~/private')", "deny"),
    ]);
    for file in ["home/notes/deep/er/a", "home/private/key", "home/notes-old/a"] {
        lab.write(file, "");
    }
    symlink(lab.path("home/private"), lab.path("home/notes/door")).unwrap();
    symlink(lab.path("home/private/new"), lab.path("home/notes/dangling")).unwrap();
    symlink(lab.path("home/notes/deep/er"), lab.path("home/notes/shortcut")).unwrap();
    let at = |path: &str| json!({"path": format!("{}/{path}", lab.path("home").display())});
    for path in ["notes/new.md", "notes/new/folder/a.md", "notes/deep/../a.md", "notes/shortcut/a"] {
        passes(&mut client, "change", at(path));
        passes(&mut client, "look", at(path));
    }
    for path in [
        "notes/../private/key",
        "notes/door/key",
        "notes/dangling",
        "notes/door/../private/key",
        "notes/shortcut/../../private/key",
    ] {
        refused(&mut client, "change", at(path));
        refused(&mut client, "look", at(path));
    }
    refused(&mut client, "change", at("notes-old/a"));
    refused(&mut client, "change", json!({"path": "notes/a.md"}));
    refused(&mut client, "look", json!({"path": "../private/key"}));
}

#[test]
fn a_host_condition_is_not_fooled_by_lookalikes() {
    let (_lab, mut client) = with_rules(&[(
        "m/change",
        "args.url.isOnHost('docs.example') || args.url.isOnHost('*.wiki.example')",
        "allow",
    )]);
    for url in ["https://docs.example/a?b#c", "HTTPS://Docs.Example:8443", "https://en.wiki.example/@x"] {
        passes(&mut client, "change", json!({"url": url}));
    }
    let lookalikes = [
        "https://docs.example.evil.test/",
        "https://docs.example@evil.test/",
        "https://evil.test\\@docs.example/",
        "https://docs.example\\@evil.test/",
        "https://evil.test/docs.example",
        "https://d\u{43e}cs.example/",
        "https://evilwiki.example/",
        "file://docs.example/etc",
        "docs.example",
        "https://docs.exam\nple/",
    ];
    for url in lookalikes {
        refused(&mut client, "change", json!({"url": url}));
    }
}

#[test]
fn a_required_argument_with_a_default_may_be_absent() {
    let lab = Lab::new();
    let mut shot = open_tool("shot", true);
    shot["inputSchema"] = json!({
        "type": "object",
        "required": ["type", "scale"],
        "properties": {
            "type": {"type": "string"},
            "scale": {"enum": ["css", "device"], "default": "css"},
            "clip": {"type": "object", "required": ["x"], "properties": {"x": {"$ref": "#/$defs/offset"}}},
        },
        "$defs": {"offset": {"type": "number", "default": 0}},
    });
    let mock = lab.mock("m", json!({"tools": [shot]}), "");
    lab.approve();
    let mut client = lab.client();
    let sent = [json!({"type": "png"}), json!({"type": "png", "clip": {}})];
    for arguments in sent.iter() {
        client.call("shot", arguments.clone()).unwrap();
    }
    let missing = refused(&mut client, "shot", json!({}));
    assert!(missing.contains(r#""type" is a required"#) && !missing.contains("scale"), "{missing}");
    assert!(refused(&mut client, "shot", json!({"type": "png", "scale": "huge"})).contains("`scale`"));
    let received = mock.received("tools/call");
    assert_eq!(Vec::from_iter(received.iter().map(|call| call["params"]["arguments"].clone())), sent);
}
