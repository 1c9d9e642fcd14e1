//! The `${NAME}` references in the config's values.

/// The config refers to a variable that has no value, and gives no default for it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "the variable `{0}` is not set. Set it where the client starts Toolweir, or give a default as `${{{0}:-value}}`"
)]
pub struct UnsetVariable(pub String);

/// Fills in `${NAME}` and `${NAME:-default}`; `$${` is a literal `${`.
pub fn expand(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, UnsetVariable> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        out.push_str(before);
        match after.split_once('}').filter(|_| !before.ends_with('$')) {
            Some((reference, tail)) => {
                let (name, default) =
                    reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
                let value = lookup(name).filter(|value| !value.is_empty() || default.is_none());
                out.push_str(value.as_deref().or(default).ok_or_else(|| UnsetVariable(name.into()))?);
                rest = tail;
            }
            None => {
                out.push_str(if before.ends_with('$') { "{" } else { "${" });
                rest = after;
            }
        }
    }
    Ok(out + rest)
}
