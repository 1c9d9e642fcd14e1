//! Changes a file's content and leaves its comments, order, line ends and byte order mark alone.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Serialize;
use serde_json::Value;

use super::patch::{self, Patch};
use super::{DocumentError, FileFormat};

impl FileFormat {
    /// Edits `text` so that it holds `wanted`.
    ///
    /// The result is read back, so a layout that cannot be edited is an error and never a damaged file.
    pub fn rewrite(self, text: &str, wanted: &Value) -> Result<String, DocumentError> {
        let patches = patch::between(&self.parse(text)?, wanted);
        if patches.is_empty() {
            return Ok(text.into());
        }
        let body = text.trim_start_matches('\u{feff}');
        let unix = body.replace("\r\n", "\n");
        let error = if unix.contains('\r') { DocumentError::LineEnds } else { DocumentError::Layout };
        let with_line_ends = |edited: String| if body.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited };
        let edited = match self {
            Self::Json => patch_json(body, &patches),
            Self::Toml => patch_toml(&unix, &patches).map(with_line_ends),
            Self::Yaml => {
                patches.iter().try_fold(unix, |text, patch| patch_yaml(&text, patch, wanted)).map(with_line_ends)
            }
        };
        let edited = edited.map(|edited| [&text[..text.len() - body.len()], &edited].concat());
        edited.filter(|edited| self.parse(edited).as_ref() == Ok(wanted)).ok_or(error)
    }
}

fn patch_json(text: &str, patches: &[Patch]) -> Option<String> {
    let root = CstRootNode::parse(text, &Default::default()).ok()?;
    for Patch { parents, key, old, new } in patches {
        let object = parents.iter().try_fold(root.object_value_or_create()?, |object, key| object.object_value(key))?;
        match (object.get(key), old, new) {
            (Some(member), Some(Value::Array(old)), Some(Value::Array(new))) if new.starts_with(old) => {
                let list = member.array_value()?;
                for item in &new[old.len()..] {
                    list.append(to_cst(item));
                }
            }
            (Some(member), _, Some(new)) => member.set_value(to_cst(new)),
            (None, _, Some(new)) => _ = object.append(key, to_cst(new)),
            (member, _, None) => member?.remove(),
        }
    }
    Some(root.to_string())
}

fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), to_cst(value))).collect())
        }
    }
}

fn patch_toml(text: &str, patches: &[Patch]) -> Option<String> {
    let mut document: toml_edit::DocumentMut = text.parse().ok()?;
    for Patch { parents, key, new, .. } in patches {
        let table =
            parents.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?.as_table_like_mut()?;
        let Some(new) = new else {
            table.remove(key);
            continue;
        };
        let mut value = new.serialize(toml_edit::ser::ValueSerializer::new()).ok()?;
        let item = table.entry(key).or_insert(toml_edit::Item::None);
        if let Some(old) = item.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *item = value.into();
    }
    Some(document.to_string())
}

/// Applies a patch to YAML in block style, which is what Goose writes. A new value is written as JSON, which is
/// valid YAML.
fn patch_yaml(text: &str, patch: &Patch, wanted: &Value) -> Option<String> {
    // An entry's own values may be in flow style, so they are replaced whole.
    let path: Vec<_> = patch.parents.iter().chain([&patch.key]).take(3).collect();
    let (key, new) = (path.last()?, path.iter().try_fold(wanted, |value, key| value.get(key)));
    let mut lines: Vec<_> = text.split('\n').map(String::from).collect();
    let depth = |line: &String| {
        Some(line.len() - line.trim_start().len())
            .filter(|_| !line.trim_start().starts_with('#') && !line.trim().is_empty())
    };
    let (mut range, mut indent, mut is_found) = (0..lines.len(), 0, true);
    for &name in &path {
        indent = lines[range.clone()].iter().find_map(depth).filter(|_| is_found)?;
        let is_key = |line: &String| {
            line.trim_start().split_once(':').is_some_and(|(own, _)| own.trim_end().trim_matches(['"', '\'']) == name)
        };
        let start = range.clone().find(|&at| depth(&lines[at]) == Some(indent) && is_key(&lines[at]));
        let is_inside = |line: &String| {
            depth(line).is_none_or(|depth| depth > indent || (depth == indent && line.trim_start().starts_with("- ")))
        };
        let first = start.map_or(range.start, |start| start + 1);
        let end = (first..range.end)
            .take_while(|&at| start.is_some() && is_inside(&lines[at]))
            .filter(|&at| depth(&lines[at]).is_some())
            .last();
        (range, is_found) = (first..end.map_or(first, |last| last + 1), start.is_some());
    }
    let line = new.map(|new| format!("{:indent$}{key}: {new}", ""));
    lines.splice(range.start - usize::from(is_found)..range.end, line);
    Some(lines.join("\n"))
}
