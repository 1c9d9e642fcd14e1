//! What is checked in a call's arguments and its result, and what is then forwarded.

use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::{Method, Verdict, judge};

use crate::scene::{OTHER_PLACEHOLDER, OWN_PLACEHOLDER};
use crate::*;

fn taking(lines: &str, key: &str, schema: Value) -> Scene {
    let mut look = tool("look", true);
    look[key] = schema;
    Scene::with(lines, json!([look]))
}

fn forwarded(scene: &Scene, method: Method, name: &str, arguments: Value) -> Value {
    let Verdict::Pass(permit) = scene.with_facts(method, name, &arguments, judge) else { panic!("no permit") };
    assert_eq!((permit.method(), permit.tool().is_some()), (method, method == Method::Tool));
    serde_json::from_str(&permit.params().finish()).unwrap()
}

#[test]
fn arguments_must_fit_the_schema_and_its_names() {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let outcomes = |lines| {
        [json!({"path": "a"}), json!({"path": 1}), json!({"more": 1}), json!({"PATH": "a"}), json!({"x": 1, "X": 1})]
            .map(|arguments| taking(lines, "inputSchema", schema.clone()).call("look", arguments) == "read")
    };
    assert_eq!(outcomes(""), [true, false, false, false, false]);
    assert_eq!(outcomes("tools.look.allow_undeclared = true"), [true, false, true, false, false]);
    let padded: Value = (0..300)
        .map(|n| format!("pad{n}"))
        .chain(["x".into(), "x\u{17f}".into(), "xs".into()])
        .map(|key| (key, 1))
        .collect();
    assert_eq!(taking("", "inputSchema", json!({})).call("look", padded), "invalid-arguments");
    let twins = taking("", "inputSchema", json!({"properties": {"a": {}, "A": {}}}));
    assert_eq!(twins.call("look", json!({"a": 1, "A": 2})), "read");
    assert_eq!(taking("", "inputSchema", json!({"type": 5})).call("look", json!({})), "unusable-schema");
    assert_eq!(taking("", "outputSchema", json!({"type": 5})).call("look", json!({})), "read");
}

#[test]
fn what_a_client_adds_is_dropped_unless_the_tool_takes_it() {
    let properties = json!({"random_string": {}, "note": {}, "region": {"type": "string", "x-mcp-header": "Region"}});
    let scene = taking("", "inputSchema", json!({"properties": properties}));
    let sent = |arguments| forwarded(&scene, Method::Tool, "look", arguments)["arguments"].take();
    assert_eq!(sent(json!({"wait_for_previous": true, "random_string": "x"})), json!({"random_string": "x"}));
    assert_eq!(sent(json!({"region": null, "note": null})), json!({"note": null}));
    assert_eq!(sent(json!({"region": "north"})), json!({"region": "north"}));
}

#[test]
fn a_prompt_takes_only_its_declared_strings() {
    let scene = Scene::new("");
    let outcomes = [json!({"who": "a"}), json!({"who": 1}), json!({"other": "a"})]
        .map(|arguments| scene.outcome(Method::Prompt, "greet", arguments));
    assert_eq!(outcomes, ["read", "invalid-arguments", "invalid-arguments"]);
    let completion = forwarded(&scene, Method::Complete(ListKind::Prompts), "greet", json!({"argument": {}}));
    assert_eq!(completion, json!({"argument": {}, "ref": {"type": "ref/prompt", "name": "greet"}}));
    assert_eq!(scene.outcome(Method::Complete(ListKind::Prompts), "other", json!({})), "unknown");
    assert_eq!(forwarded(&scene, Method::ReadResource, "look", json!({"uri": "a:b"})), json!({"uri": "a:b"}));
}

#[test]
fn a_placeholder_turns_back_only_toward_its_own_server() {
    let (scene, own, other) =
        (Scene::new(""), json!({"a": OWN_PLACEHOLDER}), json!({"a": OTHER_PLACEHOLDER, "b": "x"}));
    assert_eq!(forwarded(&scene, Method::Tool, "look", own.clone())["arguments"], json!({"a": "r3st0red"}));
    assert_eq!(forwarded(&scene, Method::Elicit, "", own.clone()), own);
    lacks(scene.question("change", own.clone()).arguments, "r3st0red");
    assert_eq!(["look", "change"].map(|tool| scene.call(tool, other.clone())), ["read", "placeholder"]);
    assert_eq!(scene.call("change", json!({OWN_PLACEHOLDER: 1, "r3st0red": 2})), "placeholder");
    has(Scene::new("sandbox.net = ['a.example']").question("look", own).reason(), "it came from this server");
}

#[test]
fn a_structured_result_must_fit_the_output_schema() {
    let permit = taking("", "outputSchema", json!({"type": "object", "properties": {"n": {"type": "integer"}}}))
        .permit("look", json!({}));
    let results = [
        json!({"structuredContent": {"n": 1, "more": 1}}),
        json!({}),
        json!({"structuredContent": {"n": ""}, "isError": true}),
        json!({"structuredContent": {"n": ""}}),
        json!({"structuredContent": null}),
        json!({"structuredContent": null, "resultType": "complete"}),
    ];
    assert_eq!(
        results.map(|result| permit.schema_broken_by(doc(&result).root()).is_none()),
        [true, true, true, false, true, false]
    );
}

#[test]
fn a_permit_names_the_method_that_was_judged() {
    assert_eq!(Scene::new("").permit("look", json!({})).method().as_str(), "tools/call");
}
