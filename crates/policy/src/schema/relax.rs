//! Two habits of schema generators under which a server takes more than its schema strictly says.

use serde_json::{Map, Value, json};

/// Keywords that hold data, or a condition whose meaning would change.
const KEPT: [&str; 6] = ["const", "enum", "default", "examples", "not", "if"];

/// Keywords whose keys are names, and not keywords.
const BY_NAME: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// `document` with each property optional that is listed as required though it has a default, if it has any. The server
/// fills those in.
pub fn made_optional(document: &Value) -> Option<Value> {
    let mut relaxed = document.clone();
    relax(&mut relaxed, &|keywords| {
        let Some((Value::Array(required), properties)) = keywords.get("required").zip(keywords.get("properties"))
        else {
            return;
        };
        let is_needed = |name: &&Value| !name.as_str().is_some_and(|name| has_default(&properties[name], document));
        let needed: Vec<_> = required.iter().filter(is_needed).cloned().collect();
        // Draft 4 allows no empty list.
        if needed.is_empty() {
            keywords.remove("required");
        } else {
            keywords.insert("required".into(), needed.into());
        }
    });
    (relaxed != *document).then_some(relaxed)
}

/// Gives OpenAPI's `"nullable": true` its meaning.
pub fn admit_nulls(document: &mut Value) {
    relax(document, &|keywords| {
        if keywords.get("nullable") == Some(&Value::Bool(true))
            && let Some(name) = keywords.get_mut("type").filter(|name| name.is_string() && **name != "null")
        {
            *name = json!([name.take(), "null"]);
        }
    });
}

/// Applies `change` to `schema` and to each schema in it.
fn relax(schema: &mut Value, change: &impl Fn(&mut Map<String, Value>)) {
    if let Value::Array(schemas) = schema {
        for schema in schemas {
            relax(schema, change);
        }
        return;
    }
    let Value::Object(keywords) = schema else { return };
    change(keywords);
    for (keyword, inner) in keywords.iter_mut().filter(|(keyword, _)| !KEPT.contains(&keyword.as_str())) {
        match inner {
            Value::Object(named) if BY_NAME.contains(&keyword.as_str()) => {
                for schema in named.values_mut() {
                    relax(schema, change);
                }
            }
            inner => relax(inner, change),
        }
    }
}

fn has_default(property: &Value, root: &Value) -> bool {
    let target = property["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    [property].into_iter().chain(target).any(|schema| schema.get("default").is_some())
}
