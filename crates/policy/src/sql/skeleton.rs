//! Takes the comments and the strings' contents out of SQL.
//!
//! Databases and parsers disagree about where those end, and a statement can hide in the difference. So this accepts
//! only forms that all of them end at the same place, and the parser never sees the others.

use std::sync::LazyLock;

use regex::Regex;

const LONGEST: usize = 64 << 10;

/// A string, a quoted name, a comment, white space, a word, or else one character.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*(?:.*?\*/)?|[ \t\r\n]+|[A-Za-z0-9_]+|."#)
        .expect("the tests use it")
});

/// SQLite reads `@name(…)` as one variable, up to a space or `)`, even where a string or a comment starts in it.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[@:#$](?:[A-Za-z0-9_$:]|[^\x00-\x7f])+\([^ \t\r\n)]*(?:['"`\[]|--|/\*)"#).expect("the tests use it")
});

/// One statement without its final `;`. `None` if there are several, or if the text can be read in two ways.
pub fn of(sql: &str) -> Option<String> {
    if sql.contains('\0') || has_escaped_quote(sql) || VARIABLE.is_match(sql) {
        return None;
    }
    let (mut skeleton, mut has_ended, mut is_in_brackets) = (String::new(), false, false);
    for found in PIECE.find_iter(sql) {
        let (piece, rest) = (found.as_str(), &sql[found.end()..]);
        // To SQLite, `[` starts a name that ends at the next `]`, even one inside a string or a comment.
        if is_in_brackets && piece != "]" && piece.contains(']') {
            return None;
        }
        let kept = match piece.as_bytes() {
            [b' ' | b'\t' | b'\r' | b'\n', ..] => " ",
            [b'-', b'-', ..] | [b'/', b'*', ..] => is_plain_comment(piece).then_some(" ")?,
            _ if has_ended => return None,
            b";" => {
                has_ended = true;
                ""
            }
            // An open quote, or a comment in other databases.
            b"'" | b"\"" | b"`" | b"\\" => return None,
            b"#" if !rest.starts_with(['>', '-']) => return None,
            // `$1` is a parameter. `$$` and `$tag$` start a string in PostgreSQL alone.
            b"$" if !rest.starts_with(|next: char| next.is_ascii_digit()) => return None,
            [b'\'', ..] => "''",
            [b'`', ..] if !is_plain_name(piece.trim_matches('`')) => return None,
            // PostgreSQL reads escapes in `U&"…"`.
            [b'"', ..] if piece.contains('\\') => return None,
            b"[" | b"]" => {
                is_in_brackets = piece == "[";
                piece
            }
            _ => piece,
        };
        skeleton.push_str(kept);
        if skeleton.len() > LONGEST {
            return None;
        }
    }
    Some(skeleton.trim_matches(' ').into())
}

/// Whether a name in backticks or brackets would do nothing in a database that does not take those for quotes.
pub fn is_plain_name(name: &str) -> bool {
    !name.contains("--") && name.chars().all(|letter| letter.is_alphanumeric() || "_ -".contains(letter))
}

/// Whether `\'` ends a string depends on the database and its settings. As the text's last quote, as in
/// `ESCAPE '\'`, it is safe: a database that reads on finds no end, and runs nothing. So is `\\'`, which ends it in all.
fn has_escaped_quote(sql: &str) -> bool {
    ['\'', '"'].into_iter().any(|quote| {
        let before_last = sql.rsplit_once(quote).map_or("", |(before, _)| before);
        before_last.replace("\\\\", "").contains(&format!("\\{quote}"))
    })
}

/// PostgreSQL nests block comments and ends a line at a lone carriage return; SQLite does neither.
/// Some databases run what stands in `/*! … */` and `/*+ … */`.
fn is_plain_comment(comment: &str) -> bool {
    match comment.strip_prefix("/*") {
        Some(inner) => {
            inner.ends_with("*/")
                && !inner.contains("/*")
                && !["!", "+", "M!"].iter().any(|sign| inner.starts_with(sign))
        }
        None => !comment.trim_end_matches('\r').contains('\r'),
    }
}
