//! Reads and changes JSON values whose shape is up to the user.

use serde_json::{Value, json};

/// Reads a string, a number or a boolean as text.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Reads a list, or a single value, as a list of texts.
pub fn strings(value: &Value) -> Vec<String> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(text).collect()
}

/// Returns the member `key`, which is made if it is missing. A `value` that is not an object is replaced by one,
/// since the client could not read it either.
pub fn member<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[key]
}

/// Appends `item` unless the list has it. A `list` that is not an array is replaced by one.
pub fn add_to(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) if items.contains(&item) => {}
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}
