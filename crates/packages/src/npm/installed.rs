//! Finds the copy of a package that `npx` runs in place of the registry's newest: the project's own, or a global one.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolweir_paths::{absolute, working_directory};
use toolweir_sandbox::program::resolve_shim;
use toolweir_sandbox::{find_program, read_untrusted};
use walkdir::WalkDir;

use crate::error::{PackageError, PinObstacle};
use crate::installer::Installer;

const LONGEST_FILE: u64 = 64 << 20;

pub struct InstalledPackage {
    pub folder: PathBuf,
    pub name: String,
    pub version: String,
    /// Set if the request named one of its programs, and not the package.
    pub program: Option<String>,
    /// The `node_modules` that it was installed into.
    modules: PathBuf,
}

impl InstalledPackage {
    /// `range` is what the request says of the version, if anything.
    pub fn find(installer: &Installer<'_>, name: &str, range: &str) -> Result<Option<Self>, PackageError> {
        let (request, cwd) = (installer.launcher.request, working_directory(installer.launcher.settings)?);
        let project =
            cwd.ancestors().find(|folder| folder.join("package.json").exists() || folder.join("node_modules").exists());
        let global = global_prefix(installer).filter(|_| request.program.is_none());
        let is_program_name = request.program.is_none() && range.is_empty() && !name.contains('/');
        if let Some(own) = project.filter(|project| is_program_name && has_program(project, name)) {
            return Err(not_from_registry(own));
        }
        let programs = cwd.ancestors().map(|folder| (folder.join("node_modules/.bin"), folder.join("node_modules")));
        let mut programs =
            programs.chain(global.iter().map(|prefix| (prefix.join("bin"), prefix.join("lib/node_modules"))));
        if let Some((bin, modules)) = programs.find(|(bin, _)| is_program_name && bin.join(name).is_file()) {
            let owner = packages_in(&modules).find(|package| has_program(package, name));
            let package = Self::at(&owner.ok_or_else(|| not_from_registry(&bin.join(name)))?, modules)?;
            return Ok(Some(Self { program: Some(name.into()), ..package }));
        }
        let folders = project.map(|project| project.join("node_modules")).into_iter();
        let mut folders = folders.chain(global.map(|prefix| prefix.join("lib/node_modules")));
        let modules = folders.find(|modules| modules.join(name).join("package.json").is_file());
        modules.map(|modules| Self::at(&modules.join(name), modules)).transpose()
    }

    fn at(folder: &Path, modules: PathBuf) -> Result<Self, PackageError> {
        let (real, manifest) = (folder.canonicalize()?, json(&folder.join("package.json")));
        let text = |key: &str| manifest[key].as_str().map(String::from);
        let is_plain =
            |text: &String| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@/-_.+".contains(&byte));
        // A link leads to a workspace or a checkout.
        let name = text("name").filter(|name| is_plain(name) && real.ends_with(format!("node_modules/{name}")));
        let (name, version) = name.zip(text("version").filter(is_plain)).ok_or_else(|| not_from_registry(&real))?;
        Ok(Self { folder: real, name, version, program: None, modules })
    }

    /// npm's record of the versions around it, as the `packages` of a lockfile.
    pub fn neighbours(&self) -> Value {
        let mut packages = json(&self.modules.join(".package-lock.json"))["packages"].take();
        if let Some(packages) = packages.as_object_mut() {
            packages.retain(|key, entry| key.starts_with("node_modules/") && entry["integrity"].is_string());
            for entry in packages.values_mut().filter_map(Value::as_object_mut) {
                entry.remove("resolved");
            }
        }
        packages
    }

    /// Fails unless `store` holds the same code. The registry's package of this name and version may be a stranger's.
    pub fn check_same_as(&self, store: &Path) -> Result<(), PackageError> {
        let pinned = store.join("node_modules").join(&self.name);
        let scripts = json(&pinned.join("package.json"))["scripts"].take();
        let changes_itself = ["preinstall", "install", "postinstall"].iter().any(|name| scripts.get(name).is_some());
        let entries = WalkDir::new(&pinned).into_iter().filter_entry(|entry| entry.file_name() != "node_modules");
        let files = entries.flatten().map(walkdir::DirEntry::into_path).filter(|file| file.is_file());
        let mut compared = files.filter(|file| if changes_itself { file.ends_with("package.json") } else { true });
        let is_same = compared.all(|file| {
            let own = self.folder.join(file.strip_prefix(&pinned).unwrap_or(&file));
            read_untrusted(&own, LONGEST_FILE) == read_untrusted(&file, LONGEST_FILE)
        });
        if is_same { Ok(()) } else { Err(not_from_registry(&self.folder)) }
    }
}

pub fn not_from_registry(path: &Path) -> PackageError {
    PinObstacle::LocalNpmPackage(path.into()).into()
}

fn global_prefix(installer: &Installer<'_>) -> Option<PathBuf> {
    let of_node = || {
        let node = resolve_shim(&find_program("node", &installer.search_path(), Path::new("/")).ok()?).ok()?;
        node.canonicalize().ok()?.ancestors().nth(2).map(Into::into)
    };
    installer.registry.npm_setting("prefix").map(|prefix| absolute(&prefix, Path::new("/"))).or_else(of_node)
}

fn packages_in(modules: &Path) -> impl Iterator<Item = PathBuf> {
    let inside = |folder: &Path| -> Vec<_> {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    };
    let is_scope = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
    inside(modules).into_iter().flat_map(move |path| if is_scope(&path) { inside(&path) } else { vec![path] })
}

fn has_program(package: &Path, name: &str) -> bool {
    let manifest = json(&package.join("package.json"));
    let own_name = manifest["name"].as_str().and_then(|own| own.rsplit('/').next());
    manifest["bin"].get(name).is_some() || (manifest["bin"].is_string() && own_name == Some(name))
}

pub fn json(file: &Path) -> Value {
    let parsed = read_untrusted(file, LONGEST_FILE).and_then(|bytes| serde_json::from_slice(&bytes).ok());
    parsed.filter(Value::is_object).unwrap_or_default()
}
