//! Finds the files behind a Python module, a project's entry point, a Node folder or a task's name.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;
use walkdir::WalkDir;

use super::LineState;
use crate::untrusted::read_untrusted;

const LONGEST_MANIFEST: u64 = 1 << 20;
/// The most files of one Python package that are pinned, since each start reads them all.
const MOST_FILES: usize = 512;

/// The source files of the top package that holds `module`, since its `__main__.py` is seldom more than an import.
pub fn python_module(module: &str, line: &LineState) -> Vec<PathBuf> {
    let top = module.split('.').next().filter(|top| !top.is_empty() && !top.contains('/'));
    let search_path = line.env.get("PYTHONPATH").into_iter().flat_map(env::split_paths);
    let project = line
        .project
        .as_ref()
        .and_then(|folder| nearest_folder_with(folder, "pyproject.toml"))
        .or(line.project.as_deref());
    let environment = line.python.as_ref().and_then(|python| python.ancestors().nth(2));
    let environment = environment.filter(|folder| folder.join("pyvenv.cfg").is_file());
    // An editable install leaves the source in the project, where the environment usually lies too.
    let projects = project.into_iter().chain(environment.and_then(Path::parent));
    let environments = project.map(|project| project.join(".venv")).into_iter().chain(environment.map(Into::into));
    let installed = environments.flat_map(|folder| fs::read_dir(folder.join("lib")).into_iter().flatten().flatten());
    let mut folders = std::iter::once(line.cwd.clone())
        .chain(search_path.map(|folder| line.cwd.join(folder)))
        .chain(installed.map(|entry| entry.path().join("site-packages")))
        .chain(projects.flat_map(|project| [project.join("src"), project.into()]));
    folders.find_map(|folder| sources(&folder, top?, module)).unwrap_or_default()
}

fn sources(folder: &Path, top: &str, module: &str) -> Option<Vec<PathBuf>> {
    let own = folder.join(module.replace('.', "/"));
    let entry = [own.join("__main__.py"), own.with_extension("py"), own.join("__init__.py")]
        .into_iter()
        .find(|file| file.is_file())?;
    let files =
        WalkDir::new(folder.join(top)).sort_by_file_name().into_iter().flatten().map(walkdir::DirEntry::into_path);
    let others = files.filter(|file| file.extension().is_some_and(|ending| ending == "py") && file.is_file());
    Some([entry].into_iter().chain(others.take(MOST_FILES)).collect())
}

/// The `pyproject.toml` around `folder`, and what it says that the program `name` runs, as `module:function`.
pub fn python_entry_point(folder: &Path, name: &str) -> Option<(PathBuf, String)> {
    let file = nearest_folder_with(folder, "pyproject.toml")?.join("pyproject.toml");
    let manifest: toml::Value = toml::from_str(&read(&file)?).ok()?;
    let tables = [manifest.get("project"), manifest.get("tool").and_then(|tools| tools.get("poetry"))];
    let entry_point = tables.into_iter().find_map(|table| table?.get("scripts")?.get(name)?.as_str())?;
    Some((file, entry_point.into()))
}

/// The `package.json` or `deno.json` that has a task, and that task's commands.
pub fn task(cwd: &Path, name: &str) -> Option<(PathBuf, Vec<String>)> {
    [("package.json", "scripts"), ("deno.json", "tasks")].into_iter().find_map(|(file, key)| {
        let file = nearest_folder_with(cwd, file)?.join(file);
        let tasks = json(&file)?[key].take();
        tasks.get(name)?;
        let names = [format!("pre{name}"), name.into()];
        Some((file, names.iter().filter_map(|name| tasks[name].as_str().map(Into::into)).collect()))
    })
}

/// The file that Node runs for a folder, or for a path without its ending.
pub fn node_module(path: &Path) -> Option<PathBuf> {
    let main = json(&path.join("package.json")).and_then(|manifest| Some(path.join(manifest["main"].as_str()?)));
    let stems = [path.into()].into_iter().chain(main).chain([path.join("index")]);
    let endings = |stem: PathBuf| ["", ".js", ".ts"].map(|ending| PathBuf::from(format!("{}{ending}", stem.display())));
    stems.flat_map(endings).find(|file| file.is_file() && crate::program::runtime::is_source(file))
}

fn nearest_folder_with<'a>(folder: &'a Path, file: &str) -> Option<&'a Path> {
    folder.ancestors().find(|above| above.join(file).is_file())
}

fn json(file: &Path) -> Option<Value> {
    serde_json::from_str::<Value>(&read(file)?).ok().filter(Value::is_object)
}

fn read(file: &Path) -> Option<String> {
    String::from_utf8(read_untrusted(file, LONGEST_MANIFEST)?).ok()
}
