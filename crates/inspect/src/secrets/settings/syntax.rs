//! Finds the value that belongs to a name, in the syntaxes of config files, headers and command lines.

use super::extent::{
    ValueExtent, after_quote, block, element, on_next_line, quoted, scheme_length, typed, unquoted, wrapped,
};
use super::{Setting, ValueForm, arrays, is_passphrase, lists, plain_keys, tables};
use crate::secrets::bytes::{
    LONGEST_WORD, after_blanks, after_space, is_line_end, prefix_while, rest_of_line, suffix_while,
};
use crate::secrets::names::{NameHint, hint_of, hint_of_plural, is_upper_case};
use crate::secrets::values::{has, is_scrambled, is_weak};

/// Returns the setting whose name has the byte at `anchor`. If that names a list or a table's column, its values go to
/// `listed`. `table_end` is how far tables have been read, so that none is read twice.
pub fn around(text: &[u8], anchor: usize, listed: &mut Vec<Setting>, table_end: &mut usize) -> Option<Setting> {
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    let end = anchor + prefix_while(&text[anchor..], 40, is_in_name).len();
    let is_secret_heading =
        || hint_of(suffix_while(&text[..end], 48, |byte| is_in_name(byte) || byte == b' ')).is_some();
    if anchor >= *table_end && arrays::ends_item(&text[end..]) && is_secret_heading() {
        *table_end = arrays::read(text, anchor, listed).unwrap_or(*table_end);
    }
    if anchor >= *table_end
        && let Some(delimiter) = tables::delimiter_around(text, anchor..end)
        && is_secret_heading()
    {
        *table_end = tables::read(text, anchor, delimiter, listed);
    }
    // Most of these words stand in code or prose, where the next bytes rule a setting out.
    match &text[end..] {
        [b':', b':', ..] | [b'=', b'=', ..] => return None,
        [b'=' | b':' | b'"' | b'\'' | b'\\' | b' ' | b'\t' | b'>' | b'<' | b'\n' | b'\r', ..] => {}
        [b']', b'\n' | b'\r', ..] => {}
        _ => return None,
    }
    let mut start = anchor - suffix_while(&text[..anchor], 64, |byte| is_in_name(byte) || byte == b'.').len();
    start += usize::from(text[..start].ends_with(b"\\") && b"nrt".contains(&text[start]));
    let (before, name) = text[..end].split_at(start);
    let one = hint_of(name);
    let Some(hint) = one.or_else(|| hint_of_plural(name)) else {
        return plain_keys::setting(text, before, name, &text[end..]);
    };
    let name = SettingName { before, text: name, hint };
    listed.extend(lists::items(before, &text[end..], one.is_none()).into_iter().map(|(rest, length, form)| {
        let at = text.len() - rest.len();
        Setting {
            value: at..at + length,
            hint: if name.hint == NameHint::Password { NameHint::Token } else { name.hint },
            form,
        }
    }));
    let (rest, length, form) = name.value(&text[end..])?;
    // In an address or a header, a short token is a sample or a badge's.
    let is_in_query = name.hint != NameHint::Password && matches!(name.before, [.., b'?' | b'&']);
    let form = if is_in_query || name.hint == NameHint::Authorization { ValueForm::Literal } else { form };
    let at = text.len() - rest.len();
    let (skipped, hint) = match name.hint {
        NameHint::Authorization => (scheme_length(&rest[..length]), NameHint::Token),
        hint => (0, hint),
    };
    Some(Setting { value: at + skipped..at + length, hint, form })
}

struct SettingName<'a> {
    before: &'a [u8],
    text: &'a [u8],
    hint: NameHint,
}

