//! Changes a file's content and leaves its comments, order, line ends and byte order mark alone.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Serialize;
use serde_json::Value;

use crate::Format;
use crate::patch::{self, Patch};

impl Format {
    /// The result is read back, so a layout that cannot be edited is an error and never a damaged file.
    pub fn rewrite(self, text: &str, wanted: &Value) -> Result<String, String> {
        let patches = patch::between(&self.parse(text)?, wanted);
        if patches.is_empty() {
            return Ok(text.into());
        }
        let body = text.trim_start_matches('\u{feff}');
        let unix = body.replace("\r\n", "\n");
        let hint =
            if unix.contains('\r') { "save it with LF or CRLF line ends" } else { "look for a key that stands twice" };
        let with_line_ends = |edited: String| if body.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited };
        let edited = match self {
            Self::Json => in_json(body, &patches),
            Self::Toml => in_toml(&unix, &patches).map(with_line_ends),
            Self::Yaml => {
                patches.iter().try_fold(unix, |text, patch| in_yaml(&text, patch, wanted)).map(with_line_ends)
            }
        };
        let edited = edited.map(|edited| [&text[..text.len() - body.len()], &edited].concat());
        edited
            .filter(|edited| self.parse(edited).as_ref() == Ok(wanted))
            .ok_or_else(|| format!("its layout cannot be edited safely: {hint}"))
    }
}

fn in_json(text: &str, patches: &[Patch]) -> Option<String> {
    let root = CstRootNode::parse(text, &Default::default()).ok()?;
    for Patch { parents, key, old, new } in patches {
        let object = parents.iter().try_fold(root.object_value_or_create()?, |object, key| object.object_value(key))?;
        match (object.get(key), old, new) {
            (Some(member), Some(Value::Array(old)), Some(Value::Array(new))) if new.starts_with(old) => {
                let list = member.array_value()?;
                new[old.len()..].iter().for_each(|item| _ = list.append(input(item)));
            }
            (Some(member), _, Some(new)) => member.set_value(input(new)),
            (None, _, Some(new)) => _ = object.append(key, input(new)),
            (member, _, None) => member?.remove(),
        }
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

fn in_toml(text: &str, patches: &[Patch]) -> Option<String> {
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
        item.as_value().inspect(|old| *value.decor_mut() = old.decor().clone());
        *item = value.into();
    }
    Some(document.to_string())
}

/// For block mappings, which is what Goose writes. JSON is YAML too, so a new value is written as that.
fn in_yaml(text: &str, patch: &Patch, wanted: &Value) -> Option<String> {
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
