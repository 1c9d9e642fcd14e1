//! Values that the name of their setting gives away, in the syntaxes of config files, headers and command lines.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::bytes::{LONGEST_WORD, after_blanks, is_base64, is_line_end, rest_of_line, run, run_back};
use super::names::{Holds, holds, is_shouted};
use super::values::{has, is_name, is_random, is_scrambled, is_stand_in};

/// How sure the syntax makes it that a value is data, and no variable or expression of a program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Only config files are written so: `DB_PASSWORD=value`, `;Password=value;`, `<password>value</password>`.
    Config,
    /// A quoted value in JSON, YAML or TOML, though perhaps a label or a message.
    Quoted,
    /// A string in a program, where a plain word is nearly always a sample.
    Literal,
    /// `name: value` or `name = value` alone on a line, which may be code.
    Line,
    /// Unquoted, among other text.
    Inline,
}

pub struct Setting {
    pub value: Range<usize>,
    pub holds: Holds,
    pub form: Form,
}

/// The setting whose name holds the byte at `anchor`.
pub fn around(text: &[u8], anchor: usize) -> Option<Setting> {
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    let end = anchor + run(&text[anchor..], 40, is_in_name).len();
    // Most of these words stand in code or prose, where the next bytes rule a setting out.
    match &text[end..] {
        [b':', b':', ..] | [b'=', b'=', ..] => return None,
        [b'=' | b':' | b'"' | b'\'' | b'\\' | b' ' | b'\t' | b'>' | b'<' | b'\n' | b'\r', ..] => {}
        _ => return None,
    }
    let mut start = anchor - run_back(&text[..anchor], 64, |byte| is_in_name(byte) || byte == b'.').len();
    start += usize::from(text[..start].ends_with(b"\\") && b"nrt".contains(&text[start]));
    let name = Name { before: &text[..start], text: &text[start..end], holds: holds(&text[start..end])? };
    let (rest, length, form) = name.value(&text[end..])?;
    let at = text.len() - rest.len();
    let (skipped, holds) = match name.holds {
        Holds::Authorization => (scheme_length(&rest[..length]), Holds::Token),
        holds => (0, holds),
    };
    Some(Setting { value: at + skipped..at + length, holds, form })
}

/// A member of a JSON object, or a variable.
pub fn member(name: &str, value: &str) -> Option<Setting> {
    let holds = holds(name.as_bytes()).filter(|_| value.len() <= LONGEST_WORD && !value.contains('\n'))?;
    let form = if is_shouted(name.as_bytes()) { Form::Config } else { Form::Quoted };
    Some(match holds {
        Holds::Authorization => {
            Setting { value: scheme_length(value.as_bytes())..value.len(), holds: Holds::Token, form }
        }
        holds => Setting { value: 0..value.len(), holds, form },
    })
}

impl Setting {
    pub fn is_secret(&self, text: &[u8]) -> bool {
        let value = &text[self.value.clone()];
        if let Some(password) = password_in_login(value).filter(|_| value.len() >= 12) {
            return password.len() >= 4 && !is_stand_in(&password);
        }
        let has = |test: fn(&u8) -> bool| value.iter().any(test);
        let (is_one_word, is_literal) =
            (!has(u8::is_ascii_whitespace), matches!(self.form, Form::Config | Form::Quoted | Form::Literal));
        let is_mixed =
            || has(u8::is_ascii_digit) && (self.form != Form::Inline || is_scrambled(value) || !is_name(value));
        let fits = match self.holds {
            _ if value.len() < 4 || (!is_literal && is_code(value)) => false,
            _ if self.form == Form::Inline && has(|byte| b"()[]{}".contains(byte)) => false,
            Holds::Cookies => value.contains(&b'=') && value.split(|byte| b"=; ".contains(byte)).any(is_random),
            Holds::Maybe => is_one_word && value.len() >= 12 && !value.starts_with(b"0x") && is_random(value),
            Holds::Token | Holds::Authorization => {
                let is_phrase = self.form == Form::Config && value.len() >= 16 && has(u8::is_ascii_lowercase);
                is_one_word && value.is_ascii() && value.len() >= 8 && (is_mixed() || is_random(value) || is_phrase)
            }
            Holds::Password if !is_one_word => is_literal && is_passphrase(value, self.form),
            Holds::Password => match self.form {
                _ if is_keyword(value) => false,
                Form::Config => true,
                _ if value.len() < 6 => false,
                _ if is_mixed() || is_random(value) => true,
                Form::Inline | Form::Literal => false,
                // A label starts with a capital, and a variable's name has `_` or `.` in it.
                _ => is_lower_case_words(value) || value[1..].iter().any(|byte| b"!@#$%^&*+".contains(byte)),
            },
        };
        fits && !is_stand_in(value)
    }
}

