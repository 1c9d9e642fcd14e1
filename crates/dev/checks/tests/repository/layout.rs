//! A crate's listing shows its design, and its modules can be read one after the other.

use std::path::Path;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::GraphMap;

use crate::{files_under, imports, repository, sample};

const MAX_LOOSE_FILES: usize = 12;

/// Two modules may import each other, as a type and its builder often do.
const MAX_CIRCLE: usize = 2;

/// Checks each library and program under `folder`.
fn find_problems(folder: &Path) -> Vec<String> {
    let (files, mut problems) = (files_under(folder), Vec::new());
    let is_in_src = |file: &Path| file.strip_prefix(folder).unwrap().iter().any(|part| part == "src");
    let roots: Vec<_> = files
        .iter()
        .filter(|file| (file.ends_with("lib.rs") || file.ends_with("main.rs")) && is_in_src(file))
        .collect();
    assert!(!roots.is_empty(), "{} has no crates", folder.display());
    for root in roots {
        let name = root.parent().unwrap().strip_prefix(folder).unwrap().display();
        let loose = files.iter().filter(|file| file.parent() == root.parent()).count();
        if loose > MAX_LOOSE_FILES {
            problems.push(format!("{name} has {loose} loose files. Group them into folders."));
        }
        let imports = imports::between_modules(root);
        let graph: GraphMap<_, (), petgraph::Directed, std::hash::RandomState> =
            imports.iter().map(|(from, to)| (from.as_str(), to.as_str())).collect();
        for circle in kosaraju_scc(&graph).into_iter().filter(|circle| circle.len() > MAX_CIRCLE) {
            let inside = imports.iter().filter(|(from, to)| circle.contains(&&**from) && circle.contains(&&**to));
            let steps: Vec<_> = inside.map(|(from, to)| format!("{from} -> {to}")).collect();
            problems.push(format!("{name} has modules that import each other in a circle: {}", steps.join(", ")));
        }
    }
    problems
}

#[test]
fn no_crate_has_too_many_loose_files_or_a_circle_of_modules() {
    let problems = find_problems(&repository().join("crates"));
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn a_thirteenth_loose_file_is_found_and_one_in_a_folder_is_not() {
    for (last, expected) in [("src/last.sql", 1), ("src/folder/last.rs", 0)] {
        let names: Vec<_> = (2..=MAX_LOOSE_FILES).map(|number| format!("src/file{number}.rs")).collect();
        let files: Vec<_> =
            names.iter().map(String::as_str).chain(["src/lib.rs", last]).map(|name| (name, "")).collect();
        assert_eq!(find_problems(sample(&files).path()).len(), expected, "{last}");
    }
}

#[test]
fn a_circle_is_found_however_its_last_import_is_written() {
    let problems_with = |root: &str, last: &str| {
        let root = format!("mod a; mod b; mod c; {root}");
        let files = [
            ("src/lib.rs", &*root),
            ("src/a.rs", "use crate::b;"),
            ("src/b.rs", "use super::c;"),
            ("src/c/d.rs", last),
        ];
        find_problems(sample(&files).path())
    };
    for (root, last) in [
        ("", "use crate::{a::First};"),
        ("", "use super::super::a;"),
        ("", "use crate::*;"),
        ("", "fn f() -> Vec<crate::a::First> {}"),
        ("", "fn f() { assert!(matches!(x, Second { y: crate::a::First })) }"),
        ("", "mod inner { use super::super::super::a; }"),
        ("pub use a::First;", "use crate::First;"),
        ("pub use self::a::{First as Other};", "use crate::Other;"),
        ("pub use a::inner::{self};", "use crate::inner::First;"),
        ("pub use a::*;", "use crate::First;"),
    ] {
        let expected = "src has modules that import each other in a circle: a -> b, b -> c, c -> a";
        assert!(problems_with(root, last).concat().starts_with(expected), "{root} {last}");
    }
    for (root, last) in [
        ("", "use crate::b;"),
        ("", "use super::a;"),
        ("", "mod inner { use super::super::a; }"),
        ("", "/// See [`crate::a`].\nconst TEXT: &str = \"crate::a\";"),
        ("pub use other::First;", "use crate::First;"),
    ] {
        assert_eq!(problems_with(root, last), [""; 0], "{root} {last}");
    }
}
