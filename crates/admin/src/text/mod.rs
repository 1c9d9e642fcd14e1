//! Lays out JSON and numbers for a person to read, in a form that suits both a terminal and a page.

pub mod diff;
pub mod leaves;

/// A number with its noun, as in "1 tool" and "2 tools".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// An error's message with a capital letter and a full stop, for where no "error:" comes before it.
pub fn as_sentence(message: impl std::fmt::Display) -> String {
    let mut sentence = message.to_string();
    if let Some(first) = sentence.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    if !sentence.ends_with('.') {
        sentence.push('.');
    }
    sentence
}
