//! Finds values that the name of their setting gives away. This file judges a value, and `syntax` finds it.

mod arrays;
mod extent;
mod lists;
mod plain_keys;
mod syntax;
mod tables;

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::bytes::{LONGEST_WORD, prefix_while};
use super::names::{NameHint, hint_of, is_upper_case, may_give_hint};
use super::values::{has, is_name, is_random, is_scrambled, is_stand_in, is_weak};
use extent::scheme_length;
pub use syntax::around;
pub use tables::{TableHeader, inserted};

/// How sure the syntax makes it that a value is data, and no variable or expression of a program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueForm {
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

/// A value in a text, with what its name and its syntax say about it.
pub struct Setting {
    pub value: Range<usize>,
    pub hint: NameHint,
    pub form: ValueForm,
}

/// Reads a member of a JSON object, or a variable, as a setting.
pub fn member(name: &str, value: &str) -> Option<Setting> {
    may_give_hint(name.as_bytes()).then_some(())?;
    let hint = hint_of(name.as_bytes()).filter(|_| value.len() <= LONGEST_WORD && !value.contains('\n'))?;
    let form = if is_upper_case(name.as_bytes()) { ValueForm::Config } else { ValueForm::Quoted };
    Some(match hint {
        NameHint::Authorization => {
            Setting { value: scheme_length(value.as_bytes())..value.len(), hint: NameHint::Token, form }
        }
        hint => Setting { value: 0..value.len(), hint, form },
    })
}

impl Setting {
    pub fn is_secret(&self, text: &[u8]) -> bool {
        let value = &text[self.value.clone()];
        if let Some(password) = password_in_login(value).filter(|_| value.len() >= 12) {
            return password.len() >= 4 && !is_stand_in(&password);
        }
        let has = |test: fn(&u8) -> bool| value.iter().any(test);
        let (is_one_word, is_literal) = (
            !has(u8::is_ascii_whitespace),
            matches!(self.form, ValueForm::Config | ValueForm::Quoted | ValueForm::Literal),
        );
        let is_mixed = || {
            has(u8::is_ascii_digit)
                && (self.form != ValueForm::Inline
                    || is_scrambled(value)
                    || !is_name(value)
                    || (self.hint == NameHint::Password && !is_weak(value)))
        };
        let fits = match self.hint {
            _ if value.len() < 4 || (!is_literal && is_code(value)) => false,
            _ if self.form == ValueForm::Inline && has(|byte| b"()[]{}".contains(byte)) => false,
            NameHint::Cookies => value.contains(&b'=') && value.split(|byte| b"=; ".contains(byte)).any(is_random),
            NameHint::Maybe => {
                let has_all_sorts =
                    || has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
                let is_chosen =
                    self.form == ValueForm::Config && value.len() >= 8 && !is_weak(value) && has_all_sorts();
                is_one_word && !value.starts_with(b"0x") && (is_random(value) || is_chosen)
            }
            NameHint::Token | NameHint::Authorization => {
                // Programs and their documentation are full of short made-up tokens.
                let is_setting = !matches!(self.form, ValueForm::Literal | ValueForm::Inline);
                let is_phrase = self.form == ValueForm::Config && value.len() >= 16 && has(u8::is_ascii_lowercase);
                is_one_word
                    && value.is_ascii()
                    && value.len() >= 8
                    && (is_random(value) || is_phrase || ((is_setting || value.len() >= 20) && is_mixed()))
            }
            NameHint::SigningKey => !is_code(value) || !is_one_word,
            NameHint::Password if !is_one_word => is_literal && is_passphrase(value, self.form),
            NameHint::Password => match self.form {
                _ if is_keyword(value) => false,
                ValueForm::Config => true,
                _ if value.len() < 6 => false,
                _ if is_mixed() || is_random(value) => true,
                ValueForm::Inline | ValueForm::Literal => false,
                // A label starts with a capital, and a variable's name has `_` or `.` in it.
                _ => is_lower_case_words(value) || value[1..].iter().any(|byte| b"!@#$%^&*+".contains(byte)),
            },
        };
        fits && !is_stand_in(value)
    }
}

/// Whether an unquoted value is an expression or a type.
fn is_code(value: &[u8]) -> bool {
    let name = prefix_while(value, LONGEST_WORD, |byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    let is_ended =
        matches!(value, [.., b',' | b';' | b'(' | b'[' | b'{' | b':' | b')' | b']' | b'>' | b'"' | b'\'' | b'?']);
    match &value[name.len()..] {
        _ if matches!(value, [.., b'(' | b'[' | b'{' | b',' | b';']) => true,
        [] if ["Key", "Token", "Secret", "Password"].iter().any(|word| name.ends_with(word.as_bytes())) => true,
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

/// Whether it is a type, or what settings say in place of a password.
fn is_keyword(value: &[u8]) -> bool {
    const KEYWORDS: &str = "true false null none undefined string bytes boolean bool object number unknown required \
        optional default prompt hidden empty unset text enabled disabled include files compat unicode";
    KEYWORDS.split(' ').any(|keyword| value.eq_ignore_ascii_case(keyword.as_bytes()))
}

/// Whether it is like `postgres` or `correct-horse-battery`, and not like `password-input`.
fn is_lower_case_words(value: &[u8]) -> bool {
    value.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'-') && !has(value, "pass")
}

/// Tells a password with spaces from a sentence about passwords.
fn is_passphrase(value: &[u8], form: ValueForm) -> bool {
    const OF_SENTENCES: [&str; 22] = [
        "the", "a", "an", "to", "of", "for", "is", "or", "and", "if", "in", "not", "be", "with", "as", "de", "la",
        "no", "str", "string", "else", "await",
    ];
    let words = || value.split(|&byte| byte == b' ');
    let is_sentence = words().any(|word| OF_SENTENCES.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes())))
        || has(&value.to_ascii_lowercase(), "pass")
        || value.iter().any(|byte| b"()[]{}<>,;:|\"'`".contains(byte) || !byte.is_ascii());
    let is_plain = words().count() >= 4 && value.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b' ');
    let has_number =
        words().any(|word| word.iter().any(u8::is_ascii_digit) && (form != ValueForm::Line || word.len() >= 4));
    !is_sentence && (form == ValueForm::Config || is_plain || has_number)
}

/// Returns the password of `user:password` in base64, as HTTP, Docker and npm write a login.
fn password_in_login(value: &[u8]) -> Option<Vec<u8>> {
    let decoded = STANDARD.decode(value).ok().filter(|decoded| decoded.iter().all(u8::is_ascii_graphic))?;
    decoded.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
}
