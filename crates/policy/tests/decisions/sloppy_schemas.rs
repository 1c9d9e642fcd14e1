//! Schemas and results with slips in them: what is listed, what is still checked, and what is kept.

use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::schema::{Schema, Undeclared, well_formed};

use crate::*;

fn listed(key: &str, schema: &Value) -> Value {
    let tool = json!({"name": "t", "inputSchema": {"type": "object"}}).as_object().unwrap().clone();
    let tool: Value = tool.into_iter().chain([(key.into(), schema.clone())]).collect();
    let shown = well_formed(ListKind::Tools, doc(&tool).root());
    shown.map_or(tool, |shown| serde_json::from_str(shown.root().raw()).unwrap())[key].clone()
}

fn with_field(schema: Value) -> Value {
    json!({"type": "object", "properties": {"a": schema}})
}

fn takes(schema: &Value, arguments: Value) -> bool {
    let schema = Schema::for_arguments(doc(schema).root()).unwrap();
    schema.check_arguments(doc(&arguments).root(), Undeclared::Refuse).is_ok()
}

#[test]
fn a_slip_is_corrected_in_the_list_and_the_rest_is_still_checked() {
    for (sloppy, meant, good, bad) in [
        (json!({"type": "int"}), json!({"type": "integer"}), json!(1), json!("1")),
        (json!({"type": ["STRING", null]}), json!({"type": ["string", "null"]}), json!(null), json!(1)),
        (json!("string"), json!({"type": "string"}), json!("x"), json!(1)),
        (json!({"type": "any", "maximum": "5"}), json!({"maximum": 5}), json!("x"), json!(6)),
        (json!({"type": "array", "items": []}), json!({"type": "array", "items": {}}), json!([1]), json!(1)),
        (json!({"enum": [1], "pattern": null, "title": 5, "anyOf": []}), json!({"enum": [1]}), json!(1), json!(2)),
        (
            json!({"minimum": 0, "exclusiveMinimum": true}),
            json!({"minimum": 0, "exclusiveMinimum": 0}),
            json!(1),
            json!(0),
        ),
        (json!({"maximum": 1, "exclusiveMaximum": false}), json!({"maximum": 1}), json!(1), json!(2)),
        (json!({"required": ["b", "b"]}), json!({"required": ["b"]}), json!({"b": 1}), json!({})),
        (json!({"required": "b"}), json!({"required": ["b"]}), json!({"b": 1}), json!({})),
        (json!({"required": {}, "type": "dict"}), json!({"type": "object"}), json!({}), json!(1)),
        (json!({"additionalProperties": "false"}), json!({"additionalProperties": false}), json!({}), json!({"b": 1})),
        (
            json!({"properties": {"b": {"required": true}, "c": {"required": false}, "d": []}, "required": ["d"]}),
            json!({"properties": {"b": {}, "c": {}, "d": {}}, "required": ["b", "d"]}),
            json!({"b": 1, "d": 1}),
            json!({"d": 1}),
        ),
        (
            json!({"type": "string", "nullable": true}),
            json!({"type": "string", "nullable": true}),
            json!(null),
            json!(1),
        ),
    ] {
        let sloppy = with_field(sloppy);
        assert_eq!(listed("inputSchema", &sloppy), with_field(meant));
        assert_eq!([good, bad].map(|value| takes(&sloppy, json!({"a": value}))), [true, false], "{sloppy}");
    }
    for none in [json!(null), json!([]), json!({"properties": []}), json!({"type": "object", "properties": []})] {
        assert_eq!(listed("inputSchema", &none), json!({"type": "object", "properties": {}}));
        assert_eq!([json!({}), json!({"a": 1})].map(|arguments| takes(&none, arguments)), [true, false]);
    }
    assert_eq!(listed("inputSchema", &with_field(json!(false))), with_field(json!({"not": {}})));
}

#[test]
fn data_and_names_that_look_like_slips_are_left_alone() {
    let data = json!({"type": "int", "properties": [], "required": true});
    for sound in [
        with_field(json!({"default": data, "const": null, "enum": [data], "examples": [data], "x-own": data})),
        json!({"type": "object", "properties": {"type": {}, "required": {}, "title": {}, "items": {}}, "required": []}),
        with_field(json!({"items": true, "$ref": "#/properties/a/anyOf/0", "anyOf": [{}]})),
        json!({"$schema": "http://json-schema.org/draft-04/schema#", "type": "object", "minimum": 0, "exclusiveMinimum": true}),
    ] {
        assert_eq!([listed("inputSchema", &sound), listed("outputSchema", &sound)], [sound.clone(), sound]);
    }
    let anchored = with_field(json!({"$ref": "#it", "$defs": {"b": {"$anchor": "it"}}}));
    assert_eq!(listed("inputSchema", &anchored), anchored);
}