struct Name<'a> {
    before: &'a [u8],
    text: &'a [u8],
    holds: Holds,
}

/// The text from a value's start on, the value's length, and its form.
type Value<'a> = (&'a [u8], usize, Form);

impl Name<'_> {
    /// `rest` follows the name.
    fn value<'a>(&self, rest: &'a [u8]) -> Option<Value<'a>> {
        // In `curl -H "Authorization: …"` the quote before the name closes after the value.
        let closed = after_quote(rest).filter(|_| self.before.ends_with(b"\"") || self.before.ends_with(b"'"));
        let after_name = closed.map_or(rest, |rest| rest.strip_prefix(b"]").unwrap_or(rest));
        let next = after_blanks(after_name);
        let is_spaced = next.len() < after_name.len();
        match next {
            [b'=', b'=' | b'~', ..] | [b':', b':', ..] => None,
            [b':', b'-' | b'=', default @ ..] if self.before.ends_with(b"${") => Some((
                default,
                run(default, LONGEST_WORD, |byte| byte != b'}' && byte.is_ascii_graphic()).len(),
                Form::Config,
            )),
            [b'=', b'>', rest @ ..] | [b':' | b'?', b'=', rest @ ..] => self.assigned(rest, b'=', true),
            [sign @ (b'=' | b':'), rest @ ..] => self.assigned(rest, *sign, is_spaced),
            [b'>', rest @ ..] if closed.is_some() || self.before.ends_with(b"<") || self.before.ends_with(b":") => {
                element(rest)
            }
            // `define('DB_PASSWORD', 'value')`
            [b',', rest @ ..]
                if closed.is_some() && self.before[..self.before.len() - 1].trim_ascii_end().ends_with(b"(") =>
            {
                let value = quoted(after_blanks(rest))?;
                let is_last = after_quote(&value.0[value.1..]).is_some_and(|rest| after_blanks(rest).starts_with(b")"));
                (is_last && is_scrambled(&value.0[..value.1]) || is_last && is_shouted(self.text)).then_some(value)
            }
            _ => self.paired(after_name).or_else(|| self.spaced(next).filter(|_| is_spaced)),
        }
    }

    /// `rest` follows a `=` or a `:`.
    fn assigned<'a>(&self, rest: &'a [u8], sign: u8, is_spaced: bool) -> Option<Value<'a>> {
        let value = after_blanks(rest);
        let is_glued = sign == b'=' && !is_spaced && value.len() == rest.len();
        let (is_first, is_variable) = (self.is_first_in_line(), is_shouted(self.text));
        let closes_outer_quote = is_glued
            && !is_first
            && after_quote(value).is_some_and(|rest| {
                !rest.first().is_some_and(|byte| byte.is_ascii_graphic() && !b"+,);".contains(byte))
            });
        if closes_outer_quote {
            return None;
        }
        if let Some((rest, length, _)) = quoted(value).or_else(|| typed(value).filter(|_| sign == b':')) {
            let after = after_quote(&rest[length..]).map_or(&[][..], after_blanks);
            let is_alone = is_first && (is_line_end(after) || after.starts_with(b"#"));
            let form = match sign {
                _ if is_variable && (is_glued || (sign == b':' && is_first)) => Form::Config,
                b':' if is_alone || self.before.ends_with(b"\"") => Form::Quoted,
                _ if is_alone && self.is_at_margin() => Form::Quoted,
                _ => Form::Literal,
            };
            return Some((rest, length, form));
        }
        if let [b'|' | b'>', rest @ ..] = value
            && sign == b':'
        {
            return block(rest);
        }
        if matches!(self.holds, Holds::Authorization | Holds::Cookies) {
            return Some((
                value,
                unquoted(value, b"\"'`", self.holds == Holds::Cookies, scheme_length(value)),
                Form::Line,
            ));
        }
        // `host:token:1` and `sha256:secret` are no settings, but a `.properties` file may be written so.
        if sign == b':' && value.len() == rest.len() && !is_first {
            return None;
        }
        let in_list = self.before.strip_suffix(b" ").unwrap_or(self.before).ends_with(b";");
        let ends: &[u8] = match self.before.last() {
            Some(b'?' | b'&') => b"\"'`&#<>)",
            _ if in_list && is_glued => b"\"'`;<",
            _ if is_first && !self.before.ends_with(b"\"") => b"",
            _ if is_glued => b"\"'`<",
            _ => b"\"'`<,}",
        };
        let length = unquoted(value, ends, false, 0);
        let after = after_blanks(&value[length..]);
        let is_alone = is_first && (is_line_end(after) || after.starts_with(b"#") || after.starts_with(b"\\"));
        let is_argument = matches!(value[..length], [.., b',' | b')']);
        let form = match () {
            () if is_glued && !is_argument && (is_variable || ends.contains(&b';') || ends.contains(&b'&')) => {
                Form::Config
            }
            () if is_glued && (self.text.starts_with(b"-") || self.is_in_connection_string()) && !is_argument => {
                Form::Config
            }
            () if is_alone && is_glued && self.is_at_margin() => Form::Config,
            () if is_alone && sign == b':' && is_variable && !matches!(value[..length], [.., b',' | b';']) => {
                Form::Config
            }
            // Programs indent their assignments, and INI files seldom do.
            () if is_alone && (sign == b':' || self.is_at_margin() || !is_name(&value[..length])) => Form::Line,
            () => Form::Inline,
        };
        // YAML, INI and `.env` files let a password have spaces.
        let line = unquoted(value, b"", true, 0);
        if is_first
            && !is_alone
            && self.holds == Holds::Password
            && self.is_at_margin() | (sign == b':')
            && !has(&value[..line], "=")
            && is_passphrase(&value[..line], Form::Line)
        {
            return Some((value, line, Form::Quoted));
        }
        Some((value, length, form))
    }

    /// The name is itself a value, and the secret follows as `value`: Kubernetes' `env`, .NET's `<add key=…>`, a
    /// Terraform variable's `default`, a property list.
    fn paired<'a>(&self, rest: &'a [u8]) -> Option<Value<'a>> {
        if let Some(rest) = rest.strip_prefix(b"</key>").or(rest.strip_prefix(b"</name>")) {
            let rest = &rest[run(rest, 64, |byte| byte.is_ascii_whitespace()).len()..];
            return element(rest.strip_prefix(b"<string>").or(rest.strip_prefix(b"<value>"))?);
        }
        let label =
            &self.before[..self.before.len() - run_back(self.before, 6, |byte| b"\"'\\:= ".contains(&byte)).len()];
        let label = run_back(label, 9, |byte| byte.is_ascii_alphabetic());
        let rest = if label == b"variable" {
            let body = run(rest, 256, |byte| byte != b'}');
            &rest[memchr::memmem::find(body, b"default")? + 7..]
        } else if label.eq_ignore_ascii_case(b"name") || label.eq_ignore_ascii_case(b"key") {
            let rest = &rest[run(rest, 64, |byte| byte.is_ascii_whitespace() || b",\"\\".contains(&byte)).len()..];
            rest.split_at_checked(5).filter(|(word, _)| word.eq_ignore_ascii_case(b"value"))?.1
        } else {
            return None;
        };
        let [b':' | b'=', rest @ ..] = after_blanks(after_quote(rest).unwrap_or(rest)) else { return None };
        let value = after_blanks(rest);
        let (value, length, _) = quoted(value).unwrap_or_else(|| (value, unquoted(value, b"", false, 0), Form::Config));
        Some((value, length, if is_shouted(self.text) { Form::Config } else { Form::Quoted }))
    }

    /// Only a space comes between: `.netrc`, `redis.conf`, a Dockerfile's `ENV`, a flag, Gradle, SQL.
    fn spaced<'a>(&self, value: &'a [u8]) -> Option<Value<'a>> {
        let near = &self.before[self.before.len().saturating_sub(120)..];
        let is_flag = self.text.starts_with(b"--");
        if let Some(value) = quoted(value) {
            let is_sql = self.text.eq_ignore_ascii_case(b"password") && (has(near, "USER ") || has(near, "ROLE "));
            return (is_flag || is_sql || self.is_first_in_line()).then_some(value);
        }
        let length = unquoted(value, b"\"`", false, 0);
        let after = after_blanks(&value[length..]);
        let is_last = is_line_end(after);
        let is_netrc = || {
            self.text == b"password"
                && (is_last
                    || after.starts_with(b"login ")
                    || after.starts_with(b"account ")
                    || after.starts_with(b"machine "))
                && is_in_netrc(near)
        };
        let form = match () {
            () if is_netrc() || (near.ends_with(b"ENV ") && is_last) => Form::Config,
            () if is_last
                && self.is_at_margin()
                && matches!(self.text, b"requirepass" | b"masterauth" | b"rootpw" | b"bindpw") =>
            {
                Form::Config
            }
            () if is_flag || (is_last && self.is_first_in_line() && self.holds == Holds::Password) => Form::Inline,
            () => return None,
        };
        Some((value, length, form))
    }

    /// Apart from indentation, a list's dash, a comment's sign, a diff's sign, a line number or `export`.
    fn is_first_in_line(&self) -> bool {
        let before = [&b"export "[..], b"ENV ", b"ARG ", b"set "]
            .iter()
            .find_map(|word| self.before.strip_suffix(*word))
            .unwrap_or(self.before);
        let lead =
            run_back(before, 64, |byte| byte.is_ascii_digit() || !byte.is_ascii() || b" \t-+#\"':|".contains(&byte));
        // A search puts the file's name before the line, and `.npmrc` the registry's.
        starts_a_line(&before[..before.len() - lead.len()]) || before.ends_with(b":")
    }

    fn is_at_margin(&self) -> bool {
        let lead = run_back(self.before, 8, |byte| byte.is_ascii_digit() || b"+\t".contains(&byte));
        let is_indented = lead.starts_with(b"\t");
        (starts_a_line(&self.before[..self.before.len() - lead.len()]) && !is_indented) || self.before.ends_with(b":")
    }

    /// libpq's `host=db user=ada password=value`.
    fn is_in_connection_string(&self) -> bool {
        let near = run_back(self.before, 120, |byte| !b"\n,(".contains(&byte));
        has(near, "user=") || has(near, "host=") || has(near, "dbname=")
    }
}

