//! Which fields a schema declares, and the bounds on what checking costs.

use toolweir_policy::schema::{Schema, Undeclared};

use crate::*;

fn check(schema: &Value, value: Value) -> Result<(), String> {
    let schema = Schema::compile(doc(schema).root()).map_err(|why| why.to_string())?;
    schema.check(doc(&value).root(), Undeclared::Refuse).map_err(|why| why.to_string())
}

#[test]
fn an_undeclared_field_is_found_wherever_a_schema_lists_its_fields() {
    let closed = json!({"properties": {"a": {}}});
    let unused = json!({"$anchor": "other", "properties": {"b": {}}});
    let (honest, stray) = (json!({"a": 1}), json!({"b": 1}));
    for schema in [
        json!({"allOf": [closed, {}]}),
        json!({"anyOf": [closed, {"type": "null"}, false]}),
        json!({"oneOf": [closed, {"type": "object", "required": ["c"]}]}),
        json!({"if": true, "then": closed}),
        json!({"dependentSchemas": {"c": closed}}),
        json!({"$ref": "#/$defs/a~1b", "$defs": {"a/b": closed}}),
        json!({"$ref": "#it", "$defs": {"x": {"$anchor": "it", "properties": {"a": {}}}}}),
        json!({"$ref": "#it", "$defs": {"x": {"$anchor": "it", "properties": {"a": {}}}, "y": unused}}),
        json!({"$ref": "#/$defs/y", "$defs": {"y": closed, "x": {"$anchor": "it", "$defs": {"y": unused}}}}),
        json!({"$ref": "urn:x", "$defs": {"x": {"$id": "urn:x", "$ref": "#/$defs/y", "$defs": {"y": closed}}}}),
    ] {
        assert_eq!(check(&schema, honest.clone()), Ok(()), "{schema}");
        has(check(&schema, stray.clone()).unwrap_err(), "`b` is not a declared field (declared: a)");
    }
    for (schema, value, field) in [
        (json!({"properties": {"x": {"items": closed}}}), json!({"x": [honest, stray]}), "`x.1.b`"),
        (json!({"prefixItems": [{}, closed]}), json!([stray, stray]), "`1.b`"),
        (json!({"additionalProperties": closed}), json!({"x": stray}), "`x.b`"),
        (json!({"patternProperties": {"x": closed}}), json!({"x": stray}), "`x.b`"),
        (json!({"properties": {}}), stray.clone(), "(declared: none)"),
    ] {
        has(check(&schema, value).unwrap_err(), field);
    }
    for schema in [
        json!({"properties": {"a": {}}, "additionalProperties": true}),
        json!({"properties": {"a": {}}, "required": ["b"]}),
        json!({"anyOf": [closed, {"type": "object"}]}),
        json!({"anyOf": [closed, {}]}),
        json!({"properties": {"b": {"properties": {}}}}),
    ] {
        assert_eq!(check(&schema, json!({"b": {"c": 1}})), Ok(()), "{schema}");
    }
}

#[test]
fn a_schema_is_read_in_its_dialect_and_an_error_names_the_field() {
    let tuple = |dialect: &str| {
        check(
            &json!({"$schema": format!("http://json-schema.org/{dialect}#"), "items": [{"type": "string"}]}),
            json!([1]),
        )
        .unwrap_err()
    };
    ["schema", "draft-04/schema", "draft-06/schema", "draft-07/schema", "draft/2019-09/schema"]
        .iter()
        .for_each(|dialect| has(tuple(dialect), "`0` is not of type"));
    lacks(tuple("schema"), "in `0`");
    has(tuple("draft/2020-12/schema"), "not valid");
    has(tuple("draft-99/schema"), "version of JSON Schema");
    has(
        check(&json!({"anyOf": [{"type": "string"}, {"type": "null"}]}), json!(1)).unwrap_err(),
        "none of its allowed forms",
    );
    has(check(&json!({"properties": {"a": {"required": ["b"]}}}), json!({"a": {}})).unwrap_err(), "in `a`, ");
}

