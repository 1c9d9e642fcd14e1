//! The consent form that a client shows. Claude Code shows four lines of it, so it never has more.

use toolweir_engine::{DialogAnswer, ShownQuestion};
use toolweir_inspect::hidden::visible;
use toolweir_store::queue::{EntryKind, QueueEntry, Remember};
use toolweir_wire::{Doc, Json, Object};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::reply::ClientRequest;

const LINES: usize = 4;
const COLUMNS: usize = 80;
const NOTICE_COLUMNS: usize = " [12345678 more not shown: toolweir pending]".len();

pub fn request(ShownQuestion { entry, headline }: ShownQuestion<'_>) -> ClientRequest {
    let allow = Object::new()
        .string("type", "boolean")
        .string("title", "Allow")
        .string("description", &visible(&entry.reason))
        .raw("default", "false");
    let mut properties = Object::new().raw("allow", allow.finish());
    if !entry.can_last.is_empty() {
        let remember = Object::new()
            .string("type", "string")
            .string("title", "Remember")
            .string("description", &visible(&entry.describe_remembering()));
        let choices = remember
            .raw("enum", r#"["once","context","always"]"#)
            .raw("enumNames", r#"["Just this call","In this conversation","Always"]"#);
        properties = properties.raw("remember", choices.finish());
    }
    let schema =
        Object::new().string("type", "object").raw("properties", properties.finish()).raw("required", r#"["allow"]"#);
    let params = Object::new().string("message", &message(entry, headline)).raw("requestedSchema", schema.finish());
    ClientRequest { key: "toolweir_consent".into(), method: "elicitation/create", params: params.finish() }
}

/// Only `true` is consent. A cancel or an error is no answer, since headless clients send those by themselves.
pub fn read_answer(answer: Json<'_>) -> Option<DialogAnswer> {
    let action = answer.get("action");
    let content = answer.get("content");
    let remember = content.get("remember").as_str().and_then(|text| Remember::parse(&text));
    (action.is("accept") || action.is("decline"))
        .then(|| DialogAnswer { allowed: action.is("accept") && content.get("allow").is_true(), remember })
}

fn message(entry: &QueueEntry, headline: Option<&str>) -> String {
    let title = match entry.kind {
        EntryKind::Root => format!("Toolweir: let {} use this folder from now on?", entry.server),
        EntryKind::Host => format!("Toolweir: let {} connect here from now on?", entry.server),
        EntryKind::Path => format!("Toolweir: let {} use these files?", entry.server),
        EntryKind::File => format!("Toolweir: let {} on {} change this protected file?", entry.tool, entry.server),
        _ => format!("Toolweir: allow {} on {}?", entry.tool, entry.server),
    };
    let mut lines = vec![cut(&visible(&title), COLUMNS)];
    if let Some(headline) = headline {
        lines.push(cut(&visible(headline), COLUMNS));
    }
    let fields: Vec<String> = Doc::parse(entry.arguments.as_str()).map_or(Vec::new(), |arguments| {
        let members = arguments.root().members();
        members
            .map(|(name, value)| visible(&format!("{}: {}", name.escaped().unwrap_or_default(), value.raw())).into())
            .collect()
    });
    let room = LINES - lines.len();
    let (one_each, packed) = (
        fields.iter().flat_map(|field| wrap(field, room + 1)).take(room + 1).collect::<Vec<_>>(),
        wrap(&fields.join(", "), room + 1),
    );
    match () {
        () if fields.is_empty() => lines.push("(no arguments)".into()),
        () if one_each.len() <= room => lines.extend(one_each),
        () if packed.len() <= room => lines.extend(packed),
        () => {
            let columns = room * (COLUMNS - 1) - NOTICE_COLUMNS;
            let shown = cut(&shortened(&fields, columns).join(", "), columns);
            let hidden = fields.join(", ").chars().count().saturating_sub(shown.chars().count());
            lines.extend(wrap(&format!("{shown} [{hidden} more not shown: toolweir pending]"), room));
        }
    }
    lines.join("\n")
}

/// Short fields stay whole and long ones share the rest, so that padding cannot push a recipient out of sight.
fn shortened(fields: &[String], mut columns: usize) -> Vec<String> {
    let mut widths: Vec<_> = fields.iter().map(|field| field.width() + 2).collect();
    widths.sort_unstable();
    let mut share = columns;
    for (position, width) in widths.iter().enumerate() {
        share = columns / (widths.len() - position);
        if *width > share {
            break;
        }
        columns -= width;
    }
    fields.iter().map(|field| cut(field, share.saturating_sub(2).max(16))).collect()
}

fn cut(text: &str, columns: usize) -> String {
    if prefix(text, columns).len() == text.len() { text.into() } else { format!("{}…", prefix(text, columns - 1)) }
}

fn wrap(mut text: &str, most_lines: usize) -> Vec<String> {
    let mut lines = Vec::new();
    while !text.is_empty() && lines.len() < most_lines {
        let line = prefix(text, COLUMNS);
        text = &text[line.len()..];
        lines.push(line.into());
    }
    lines
}

fn prefix(text: &str, columns: usize) -> &str {
    let mut used = 0;
    let is_past_end = |character: char| {
        used += character.width().unwrap_or(1).max(1);
        used > columns
    };
    &text[..text.find(is_past_end).unwrap_or(text.len())]
}