fn starts_a_line(before: &[u8]) -> bool {
    matches!(before, [] | [.., b'\n' | b'\r'] | [.., b'\\', b'n'])
}

/// Whether the words before `password` are `machine HOST` or `login NAME`.
fn is_in_netrc(before: &[u8]) -> bool {
    let words = before.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).rev().take(4);
    match words.collect::<Vec<_>>()[..] {
        [_, b"login"] | [_, b"login", _, b"machine"] | [_, b"login", b"default", ..] => true,
        [host, b"machine", ..] => host.contains(&b'.'),
        _ => false,
    }
}

fn after_quote(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b'"' | b'\'', rest @ ..] | [b'\\', b'"', rest @ ..] => Some(rest),
        _ => None,
    }
}

fn quoted(text: &[u8]) -> Option<Value<'_>> {
    let text = text.strip_prefix(b"b").filter(|rest| after_quote(rest).is_some()).unwrap_or(text);
    let (quote, value) = match text {
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => text.split_at(3),
        _ => text.split_at(text.len() - after_quote(text)?.len()),
    };
    let mut length = run(value, 32 * LONGEST_WORD, is_base64).len();
    let limit = length + LONGEST_WORD;
    while length < limit {
        length += match value.get(length..)? {
            [b'\'', b'\'', ..] if quote == b"'" && length > 0 => 2,
            rest if rest.starts_with(quote) => return Some((value, length, Form::Quoted)),
            [] | [b'\n', ..] => return None,
            [b'\\', b'\\', b'\\', b'"', ..] if quote == b"\\\"" => 4,
            [b'\\', ..] if quote != b"'" => 2,
            _ => 1,
        };
    }
    None
}

