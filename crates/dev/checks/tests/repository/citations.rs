//! Every link, anchor, path, test and item that a Markdown file cites is there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::{files_under, has_extension, read, repository, sample};

/// Inline code that names a file: a path from the top of the repository, or the end of a Rust file's path.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:(?:crates|docs|evaluations|scripts|tests|\.ci)/[\w./-]*|[\w./-]+\.rs$)").unwrap()
});

/// Inline code such as `flows::a_test`, `policy::judge` or `Link::forward`.
static ITEM: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\w+(?:::\w+)+)(?:\(\))?$").unwrap());

/// What one Markdown file offers and cites.
#[derive(Default)]
struct Page {
    anchors: BTreeSet<String>,
    links: Vec<String>,
    code: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let (mut page, mut heading) = (Self::default(), String::new());
        for event in Parser::new_ext(&read(path), Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::End(TagEnd::Heading(_)) => _ = page.anchors.insert(anchor_of(&heading)),
                Event::Text(text) => heading.push_str(&text),
                Event::Code(code) => {
                    heading.push_str(&code);
                    page.code.push(code.to_string());
                }
                _ => {}
            }
        }
        page
    }
}

/// Makes a heading's anchor as GitHub does.
fn anchor_of(heading: &str) -> String {
    let is_kept = |letter: char| letter.is_alphanumeric() || " -_".contains(letter);
    heading.to_lowercase().replace(|letter| !is_kept(letter), "").replace(' ', "-")
}

fn link_exists(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || Page::read(&target).anchors.contains(anchor))
}

/// A last part in capitals, as in `crates/dev/fuzz/inputs/TARGET`, stands for any name.
fn path_exists(top: &Path, files: &[PathBuf], cited: &str) -> bool {
    let path: PathBuf =
        cited.split('/').take_while(|part| !part.bytes().all(|byte| byte.is_ascii_uppercase())).collect();
    top.join(&path).exists() || files.iter().any(|file| file.ends_with(&path))
}

/// Whether one file has `path`'s last segment as a definition, and its other segments as folders, modules or types.
fn item_exists(sources: &[(PathBuf, String)], path: &str) -> bool {
    let mut owners: Vec<_> = path.split("::").map(|segment| segment.trim_start_matches("toolweir_")).collect();
    let name = owners.pop().unwrap();
    let item = format!(r"\b(fn|struct|enum|trait|type|const|static|mod) {name}\b");
    let variant_or_field = format!(r"(?m)^\s+(pub\S* )?{name}( \{{|[(,:])");
    let definition = Regex::new(&format!("{item}|{variant_or_field}")).unwrap();
    let declarations: Vec<_> = owners
        .iter()
        .map(|owner| Regex::new(&format!(r"\b(impl|struct|enum|trait|mod)\b.* {owner}\b")).unwrap())
        .collect();
    sources.iter().filter(|(_, text)| definition.is_match(text)).any(|(file, text)| {
        owners.iter().zip(&declarations).all(|(owner, declaration)| {
            file.with_extension("").iter().any(|part| part == *owner) || declaration.is_match(text)
        })
    })
}

fn find_problems(top: &Path) -> Vec<String> {
    let (files, mut problems) = (files_under(top), Vec::new());
    let relative = |file: &Path| file.strip_prefix(top).unwrap().to_owned();
    let sources: Vec<_> =
        files.iter().filter(|file| has_extension(file, "rs")).map(|file| (relative(file), read(file))).collect();
    let pages: Vec<_> = files.iter().filter(|file| has_extension(file, "md")).collect();
    assert!(!pages.is_empty(), "{} has no pages", top.display());
    for file in pages {
        let page = Page::read(file);
        let links = page.links.iter().filter(|link| !link.contains(':') && !link_exists(file, link));
        let code = page.code.iter().filter(|code| {
            PATH.find(code).is_some_and(|path| !path_exists(top, &files, path.as_str()))
                || ITEM.captures(code).is_some_and(|item| !is_foreign(code) && !item_exists(&sources, &item[1]))
        });
        problems.extend(links.chain(code).map(|cited| format!("{}: {cited}", relative(file).display())));
    }
    problems
}

/// Whether a path leads into Rust's own libraries or tools, which this repository does not hold.
fn is_foreign(path: &str) -> bool {
    ["std::", "tokio::", "clippy::"].iter().any(|start| path.starts_with(start))
}

#[test]
fn all_that_the_manual_cites_exists() {
    let problems = find_problems(repository());
    assert!(problems.is_empty(), "These are cited and do not exist:\n{}", problems.join("\n"));
}

#[test]
fn a_stale_citation_is_found_and_a_true_one_is_not() {
    let problems_with = |citation: &str| {
        let files = [
            ("docs/a.md", &*format!("# Top\n\n| Cited |\n|---|\n| {citation} |\n")),
            ("docs/b.md", "## What `init` does, and why\n\n```sh\n# A comment\n```\n"),
            ("crates/x/tests/flows.rs", "#[test]\nfn a_write_asks() {}"),
            ("crates/x/src/link.rs", "impl Link {\n    pub fn forward() {}\n}"),
        ];
        find_problems(sample(&files).path())
    };
    for (true_one, stale) in [
        ("[b](b.md)", "[c](c.md)"),
        ("[top](#top)", "[end](#end)"),
        ("[b](b.md#what-init-does-and-why)", "[b](b.md#a-comment)"),
        ("[up](../crates/x)", "![picture](../page.png)"),
        ("`crates/x/src/link.rs`", "`crates/y/src/link.rs`"),
        ("`crates/x/NAME`", "`scripts/test [FILTER]`"),
        ("`src/link.rs`", "`src/flows.rs`"),
        ("`flows::a_write_asks`", "`flows::a_write`"),
        ("`x::link::forward`", "`link::a_write_asks`"),
        ("`Link::forward`", "`Permit::forward`"),
    ] {
        assert_eq!(problems_with(true_one), [""; 0]);
        assert_eq!(problems_with(stale).len(), 1, "{stale}");
    }
}
