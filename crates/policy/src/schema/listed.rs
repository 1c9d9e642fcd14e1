//! Puts an approved definition into the shape that the protocol demands. A client's SDK rejects a whole list for one
//! malformed item, which would cost every server of the gateway its tools.

use toolweir_wire::{Doc, Json, Kind, Object};

use super::edit::{Edit, REMOVE, edit_items, edit_members};
use super::repair::{Repair, is_nothing};
use super::{Schema, Unusable, dialect};
use crate::pins::lock::ListKind;

/// Listed for a tool whose calls cannot be checked. The tool stays, so that a call is told why.
const ANY_OBJECT: &str = r#"{"type":"object"}"#;
const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;

/// `definition` as a client is given it, or `None` if it is well-formed already.
pub fn well_formed(kind: ListKind, definition: Json<'_>) -> Option<Doc> {
    let edited = edit_members(definition, |key, value| match (kind, key) {
        (ListKind::Tools, "inputSchema") => listed_input(value),
        (ListKind::Tools, "outputSchema") => listed_output(value),
        (ListKind::Prompts, "arguments") if value.kind() == Kind::Array => edit_items(value, |_, argument| {
            if argument.get("name").kind() == Kind::String { edit_members(argument, field) } else { REMOVE }
        }),
        (ListKind::Templates, "name") if value.kind() != Kind::String => {
            Some(definition.get("uriTemplate").raw().into())
        }
        _ => field(key, value),
    });
    let needed = match kind {
        ListKind::Tools => Some(("inputSchema", NO_ARGUMENTS)),
        ListKind::Templates => Some(("name", definition.get("uriTemplate").raw())),
        ListKind::Prompts => None,
    };
    let edited = edited.and_then(|text| Doc::parse(text).ok());
    let Some((key, text)) = needed.filter(|(key, _)| !definition.get(key).is_present()) else { return edited };
    Doc::parse(Object::without(edited.as_ref().map_or(definition, Doc::root), &[]).raw(key, text).finish()).ok()
}

/// Removes an optional field whose value is of the wrong kind.
fn field(key: &str, value: Json<'_>) -> Edit {
    let kind = match key {
        "title" | "description" | "mimeType" | "taskSupport" => Kind::String,
        "required" | "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" => Kind::Bool,
        "annotations" | "execution" | "_meta" => Kind::Object,
        "arguments" | "audience" | "icons" => Kind::Array,
        "priority" => Kind::Number,
        _ => return None,
    };
    match key {
        _ if value.kind() != kind => REMOVE,
        "annotations" | "execution" => edit_members(value, field),
        "taskSupport" if !["forbidden", "optional", "required"].iter().any(|known| value.is(known)) => REMOVE,
        _ => None,
    }
}

fn listed_input(schema: Json<'_>) -> Edit {
    let repair = Repair::of(schema);
    if repair.is_doubtful && Schema::for_arguments(schema).is_err() {
        return Some(ANY_OBJECT.into());
    }
    then(schema, repair.text, |schema| for_objects(schema).unwrap_or(Some(ANY_OBJECT.into())))
}

/// A client compiles output schemas as it lists. One that it might fail on is left out, which costs only its own check.
fn listed_output(schema: Json<'_>) -> Edit {
    let repair = Repair::of(schema);
    if !schema.is_object() || repair.is_doubtful || repair.is_unportable || dialect(schema).is_err() {
        return REMOVE;
    }
    then(schema, repair.text, with_object_properties)
}

/// Applies `next` to `json` as `first` has left it.
fn then(json: Json<'_>, first: Edit, next: impl FnOnce(Json<'_>) -> Edit) -> Edit {
    let Some(first) = first else { return next(json) };
    Doc::parse(first.as_str()).ok().and_then(|edited| next(edited.root())).or(Some(first))
}

/// Makes an input schema say `"type": "object"`, as arguments always are. Without a schema, a tool takes none.
pub(super) fn for_objects(schema: Json<'_>) -> Result<Edit, Unusable> {
    let types = schema.get("type");
    if is_nothing(schema) {
        Ok(Some(NO_ARGUMENTS.into()))
    } else if types.is("object") {
        Ok(with_object_properties(schema))
    } else if schema.is_object() && (!types.is_present() || types.items().any(|name| name.is("object"))) {
        let typed = Object::new().string("type", "object").joined(Object::without(schema, &["type"])).finish();
        Ok(then(schema, Some(typed), with_object_properties))
    } else {
        Err(Unusable::NotForObjects)
    }
}

/// Spells out `true` and `false` among the top properties, where the protocol admits only objects.
fn with_object_properties(schema: Json<'_>) -> Edit {
    let spell = |_: &str, property: Json<'_>| {
        (property.kind() == Kind::Bool).then(|| if property.is_true() { "{}" } else { r#"{"not":{}}"# }.into())
    };
    edit_members(schema, |keyword, value| (keyword == "properties").then(|| edit_members(value, spell)).flatten())
}