/// `API_KEY: &str = "value"`
fn typed(text: &[u8]) -> Option<Value<'_>> {
    let kind = run(text, 24, |byte| byte.is_ascii_alphabetic() || b"&'[] ".contains(&byte));
    quoted(after_blanks(text[kind.len()..].strip_prefix(b"=")?))
}

/// The length of a value that ends with its line, at a comment, at one of `ends` or, unless it `has_spaces`, at a
/// space. The first `known` bytes belong to it.
fn unquoted(text: &[u8], ends: &[u8], has_spaces: bool, known: usize) -> usize {
    let start = known + run(&text[known..], 32 * LONGEST_WORD, is_base64).len();
    let limit = text.len().min(start + LONGEST_WORD);
    let is_end = |&at: &usize| match &text[at..] {
        [b'\\', b'n' | b'r' | b'"', ..] | [b' ', b'#', ..] => true,
        [b' ', ..] => !has_spaces,
        rest => rest[0].is_ascii_control() || ends.contains(&rest[0]),
    };
    // A value that is cut off must not end inside a character.
    let end = (start..limit).find(is_end).unwrap_or_else(|| {
        limit - run_back(&text[..limit], LONGEST_WORD, |byte| limit < text.len() && !byte.is_ascii()).len()
    });
    text[..end].trim_ascii_end().len()
}

