//! Corrects the slips in a schema whose meaning is plain, such as PHP's `[]` for `{}`. Any other fault is left in, so
//! that compiling finds it. No correction adds text that the server did not write, beyond JSON Schema's own words.

use std::collections::BTreeSet;

use toolweir_wire::{Doc, Json, Kind, Object, array, quote};

use super::edit::{Edit, REMOVE, edit_items, edit_members};
use super::portable::is_portable_pattern;

/// JSON Schema's name for each type, and then the names that languages have for it.
const TYPES: [&[&str]; 7] = [
    &["string", "str", "text"],
    &["object", "dict", "map"],
    &["array", "list"],
    &["number", "float", "double"],
    &["integer", "int", "long"],
    &["boolean", "bool"],
    &["null", "none"],
];

/// How many references are followed here. A schema with more is left for compiling to judge.
const MOST_REFERENCES: usize = 256;

/// What one pass over a schema has found. It is far cheaper than compiling, so a list of tools can afford it.
pub struct Repair<'a> {
    root: Json<'a>,
    is_draft_4: bool,
    references: BTreeSet<&'a str>,
    /// The corrected schema, if anything needed correcting.
    pub text: Edit,
    /// It may not compile.
    pub is_doubtful: bool,
    /// The validator of the TypeScript SDK may throw on it.
    pub is_unportable: bool,
}

impl<'a> Repair<'a> {
    pub fn of(root: Json<'a>) -> Self {
        let is_draft_4 = root.get("$schema").escaped().is_some_and(|dialect| dialect.contains("draft-04"));
        let mut repair = Self {
            root,
            is_draft_4,
            references: BTreeSet::new(),
            text: None,
            is_doubtful: false,
            is_unportable: false,
        };
        repair.text = root.is_object().then(|| repair.schema(root)).flatten();
        repair
    }

    fn schema(&mut self, schema: Json<'a>) -> Edit {
        match schema.kind() {
            Kind::Object => {
                let edited = edit_members(schema, |keyword, value| self.keyword(schema, keyword, value));
                with_marked_fields_required(schema, edited)
            }
            Kind::Bool => None,
            _ if is_nothing(schema) => Some("{}".into()),
            _ if schema.is("true") || schema.is("false") => schema.escaped().map(Into::into),
            // The name of a type stands for a schema of that type.
            _ => match schema.as_str().as_deref().and_then(type_named) {
                Some(name) => Some(Object::new().string("type", name).finish()),
                None => self.doubt(),
            },
        }
    }

    fn keyword(&mut self, schema: Json<'a>, keyword: &str, value: Json<'a>) -> Edit {
        let unless = |kind| if value.kind() == kind { None } else { REMOVE };
        match keyword {
            "description" | "title" | "format" | "$comment" | "$schema" => unless(Kind::String),
            "deprecated" | "readOnly" | "writeOnly" => unless(Kind::Bool),
            "examples" => unless(Kind::Array),
            "type" => self.check(value, Self::types),
            "required" => self.check(value, Self::required),
            "properties" | "$defs" | "definitions" | "dependentSchemas" => self.check(value, Self::schemas_by_name),
            "patternProperties" => {
                self.is_unportable |= !value.members().all(|(pattern, _)| is_portable_pattern(pattern));
                self.check(value, Self::schemas_by_name)
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => self.check(value, Self::schemas),
            "items" if value.items().next().is_some() => self.schemas(value),
            "items"
            | "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else" => self.check(value, Self::schema),
            // Draft 4 and OpenAPI 3.0 have a flag beside the bound, and later drafts have the bound itself.
            "exclusiveMinimum" | "exclusiveMaximum" if value.kind() == Kind::Bool => {
                let bound = schema.get(if keyword == "exclusiveMinimum" { "minimum" } else { "maximum" });
                let bound = if value.is_true() { number_in(bound).unwrap_or_default() } else { "" };
                (!self.is_draft_4).then(|| bound.into())
            }
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" | "minLength"
            | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
                self.check(value, Self::number)
            }
            "enum" => self.check(value, |repair, value| {
                // Ajv refuses to compile one without a choice.
                repair.is_unportable |= value.items().next().is_none();
                repair.expect(value.kind() == Kind::Array)
            }),
            "uniqueItems" => self.check(value, |repair, value| repair.expect(value.kind() == Kind::Bool)),
            "$ref" => self.check(value, Self::reference),
            "pattern" => self.check(value, |repair, value| {
                repair.is_unportable |= !is_portable_pattern(value);
                repair.expect(value.kind() == Kind::String)
            }),
            "id" | "nullable" => {
                self.is_unportable |= keyword == "id" || !schema.get("type").is_present();
                None
            }
            _ => None,
        }
    }

