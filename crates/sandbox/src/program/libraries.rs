//! Finds the libraries that a server loads from outside its interpreter's folder and its own modules.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::program::runtime::{Runtime, is_system, name_of};

/// How the names of compiled libraries end, and those of the files that a .NET program has beside them.
const ENDINGS: [&str; 6] = [".so", ".dylib", ".jar", ".dll", ".deps.json", ".runtimeconfig.json"];
const MOST_LIBRARIES: usize = 512;

/// A folder above a `bin` that holds one of these is an installation and nothing else: a conda environment, or Go.
const INSTALLATIONS: [&str; 2] = ["conda-meta", "pkg/tool"];

/// The parts of a .NET installation. The same folder holds the user's certificates with their keys.
const DOTNET: [&str; 5] = ["host", "shared", "sdk", "packs", "tools/.store"];

impl Runtime {
    /// Adds the compiled libraries that `program` comes with: those beside it, and those in its `lib`.
    pub fn add_libraries_of(&mut self, program: &Path, home: &Path) {
        let Ok(real) = program.canonicalize() else { return };
        let is_covered = |folder: &&Path| folder.starts_with("/usr") || self.paths.iter().any(|known| folder == known);
        let Some(folder) = real.parent().filter(|folder| !home.starts_with(folder) && !is_system(&real)) else {
            return;
        };
        if folder.ancestors().any(|above| is_covered(&above)) {
            return;
        }
        let prefix = folder.parent().filter(|prefix| folder.ends_with("bin") && !home.starts_with(prefix));
        if let Some(prefix) = prefix.filter(|prefix| INSTALLATIONS.iter().any(|mark| prefix.join(mark).is_dir())) {
            return self.paths.push(prefix.into());
        }
        for folder in [folder, &prefix.unwrap_or(folder).join("lib")] {
            // A link could lead to any file.
            let is_own = |path: &PathBuf| {
                is_library(path)
                    && path.canonicalize().is_ok_and(|real| real.parent() == Some(folder) && is_library(&real))
            };
            let libraries: Vec<_> = entries(folder).filter(is_own).take(MOST_LIBRARIES).collect();
            self.listed.extend((!libraries.is_empty()).then(|| folder.into()));
            self.paths.extend(libraries);
        }
        let is_dotnet_program = real.with_added_extension("runtimeconfig.json").is_file()
            || real.with_extension("runtimeconfig.json").is_file();
        if real.ends_with("dotnet") {
            self.add_dotnet(folder);
        } else if is_dotnet_program || folder.ends_with(".dotnet/tools") {
            let own = ["runtimes", "appsettings.json"].map(|name| folder.join(name));
            self.paths.extend(own.into_iter().filter(|path| !path.is_symlink()));
            self.add_dotnet(&env::var_os("DOTNET_ROOT").map_or_else(|| home.join(".dotnet"), PathBuf::from));
        }
    }

    fn add_dotnet(&mut self, root: &Path) {
        self.paths.extend(DOTNET.map(|part| root.join(part)).into_iter().filter(|part| !part.is_symlink()));
        if root.join("host/fxr").is_dir() {
            self.variables.entry("DOTNET_ROOT".into()).or_insert(root.display().to_string());
        }
    }

    /// Adds the packages that the user has installed under their home, with `pip install --user` or `gem install`.
    pub fn add_users_packages(&mut self, home: &Path) {
        let runs = |start| self.paths.iter().any(|path| name_of(path).is_some_and(|name| name.starts_with(start)));
        let (is_python, is_ruby) = (runs("python"), runs("ruby"));
        if is_python && !self.paths.iter().any(|path| path.join("pyvenv.cfg").is_file()) {
            let base = home.join(".local");
            let versions = entries(&base.join("lib")).map(|version| version.join("site-packages"));
            for packages in versions.filter(|packages| packages.is_dir()) {
                self.paths.push(packages);
                self.variables.insert("PYTHONUSERBASE".into(), base.display().to_string());
            }
        }
        // Their parents hold the login for publishing.
        let gems = [".gem/ruby", ".local/share/gem/ruby"].into_iter().filter(|_| is_ruby).map(|gems| home.join(gems));
        for gems in gems.filter(|gems| gems.is_dir() && !gems.is_symlink()) {
            self.paths.push(gems.clone());
            self.linked.push(gems);
        }
    }
}

fn is_library(path: &Path) -> bool {
    // `libz.so.1.3`
    let name = name_of(path).unwrap_or_default().trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    ENDINGS.iter().any(|ending| name.ends_with(ending)) && path.is_file()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