#[test]
fn a_schema_that_would_cost_too_much_is_refused_and_a_modest_one_is_not() {
    let doubling = |levels: usize, leaf: Value| {
        let mut definitions: Vec<_> = (1..=levels)
            .map(|next| json!({"allOf": vec![json!({"$ref": format!("#/$defs/l/allOf/{next}")}); 2]}))
            .collect();
        definitions.push(leaf);
        json!({"$ref": "#/$defs/l/allOf/0", "$defs": {"l": {"allOf": definitions}}})
    };
    let (long, many) = (json!("a".repeat(60_000)), json!((0..3000).collect::<Vec<_>>()));
    for (leaf, value, modest, costly) in [
        (json!({}), json!(1), 8, 17),
        (json!({"pattern": "a"}), long.clone(), 4, 9),
        (json!({"pattern": "a\\d1"}), json!("a11"), 10, 17),
        (json!({"pattern": "(?=a)"}), json!("a"), 4, 10),
        (json!({"pattern": "(a)\\1"}), json!("aa"), 4, 10),
        (json!({"minLength": 1}), long, 8, 12),
        (json!({"enum": many}), json!(1), 6, 11),
        (json!({"uniqueItems": true}), many, 3, 6),
        (json!({"unevaluatedProperties": true}), json!({}), 2, 7),
    ] {
        assert_eq!(check(&doubling(modest, leaf.clone()), value.clone()), Ok(()), "{leaf:.40}");
        assert!(check(&doubling(costly, leaf.clone()), value).is_err(), "{leaf:.40}");
    }
    has(check(&json!({"$ref": "#"}), json!(1)).unwrap_err(), "without end");
    let sized = |bytes: usize| check(&json!({"title": "a".repeat(bytes - r#"{"title":""}"#.len())}), json!(1));
    assert!(sized(1 << 20).is_ok() && sized((1 << 20) + 1).is_err());
    let nested = |depth| (0..depth).fold(json!([]), |inner, _| json!([inner]));
    let padded = |depth| (0..depth).fold(json!({"$ref": "#/$defs/list"}), |inner, _| json!({"then": inner}));
    let of_path = |depth| {
        let mut schema = padded(depth);
        schema["$defs"] =
            json!({"list": {"items": {"allOf": [{"allOf": [{"allOf": [{"allOf": [{"$ref": "#/$defs/list"}]}]}]}]}}});
        check(&schema, nested(99)).is_ok()
    };
    assert_eq!([4, 5].map(of_path), [true, false]);
    assert_eq!(check(&json!({"items": {}}), json!(vec![0; 150_000])), Ok(()));
}

#[test]
fn wide_and_deep_schemas_cost_what_they_make_the_check_do() {
    let fields =
        |count: usize, prefix: &str| (0..count).map(|n| (format!("{prefix}{n}"), json!({}))).collect::<Value>();
    let wide = json!({"properties": fields(4000, "known"), "additionalProperties": true});
    assert_eq!([100, 1000].map(|count| check(&wide, fields(count, "other")).is_ok()), [true, false]);
    let patterned = json!({"patternProperties": fields(400, "^p")});
    assert_eq!([200, 400].map(|count| check(&patterned, fields(count, "n")).is_ok()), [true, false]);
    let wrap = |inner, level: u8| match level % 2 {
        0 => json!({"then": inner}),
        _ => json!({"dependentSchemas": {"a": inner}}),
    };
    let in_place = |depth| (0..depth).fold(json!({}), wrap);
    assert_eq!([64, 65].map(|depth| check(&in_place(depth), json!(1)).is_ok()), [true, false]);
    let of_many = |leaf: Value| check(&json!({"allOf": vec![leaf; 40]}), (0..20_000).collect()).is_ok();
    assert_eq!([json!({"type": "array"}), json!({"uniqueItems": true})].map(of_many), [true, false]);
}
