//! Small pieces of the sentences that several modules write.

/// Joins names as a sentence does: `a, b and c`.
pub(crate) fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.into_iter().map(String::as_str).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// Like [`list`], with each name in backticks.
pub(crate) fn list_quoted<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    list(&names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>())
}

/// Whether `word` is in `words`, which is a list with spaces between.
pub(crate) fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}