#[test]
fn a_schema_with_no_plain_meaning_is_unusable_and_not_listed() {
    for broken in [
        json!({"type": "string"}),
        json!("{}"),
        json!({"type": "object", "properties": ["a"]}),
        json!({"type": "object", "required": [1]}),
        with_field(json!({"type": "date"})),
        with_field(json!({"maximum": "many"})),
        with_field(json!({"$ref": "#/$defs/missing"})),
        with_field(json!({"$ref": "https://schemas.example/a"})),
    ] {
        assert!(Schema::for_arguments(doc(&broken).root()).is_err(), "{broken}");
        assert_eq!(listed("inputSchema", &broken), json!({"type": "object"}));
        assert_eq!(listed("outputSchema", &broken).is_null(), broken != json!({"type": "string"}), "{broken}");
    }
}

#[test]
fn an_output_schema_is_listed_only_if_javascript_takes_its_patterns() {
    let is_listed = |pattern: &str| !listed("outputSchema", &with_field(json!({"pattern": pattern}))).is_null();
    for pattern in [r"^\d{4}-\d{2,}(?:T[0-9a-f.:-]{1,3}?)?$", r"^(?!\.)[^\]\-\w]+|a*?\/"] {
        assert!(is_listed(pattern), "{pattern}");
    }
    for pattern in [
        r"(?P<a>b)",
        "(?i)a",
        r"a\Z",
        r"a\-b",
        r"[\w-.]",
        "[z-a]",
        "a{",
        "a{,2}",
        "a{3,2}",
        "a++",
        "(a",
        "a)",
        "[a",
        "a]",
    ] {
        assert!(!is_listed(pattern), "{pattern}");
    }
}

#[test]
fn what_would_cost_a_client_its_whole_list_is_left_out() {
    let output = |choices| json!({"type": "object", "properties": {"a": {"enum": choices}}});
    assert_eq!(listed("outputSchema", &output(json!([]))), json!(null));
    assert_eq!(listed("outputSchema", &output(json!([1]))), output(json!([1])));
    let tool = |icons| doc(&json!({"name": "t", "inputSchema": {"type": "object"}, "icons": icons}));
    assert!(!well_formed(ListKind::Tools, tool(json!(null)).root()).unwrap().root().get("icons").is_present());
    assert!(well_formed(ListKind::Tools, tool(json!([])).root()).is_none());
}

#[test]
fn a_result_loses_only_what_its_schema_does_not_allow() {
    let closed = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": false});
    let schema = json!({"type": "object", "required": ["id"], "additionalProperties": false, "properties": {
        "id": {"type": "integer"}, "rows": {"items": closed}, "maybe": {"anyOf": [{"type": "null"}, closed]},
        "bare": {"additionalProperties": false},
    }});
    let schema = Schema::compile(doc(&schema).root()).unwrap();
    let fit = |structured: &Value| {
        let result = json!({"content": [{"type": "text", "text": "t"}], "structuredContent": structured});
        let fitted = schema.fit_result(doc(&result).root()).ok().flatten().unwrap();
        let kept: Value = serde_json::from_str(fitted.result.root().raw()).unwrap();
        assert_eq!(kept["content"], result["content"]);
        assert_eq!(kept["isError"] == true, kept.get("structuredContent").is_none());
        (kept["structuredContent"].clone(), fitted.notice)
    };
    for (sent, kept, named) in [
        (json!({"id": 1, "a/b": 2}), json!({"id": 1}), "`a~1b`"),
        (
            json!({"id": 1, "rows": [{"n": 1}, {"n": null, "x": 1}]}),
            json!({"id": 1, "rows": [{"n": 1}, {}]}),
            "`rows.1.n`, `rows.1.x`",
        ),
        (json!({"id": 1, "maybe": {"n": 1, "x": 1}}), json!({"id": 1, "maybe": {"n": 1}}), "`maybe.x`"),
        (json!({"id": 1, "bare": {"x": 1, "y": {}}}), json!({"id": 1, "bare": {}}), "`bare.x`, `bare.y`"),
        (json!({"id": 1, "a": 1, "b": 1, "c": 1, "d": 1, "e": 1}), json!({"id": 1}), "`d` and 1 more"),
        (json!({"id": "1", "x": 1}), json!(null), "`id` is not of type"),
        (json!({"id": null}), json!(null), "`id` is not of type"),
        (json!({"id": 1, "rows": [null]}), json!(null), "`rows.0` is not of type"),
    ] {
        let (structured, notice) = fit(&sent);
        assert_eq!(structured, kept);
        has(notice, named);
    }
    assert!(schema.fit_result(doc(&json!({"content": [], "structuredContent": {}})).root()).is_err());
}
