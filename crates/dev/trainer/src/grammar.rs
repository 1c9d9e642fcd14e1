//! Makes training text from the patterns in `text/`.

use std::collections::BTreeMap;

use fastrand::Rng;

/// The lines of each `[section]`, in the file's order.
pub fn sections(text: &str) -> Vec<(&str, Vec<&str>)> {
    let mut sections: Vec<(_, Vec<_>)> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")) {
        match line
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .filter(|name| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'))
        {
            Some(name) => sections.push((name, Vec::new())),
            None => sections.last_mut().expect("a section comes first").1.push(line),
        }
    }
    sections
}

pub struct Grammar(pub BTreeMap<&'static str, Vec<&'static str>>);

impl Grammar {
    pub fn new() -> Self {
        Self(sections(include_str!("../text/grammar.txt")).into_iter().collect())
    }

    pub fn fill(&self, pattern: &str, random: &mut Rng) -> String {
        let (mut out, mut rest) = (String::new(), pattern);
        while let Some(at) = rest.find(['\\', '{', '(']) {
            out.push_str(&rest[..at]);
            let (opener, inside) = (&rest[at..=at], &rest[at + 1..]);
            let (choices, length) = match opener {
                "\\" => {
                    out.push_str(&inside[..1].replace('n', "\n"));
                    (Vec::new(), 0)
                }
                "{" => {
                    inside.find('}').map(|end| (self.0[&inside[..end]].clone(), end)).expect("every brace is closed")
                }
                _ => choices(inside),
            };
            out.extend(random.choice(choices).map(|choice| self.fill(choice, random)));
            rest = &inside[length + 1..];
        }
        out + rest
    }
}

/// The choices up to the closing bracket, and where that is.
fn choices(text: &str) -> (Vec<&str>, usize) {
    let (mut choices, mut start, mut depth, mut is_escaped) = (Vec::new(), 0, 0, false);
    for (at, character) in text.char_indices() {
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            '|' | ')' if depth == 0 => {
                choices.push(&text[std::mem::replace(&mut start, at + 1)..at]);
                if character == ')' {
                    return (choices, at);
                }
            }
            _ => {}
        }
    }
    panic!("a bracket is not closed in: {text}")
}
