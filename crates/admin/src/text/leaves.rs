//! JSON as rows for a person to read: each leaf under its path, written so that different values look different.

use indexmap::IndexMap;
use toolweir_wire::{Doc, Json, Kind, quote};

/// Each leaf's kind and text, by its path. A list of plain values is one leaf, and is sorted if its path `is_set`.
pub fn leaves(json: Json<'_>, is_set: fn(&str) -> bool) -> IndexMap<String, (Kind, String)> {
    let mut leaves = IndexMap::new();
    collect(json, String::new(), is_set, &mut leaves);
    leaves
}

fn collect(json: Json<'_>, path: String, is_set: fn(&str) -> bool, leaves: &mut IndexMap<String, (Kind, String)>) {
    let is_flat_list = json.items().all(|item| !matches!(item.kind(), Kind::Object | Kind::Array));
    match json.kind() {
        Kind::Absent => {}
        Kind::Object if json.members().next().is_some() => {
            for (key, value) in json.members() {
                // A key with a dot is quoted, so that it cannot pass for a path and hide the leaf that really lies there.
                let name = key
                    .as_str()
                    .filter(|name| !name.is_empty() && !name.contains(['.', '"', '[']))
                    .unwrap_or(key.raw().into());
                collect(value, if path.is_empty() { name.into() } else { format!("{path}.{name}") }, is_set, leaves);
            }
        }
        Kind::Array if !is_flat_list => {
            for (index, item) in json.items().enumerate() {
                collect(item, format!("{path}[{index}]"), is_set, leaves);
            }
        }
        Kind::Array => {
            let mut items: Vec<_> =
                json.items().map(|item| item.as_str().map_or(item.raw().into(), |text| quote(&text))).collect();
            if is_set(&path) {
                items.sort();
            }
            leaves.insert(path, (Kind::Array, format!("[ {} ]", items.join(" , "))));
        }
        kind => _ = leaves.insert(path, (kind, json.as_str().map_or(json.raw().into(), |text| unambiguous(&text)))),
    }
}

/// A string as it stands, or in quotes if it could pass for nothing or for another kind of value, as `true` could.
pub fn unambiguous(text: &str) -> String {
    let has_hidden_edge = !text.contains('\n') && text.trim_matches([' ', '\t']) != text;
    let is_ambiguous = text.trim().is_empty() || has_hidden_edge || text.starts_with('"') || Doc::parse(text).is_ok();
    if is_ambiguous { format!("\"{text}\"") } else { text.into() }
}