    /// Removes a keyword whose value is `null`, which many serialisers write for none. Any other value goes to `read`.
    fn check(&mut self, value: Json<'a>, read: impl FnOnce(&mut Self, Json<'a>) -> Edit) -> Edit {
        if value.kind() == Kind::Null { REMOVE } else { read(self, value) }
    }

    fn schemas_by_name(&mut self, named: Json<'a>) -> Edit {
        match named.kind() {
            Kind::Object => edit_members(named, |_, schema| self.schema(schema)),
            _ if is_nothing(named) => Some("{}".into()),
            _ => self.doubt(),
        }
    }

    fn schemas(&mut self, list: Json<'a>) -> Edit {
        match list.kind() {
            _ if is_nothing(list) => REMOVE,
            Kind::Array => edit_items(list, |_, schema| self.schema(schema)),
            _ => self.doubt(),
        }
    }

    fn types(&mut self, types: Json<'a>) -> Edit {
        let mut name = |written: Json<'a>| match written.as_str().as_deref().and_then(type_named) {
            Some(name) => (!written.is(name)).then(|| quote(name)),
            None if written.kind() == Kind::Null => Some(quote("null")),
            None => self.doubt(),
        };
        match types.kind() {
            _ if types.is("any") || types.is("") || is_nothing(types) => REMOVE,
            Kind::Array => edit_items(types, |_, written| name(written)),
            _ => name(types),
        }
    }

    fn required(&mut self, names: Json<'a>) -> Edit {
        match names.kind() {
            Kind::Bool => REMOVE,
            Kind::String => Some(array([names.raw()])),
            // Lua writes an empty list so.
            Kind::Object if names.members().next().is_none() => REMOVE,
            Kind::Array if self.is_draft_4 && is_nothing(names) => REMOVE,
            Kind::Array if names.items().all(|name| name.kind() == Kind::String) => {
                let mut seen = BTreeSet::new();
                edit_items(names, |_, name| if seen.insert(name.raw()) { None } else { REMOVE })
            }
            _ => self.doubt(),
        }
    }

    fn number(&mut self, value: Json<'a>) -> Edit {
        match number_in(value) {
            Some(number) => (number != value.raw()).then(|| number.into()),
            None => self.doubt(),
        }
    }

    /// Only a plain path from the root is followed.
    fn reference(&mut self, reference: Json<'a>) -> Edit {
        if !self.references.insert(reference.raw()) {
            return None;
        }
        let path = reference.escaped().filter(|_| self.references.len() <= MOST_REFERENCES).unwrap_or_default();
        let mut steps = path.split('/');
        let step_into = |json: Json<'a>, step: &str| match (json.kind(), step.parse()) {
            (Kind::Array, Ok(position)) => json.items().nth(position).unwrap_or(Json::ABSENT),
            _ => json.get(step),
        };
        self.expect(steps.next() == Some("#") && steps.fold(self.root, step_into).is_present())
    }

    fn expect(&mut self, is_sound: bool) -> Edit {
        self.is_doubtful |= !is_sound;
        None
    }

    fn doubt(&mut self) -> Edit {
        self.expect(false)
    }
}

/// Whether it is what serialisers write for an empty or unset object.
pub fn is_nothing(json: Json<'_>) -> bool {
    matches!(json.kind(), Kind::Absent | Kind::Null | Kind::Array) && json.items().next().is_none()
}

/// Adds to `required` each property that says `"required": true` itself, as in draft 3.
fn with_marked_fields_required(schema: Json<'_>, edited: Edit) -> Edit {
    // Such a mark has been removed by now, so a schema without edits has none.
    let edited = edited?;
    let marked = schema.get("properties").members().filter(|(_, property)| property.get("required").is_true());
    let mut names: BTreeSet<_> = marked.map(|(name, _)| name.raw()).collect();
    if names.is_empty() {
        return Some(edited);
    }
    let edited = Doc::parse(edited).ok()?;
    names.extend(edited.root().get("required").items().map(Json::raw));
    Some(Object::without(edited.root(), &["required"]).raw("required", array(names)).finish())
}

fn type_named(written: &str) -> Option<&'static str> {
    TYPES.iter().find(|names| names.iter().any(|name| name.eq_ignore_ascii_case(written))).map(|names| names[0])
}

/// The text of a number, which may stand in quotes.
fn number_in(json: Json<'_>) -> Option<&str> {
    match json.escaped() {
        Some(text) => text.parse::<serde_json::Number>().is_ok().then_some(text),
        None => (json.kind() == Kind::Number).then(|| json.raw()),
    }
}