impl SettingName<'_> {
    /// Reads the value from `rest`, which follows the name.
    fn value<'a>(&self, rest: &'a [u8]) -> Option<ValueExtent<'a>> {
        // In `curl -H "Authorization: …"` the quote before the name closes after the value.
        let closed = after_quote(rest).filter(|_| self.before.ends_with(b"\"") || self.before.ends_with(b"'"));
        let after_name = closed.map_or(rest, |rest| rest.strip_prefix(b"]").unwrap_or(rest));
        let next = after_blanks(after_name);
        let is_spaced = next.len() < after_name.len();
        match next {
            [b'=', b'=' | b'~', ..] | [b':', b':', ..] => None,
            [b':', b'-' | b'=', default @ ..] if self.before.ends_with(b"${") => Some((
                default,
                prefix_while(default, LONGEST_WORD, |byte| byte != b'}' && byte.is_ascii_graphic()).len(),
                ValueForm::Config,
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
                (is_last && (is_scrambled(&value.0[..value.1]) || is_upper_case(self.text))).then_some(value)
            }
            // `["--token", "value"]`
            [b',', rest @ ..] if closed.is_some() && self.text.starts_with(b"--") => {
                quoted(after_space(rest)).filter(|(value, ..)| !value.starts_with(b"-"))
            }
            // `<password encrypted="false">`
            [first, ..] if first.is_ascii_alphabetic() && self.before.ends_with(b"<") => {
                let attributes = prefix_while(next, 80, |byte| !b">\n/".contains(&byte));
                element(next[attributes.len()..].strip_prefix(b">")?)
            }
            _ => self.paired(after_name).or_else(|| self.spaced(next).filter(|_| is_spaced)),
        }
    }

    /// Reads the value from `rest`, which follows a `=` or a `:`.
    fn assigned<'a>(&self, rest: &'a [u8], sign: u8, is_spaced: bool) -> Option<ValueExtent<'a>> {
        let value = after_blanks(rest);
        let is_glued = sign == b'=' && !is_spaced && value.len() == rest.len();
        let (is_first, is_variable) = (self.is_first_in_line(), is_upper_case(self.text));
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
                _ if is_variable && (is_glued || (sign == b':' && is_first)) => ValueForm::Config,
                b':' if is_alone || self.before.ends_with(b"\"") => ValueForm::Quoted,
                _ if is_alone && (self.is_at_margin() || rest[..length].iter().any(u8::is_ascii_digit)) => {
                    ValueForm::Quoted
                }
                _ => ValueForm::Literal,
            };
            return Some((rest, length, form));
        }
        if let Some(inner) = wrapped(value).filter(|_| sign == b':') {
            return Some(inner);
        }
        if sign == b':' && is_first && is_line_end(value) {
            return on_next_line(value);
        }
        if let [b'|' | b'>', rest @ ..] = value
            && sign == b':'
        {
            return block(rest);
        }
        if matches!(self.hint, NameHint::Authorization | NameHint::Cookies) {
            let length = unquoted(value, b"\"'`", self.hint == NameHint::Cookies, scheme_length(value));
            let is_code =
                self.hint == NameHint::Authorization && value[..length].iter().any(|byte| b"([".contains(byte));
            return (!is_code).then_some((value, length, ValueForm::Line));
        }
        // OpenSSL's `-passin pass:value`.
        if self.text == b"pass"
            && [&b"-passin "[..], b"-passout ", b"-pass ", b"-password "]
                .iter()
                .any(|option| self.before.ends_with(option))
        {
            return Some((value, unquoted(value, b"\"'`", false, 0), ValueForm::Line));
        }
        // `host:token:1` and `sha256:secret` are no settings, but a `.properties` file may be written so.
        if sign == b':' && value.len() == rest.len() && !is_first {
            return None;
        }
        let starts_list = || {
            matches!(self.text, b"Password" | b"Pwd")
                && rest_of_line(value).split(|&byte| byte == b';').nth(1).is_some_and(|next| next.contains(&b'='))
        };
        let in_list = self.before.strip_suffix(b" ").unwrap_or(self.before).ends_with(b";") || starts_list();
        let ends: &[u8] = match self.before.last() {
            Some(b'?' | b'&') => b"\"'`&#<>)",
            _ if in_list && is_glued => b"\"'`;<",
            _ if is_first && !matches!(self.before, [.., b'"' | b'\'']) => b"",
            _ if is_glued && self.hint != NameHint::Password && !is_variable => b"\"'`<&",
            _ if is_glued => b"\"'`<",
            _ => b"\"'`<,}",
        };
        let length = unquoted(value, ends, false, 0);
        let after = after_blanks(&value[length..]);
        let is_alone = is_first && (is_line_end(after) || after.starts_with(b"#") || after.starts_with(b"\\"));
        let is_argument = matches!(value[..length], [.., b',' | b')']);
        let form = match () {
            () if is_glued && !is_argument && (is_variable || in_list || matches!(self.before, [.., b'?' | b'&'])) => {
                ValueForm::Config
            }
            () if is_glued && (self.text.starts_with(b"-") || self.is_in_connection_string()) && !is_argument => {
                ValueForm::Config
            }
            () if is_alone && is_glued && self.is_at_margin() => ValueForm::Config,
            () if is_alone && sign == b':' && is_variable && !matches!(value[..length], [.., b',' | b';']) => {
                ValueForm::Config
            }
            // Documentation indents the body of a sample request.
            () if is_glued && self.hint != NameHint::Password && self.before.ends_with(b"  ") => ValueForm::Inline,
            // Programs indent their assignments, and INI files seldom do.
            () if is_alone && (sign == b':' || self.is_at_margin() || !is_variable_name(&value[..length])) => {
                ValueForm::Line
            }
            () => ValueForm::Inline,
        };
        // YAML, INI and `.env` files let a password have spaces.
        let line = unquoted(value, b"", true, 0);
        if is_first
            && !is_alone
            && self.hint == NameHint::Password
            && (sign == b':' || self.is_at_margin())
            && !has(&value[..line], "=")
            && is_passphrase(&value[..line], ValueForm::Line)
        {
            return Some((value, line, ValueForm::Quoted));
        }
        Some((value, length, form))
    }

    /// Reads the `value` beside a name that is itself a value, as in Kubernetes' `env`, .NET's `<add key=…>`, a
    /// Terraform variable's `default`, a property list.
    fn paired<'a>(&self, rest: &'a [u8]) -> Option<ValueExtent<'a>> {
        if let Some(rest) = rest.strip_prefix(b"</key>").or(rest.strip_prefix(b"</name>")) {
            let rest = after_space(rest);
            return element(rest.strip_prefix(b"<string>").or(rest.strip_prefix(b"<value>"))?);
        }
        let label =
            &self.before[..self.before.len() - suffix_while(self.before, 6, |byte| b"\"'\\:= ".contains(&byte)).len()];
        let label = suffix_while(label, 9, |byte| byte.is_ascii_alphabetic());
        let rest = if label == b"variable" {
            let body = prefix_while(rest, 256, |byte| byte != b'}');
            &rest[memchr::memmem::find(body, b"default")? + 7..]
        } else if label.eq_ignore_ascii_case(b"name") || label.eq_ignore_ascii_case(b"key") {
            let rest =
                &rest[prefix_while(rest, 64, |byte| byte.is_ascii_whitespace() || b",\"'\\".contains(&byte)).len()..];
            rest.split_at_checked(5).filter(|(word, _)| word.eq_ignore_ascii_case(b"value"))?.1
        } else {
            return None;
        };
        let [b':' | b'=', rest @ ..] = after_blanks(after_quote(rest).unwrap_or(rest)) else { return None };
        let value = after_blanks(rest);
        let (value, length, _) =
            quoted(value).unwrap_or_else(|| (value, unquoted(value, b"", false, 0), ValueForm::Config));
        Some((value, length, if is_upper_case(self.text) { ValueForm::Config } else { ValueForm::Quoted }))
    }

    /// Reads a value after nothing but a space: `.netrc`, `redis.conf`, a Dockerfile's `ENV`, a flag, Gradle, SQL.
    fn spaced<'a>(&self, value: &'a [u8]) -> Option<ValueExtent<'a>> {
        let near = &self.before[self.before.len().saturating_sub(120)..];
        // Java's and PowerShell's options have one dash, as in `-storepass`.
        let is_flag = self.text.starts_with(b"--")
            || (self.text.starts_with(b"-") && self.hint == NameHint::Password && near.ends_with(b" "));
        // Apache, nginx, csh and fish.
        let is_directive = ["SetEnv ", "_param ", "_header ", "setenv ", "set -x ", "set -gx "]
            .iter()
            .any(|word| near.ends_with(word.as_bytes()));
        if let Some(value) = quoted(value) {
            let is_sql = self.text.eq_ignore_ascii_case(b"password") && (has(near, "USER ") || has(near, "ROLE "));
            let literal = is_directive.then_some((value.0, value.1, ValueForm::Literal));
            return (is_flag || is_sql || self.is_first_in_line()).then_some(value).or(literal);
        }
        let length = unquoted(value, b"\"`", false, 0);
        if is_directive {
            return Some((value, length - usize::from(value[..length].ends_with(b";")), ValueForm::Line));
        }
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
            () if is_netrc() || (near.ends_with(b"ENV ") && is_last) => ValueForm::Config,
            () if is_last
                && self.is_at_margin()
                && matches!(self.text, b"requirepass" | b"masterauth" | b"rootpw" | b"bindpw") =>
            {
                ValueForm::Config
            }
            () if is_flag || (is_last && self.is_first_in_line() && self.hint == NameHint::Password) => {
                ValueForm::Inline
            }
            () => return None,
        };
        Some((value, length, form))
    }

    /// Whether the name starts its line, apart from indentation, a list's dash, a comment's sign, a diff's sign,
    /// a line number or `export`.
    fn is_first_in_line(&self) -> bool {
        let before = [&b"export "[..], b"ENV ", b"ARG ", b"set "]
            .iter()
            .find_map(|word| self.before.strip_suffix(*word))
            .unwrap_or(self.before);
        let lead = suffix_while(before, 64, |byte| {
            byte.is_ascii_digit() || !byte.is_ascii() || b" \t-+#\"':|".contains(&byte)
        });
        // A search puts the file's name before the line, and `.npmrc` the registry's.
        starts_a_line(&before[..before.len() - lead.len()]) || before.ends_with(b":")
    }

    fn is_at_margin(&self) -> bool {
        let lead = suffix_while(self.before, 8, |byte| byte.is_ascii_digit() || b"+\t".contains(&byte));
        let is_indented = lead.starts_with(b"\t");
        (starts_a_line(&self.before[..self.before.len() - lead.len()]) && !is_indented) || self.before.ends_with(b":")
    }

    /// Whether the name is in libpq's `host=db user=ada password=value`.
    fn is_in_connection_string(&self) -> bool {
        let near = suffix_while(self.before, 120, |byte| !b"\n,(".contains(&byte));
        has(near, "user=") || has(near, "host=") || has(near, "dbname=")
    }
}

/// Whether it is like `password2` or `new_secret`, and not like `Winter24`.
fn is_variable_name(value: &[u8]) -> bool {
    let is_word = |byte: &u8| byte.is_ascii_alphabetic() || b"_.".contains(byte);
    value.iter().all(is_word) || (is_weak(value) && (value[0].is_ascii_lowercase() || value[0] == b'_'))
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