/// The content of an XML element.
fn element(text: &[u8]) -> Option<Value<'_>> {
    let text = &text[run(text, 64, |byte| byte.is_ascii_whitespace()).len()..];
    if let Some(data) = text.strip_prefix(b"<![CDATA[") {
        return Some((data, memchr::memmem::find(rest_of_line(data), b"]]>")?, Form::Config));
    }
    let value = run(text, LONGEST_WORD, |byte| byte != b'<');
    let length = value.trim_ascii_end().len();
    (text[value.len()..].starts_with(b"</") && !value[..length].contains(&b'\n')).then_some((
        text,
        length,
        Form::Config,
    ))
}

/// The first line of a YAML block, after its `|` or `>`.
fn block(text: &[u8]) -> Option<Value<'_>> {
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let value = after_blanks(text.strip_prefix(b"\n").or(text.strip_prefix(b"\r\n"))?);
    Some((value, unquoted(value, b"", true, 0), Form::Quoted))
}

/// The length of a leading `Bearer `, `Basic ` or the like.
fn scheme_length(value: &[u8]) -> usize {
    let scheme = run(value, 12, |byte| byte.is_ascii_alphabetic() || byte == b'-').len();
    if scheme > 0 && value.get(scheme) == Some(&b' ') { scheme + 1 } else { 0 }
}

/// Whether an unquoted value is an expression or a type.
fn is_code(value: &[u8]) -> bool {
    let name = run(value, LONGEST_WORD, |byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    let is_ended =
        matches!(value, [.., b',' | b';' | b'(' | b'[' | b'{' | b':' | b')' | b']' | b'>' | b'"' | b'\'' | b'?']);
    match &value[name.len()..] {
        _ if matches!(value, [.., b'(' | b'[' | b'{' | b',' | b';']) => true,
        [] => {
            let mut parts = name.split(|&byte| byte == b'.');
            let starts_plainly = parts.next().is_some_and(|first| !is_scrambled(first) && first.len() < name.len());
            starts_plainly && parts.all(|part| part.first().is_some_and(|byte| !byte.is_ascii_digit()))
        }
        [b':', b':', ..] | [b'-', b'>', ..] | [b'?' | b'!', b'.', ..] => true,
        [b'(' | b'[' | b'<', ..] if has(value, ").") || has(value, "].") || has(value, "(\"") || has(value, "('") => {
            true
        }
        [b'&' | b'*' | b'(' | b'[' | b'{' | b'!', ..] if name.is_empty() => is_ended || !is_scrambled(value),
        _ => is_ended && (!is_scrambled(name) || value.contains(&b'(') && name.contains(&b'.')),
    }
}

/// Types, and what settings say in place of a password.
fn is_keyword(value: &[u8]) -> bool {
    const KEYWORDS: [&str; 26] = [
        "true",
        "false",
        "null",
        "none",
        "undefined",
        "string",
        "bytes",
        "boolean",
        "bool",
        "object",
        "number",
        "unknown",
        "required",
        "optional",
        "default",
        "prompt",
        "hidden",
        "empty",
        "unset",
        "text",
        "enabled",
        "disabled",
        "include",
        "files",
        "compat",
        "unicode",
    ];
    KEYWORDS.iter().any(|keyword| value.eq_ignore_ascii_case(keyword.as_bytes()))
}

/// `postgres` or `correct-horse-battery`, but no `password-input`.
fn is_lower_case_words(value: &[u8]) -> bool {
    value.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'-') && !has(value, "pass")
}

/// Tells a password with spaces from a sentence about passwords.
fn is_passphrase(value: &[u8], form: Form) -> bool {
    const OF_SENTENCES: [&str; 22] = [
        "the", "a", "an", "to", "of", "for", "is", "or", "and", "if", "in", "not", "be", "with", "as", "de", "la",
        "no", "str", "string", "else", "await",
    ];
    let words = || value.split(|&byte| byte == b' ');
    let is_sentence = words().any(|word| OF_SENTENCES.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes())))
        || has(&value.to_ascii_lowercase(), "pass")
        || value.iter().any(|byte| b"()[]{}<>,;:|\"'`".contains(byte) || !byte.is_ascii());
    let is_plain = words().count() >= 4 && value.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b' ');
    let has_number = words().any(|word| word.iter().any(u8::is_ascii_digit) && (form != Form::Line || word.len() >= 4));
    !is_sentence && (form == Form::Config || is_plain || has_number)
}

/// The password of `user:password` in base64, as HTTP, Docker and npm write a login.
fn password_in_login(value: &[u8]) -> Option<Vec<u8>> {
    let decoded = STANDARD.decode(value).ok().filter(|decoded| decoded.iter().all(u8::is_ascii_graphic))?;
    decoded.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
}
