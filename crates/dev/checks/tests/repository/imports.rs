//! Finds which of a crate's top-level modules import which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

use crate::{files_under, has_extension, read};

const GLOB: &str = "*";

/// Lists each pair of top-level modules of which the first names the second. `root` is a `lib.rs` or a `main.rs`.
pub fn between_modules(root: &Path) -> BTreeSet<(String, String)> {
    let (folder, names) = (root.parent().unwrap(), RootNames::read(root));
    let mut imports = BTreeSet::new();
    for file in files_under(folder).into_iter().filter(|file| has_extension(file, "rs")) {
        let path = file.strip_prefix(folder).unwrap().with_extension("");
        let module: Vec<_> = path.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        if !names.modules.contains(module[0]) {
            continue;
        }
        let mut finder = RootPaths { depth: module.len(), found: BTreeSet::new() };
        finder.visit_file(&parse(&file));
        let imported = finder.found.iter().flat_map(|name| names.modules_behind(name));
        imports.extend(imported.filter(|other| *other != module[0]).map(|other| (module[0].into(), other.clone())));
    }
    imports
}

fn parse(file: &Path) -> syn::File {
    syn::parse_file(&read(file)).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// What `crate::NAME` can mean.
#[derive(Default)]
struct RootNames {
    modules: BTreeSet<String>,
    /// Each name that the root imports, with the first segments of the paths that it comes from.
    imported: BTreeMap<String, BTreeSet<String>>,
}

impl RootNames {
    fn read(root: &Path) -> Self {
        let mut names = Self::default();
        for item in parse(root).items {
            match item {
                Item::Mod(module) => _ = names.modules.insert(module.ident.to_string()),
                Item::Use(import) => {
                    for (path, name) in flatten(&import.tree) {
                        let source = path.into_iter().find(|segment| segment != "crate" && segment != "self");
                        names.imported.entry(name).or_default().extend(source);
                    }
                }
                _ => {}
            }
        }
        names
    }

    /// A name that the root does not import by name may come from any module that it imports with a glob.
    fn modules_behind(&self, name: &str) -> Vec<&String> {
        let sources: Vec<_> = match (self.modules.get(name), name) {
            (Some(module), _) => vec![module],
            (None, GLOB) => self.modules.iter().collect(),
            (None, _) => self.imported.get(name).or(self.imported.get(GLOB)).into_iter().flatten().collect(),
        };
        sources.into_iter().filter(|source| self.modules.contains(*source)).collect()
    }
}

/// Lists the paths of a `use`, each with the name that it binds.
fn flatten(tree: &UseTree) -> Vec<(Vec<String>, String)> {
    match tree {
        UseTree::Path(path) => {
            let segment = path.ident.to_string();
            let below = flatten(&path.tree).into_iter();
            let bound = |name: String| if name == "self" { segment.clone() } else { name };
            below.map(|(rest, name)| ([vec![segment.clone()], rest].concat(), bound(name))).collect()
        }
        UseTree::Name(name) => vec![(vec![name.ident.to_string()], name.ident.to_string())],
        UseTree::Rename(rename) => vec![(vec![rename.ident.to_string()], rename.rename.to_string())],
        UseTree::Glob(_) => vec![(vec![GLOB.into()], GLOB.into())],
        UseTree::Group(group) => group.items.iter().flat_map(flatten).collect(),
    }
}

/// Collects the names that one file takes from the crate's root, through `crate::` or enough `super::`.
struct RootPaths {
    /// How many modules lie between the root and the code that is being visited.
    depth: usize,
    found: BTreeSet<String>,
}

impl RootPaths {
    fn add(&mut self, path: &[String]) {
        let steps_up = path.iter().take_while(|segment| *segment == "super").count();
        if path.first().is_some_and(|first| first == "crate") {
            self.found.extend(path.get(1).cloned());
        } else if steps_up == self.depth {
            self.found.extend(path.get(steps_up).cloned());
        }
    }

    /// A macro's arguments have no syntax tree, so their paths are read from the tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.add(&std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
        }
        self.add(&path);
    }
}

impl Visit<'_> for RootPaths {
    fn visit_item_use(&mut self, import: &syn::ItemUse) {
        for (path, _) in flatten(&import.tree) {
            self.add(&path);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&path.segments.iter().map(|segment| segment.ident.to_string()).collect::<Vec<_>>());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.add_tokens(tokens.clone());
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.depth += 1;
        visit::visit_item_mod(self, module);
        self.depth -= 1;
    }
}
