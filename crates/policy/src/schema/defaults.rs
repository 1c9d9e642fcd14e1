//! Some generators list a property as required though it has a default, which the server fills in.

use serde_json::Value;

/// Keywords that hold data, or a condition whose meaning would change.
const KEPT: [&str; 6] = ["const", "enum", "default", "examples", "not", "if"];

/// Keywords whose keys are names, and not keywords.
const BY_NAME: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// `document` with each such property optional, if it has any.
pub fn made_optional(document: &Value) -> Option<Value> {
    let mut relaxed = document.clone();
    relax(&mut relaxed, document);
    (relaxed != *document).then_some(relaxed)
}

fn relax(schema: &mut Value, root: &Value) {
    if let Value::Array(schemas) = schema {
        for schema in schemas {
            relax(schema, root);
        }
        return;
    }
    let Value::Object(keywords) = schema else { return };
    if let Some((Value::Array(required), properties)) = keywords.get("required").zip(keywords.get("properties")) {
        let is_needed = |name: &&Value| !name.as_str().is_some_and(|name| has_default(&properties[name], root));
        let needed: Vec<_> = required.iter().filter(is_needed).cloned().collect();
        // Draft 4 allows no empty list.
        if needed.is_empty() {
            keywords.remove("required");
        } else {
            keywords.insert("required".into(), needed.into());
        }
    }
    for (keyword, inner) in keywords.iter_mut().filter(|(keyword, _)| !KEPT.contains(&keyword.as_str())) {
        match inner {
            Value::Object(named) if BY_NAME.contains(&keyword.as_str()) => {
                for schema in named.values_mut() {
                    relax(schema, root);
                }
            }
            inner => relax(inner, root),
        }
    }
}

fn has_default(property: &Value, root: &Value) -> bool {
    let target = property["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    [property].into_iter().chain(target).any(|schema| schema.get("default").is_some())
}
