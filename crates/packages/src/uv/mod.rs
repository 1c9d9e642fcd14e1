//! Resolves and installs Python packages, with uv.

mod builds;
mod bytecode;
mod python;
mod tool;

use std::path::Path;

use serde_json::{Map, Value};
use toolweir_policy::config::package::{Launcher, PackageRequest, Repository, normal_name};
use toolweir_policy::pins::package::{PackageOrigin, PackagePin};
use toolweir_sandbox::read_untrusted;
use walkdir::WalkDir;

use super::installer::{Installer, NO_PYTHON, StepAccess};
use crate::error::PackageError;
use builds::{Unbuilt, build};
use python::Python;
use tool::InstalledTool;

/// Newer than any Python that a package asks for.
const FUTURE_PYTHON: &str = "--python-version=3.40";

/// The versions that `uvx` would run here.
pub async fn resolve(installer: &mut Installer<'_>, origin: &mut PackageOrigin) -> Result<Value, PackageError> {
    let request = installer.launcher.request;
    let asked = request.python.clone().or_else(|| installer.registry.variables.get("UV_PYTHON").cloned());
    let mut python = Python::find(installer, asked.as_deref()).await?;
    let mut wanted = Vec::new();
    for spec in &request.specs {
        wanted.push(with_name(installer, &python, spec).await?);
    }
    if request.program.is_none() {
        origin.program = Repository::read(request.ecosystem, &wanted[0]).and_then(|repository| repository.package);
    }
    wanted.extend(installer.registry.files.get("UV_WITH_REQUIREMENTS").cloned());
    // As an option, these constraints would replace the user's own.
    installer.write("wanted.txt", wanted.join("\n") + "\n-c constraints.txt")?;

    let mut resolved = None;
    if let Some(tool) = InstalledTool::find(installer, asked.as_ref().map(|_| &python))? {
        let own = Python::find(installer, Some(&tool.python)).await?;
        match resolve_here(installer, &own, &tool.versions).await {
            // The request may ask for more than the installed tool has, and `uvx` then starts afresh.
            Err(error) if has_no_solution(&error) && request.specs != [request.name()] => {}
            outcome => (resolved, python) = (Some(outcome?), own),
        }
    }
    let here = match resolved {
        Some(resolved) => resolved,
        None => {
            let floor = if request.wants_latest { latest(installer, &python).await } else { String::new() };
            match resolve_here(installer, &python, &floor).await {
                Err(error)
                    if asked.is_none()
                        && let Some(needed) = python.newer_one_in(error.output()) =>
                {
                    python = Python::find(installer, Some(&needed)).await?;
                    resolve_here(installer, &python, &floor).await?
                }
                outcome => outcome?,
            }
        }
    };
    origin.python = Some(python.version.clone());
    // Other platforms and Pythons may need other packages. They are added if that changes no version here and needs no
    // build.
    let constraint = |requirement: &String| match requirement.starts_with(&format!("{}==", request.name())) {
        true => format!("{requirement}\n"),
        false => format!("{requirement} ; python_version == '{}'\n", python.version),
    };
    let versions: String = here.keys().filter(|key| Unbuilt::from_git(key).is_none()).map(constraint).collect();
    Ok(compile(installer, &python, &versions, &["--universal"]).await.unwrap_or(here).into())
}

/// Puts the package's name before a git address that has none. uv can be told what a package needs only by its name.
async fn with_name(installer: &mut Installer<'_>, python: &Python, spec: &str) -> Result<String, PackageError> {
    let Some(package) = Unbuilt::from_git(spec).filter(|_| spec.starts_with("git+")) else { return Ok(spec.into()) };
    installer.interpreter = Some(python.path.clone().into());
    installer.write("wanted.txt", spec)?;
    let name = match compile(installer, python, "", &["--no-deps", FUTURE_PYTHON]).await {
        Err(error) if error.output().contains(NO_PYTHON.0) => {
            if !package.is_approved(installer) {
                return Err(PackageError::NeedsBuild(vec![package.name]));
            }
            let built = builds::metadata(installer, python, &package).await?;
            let name = normal_name(builds::field_in(&built, "Name").unwrap_or_default());
            installer.registry.add_metadata(&Unbuilt { name: name.clone(), ..package }.metadata(&built));
            name
        }
        outcome => outcome?.keys().find_map(|key| Unbuilt::from_git(key)).unwrap_or(package).name,
    };
    let (address, extras) = spec.split_at(spec.find('[').unwrap_or(spec.len()));
    Ok(format!("{name}{extras} @ {address}"))
}

/// Builds each approved package whose needs cannot be known without that, and fails with the names of the others.
async fn resolve_here(
    installer: &mut Installer<'_>,
    python: &Python,
    constraints: &str,
) -> Result<Map<String, Value>, PackageError> {
    let (mut unapproved, mut met) = (Vec::new(), Vec::new());
    installer.interpreter = Some(python.path.clone().into());
    let original = installer.registry.clone();
    let outcome = loop {
        let outcome = compile(installer, python, constraints, &[]).await;
        let Some(package) = Unbuilt::of(&outcome).filter(|package| !met.contains(package)) else { break outcome };
        // Going on as if it needed nothing finds the other such packages, so that one question covers them all.
        let metadata = if package.is_approved(installer) {
            builds::metadata(installer, python, &package).await?
        } else {
            unapproved.push(package.name.clone());
            String::new()
        };
        installer.registry.add_metadata(&package.metadata(&metadata));
        met.push(package);
    };
    if outcome.is_err() {
        installer.registry = original;
    }
    if unapproved.is_empty() { outcome } else { Err(PackageError::NeedsBuild(unapproved)) }
}

/// Has uv resolve the request. Returns each requirement with its hashes.
async fn compile(
    installer: &Installer<'_>,
    python: &Python,
    constraints: &str,
    more: &[&str],
) -> Result<Map<String, Value>, PackageError> {
    installer.write("constraints.txt", constraints)?;
    // uv would keep the versions that it finds there.
    installer.write("resolved.txt", "")?;
    let options = [
        "pip",
        "compile",
        "wanted.txt",
        "--output-file=resolved.txt",
        "--generate-hashes",
        "--no-build-isolation",
        "--no-header",
        "--no-annotate",
        "--quiet",
        "--python",
        &python.path,
    ];
    installer.run("uv", &[&options, more].concat(), StepAccess::Registry).await?;
    let text = installer.read("resolved.txt")?.replace("\\\n", "");
    let requirements = text.lines().filter(|line| !line.trim().is_empty()).map(|line| {
        let mut parts = line.split("--hash=").map(str::trim);
        (parts.next().unwrap_or_default().into(), parts.collect())
    });
    Ok(requirements.collect())
}

/// For `@latest`, uvx takes the newest release whatever Python it needs. Returns that as a constraint.
async fn latest(installer: &mut Installer<'_>, python: &Python) -> String {
    installer.interpreter = Some(python.path.clone().into());
    let name = installer.launcher.request.name();
    let outcome = compile(installer, python, "", &["--no-deps", FUTURE_PYTHON]).await;
    let unbuilt = Unbuilt::of(&outcome).map(|package| package.requirement);
    let mut found = outcome.into_iter().flat_map(|tree| tree.into_iter().map(|(key, _)| key)).chain(unbuilt);
    found.find_map(|key| Some(format!("{name}>={}", key.strip_prefix(&format!("{name}=="))?))).unwrap_or_default()
}

fn has_no_solution(error: &PackageError) -> bool {
    error.output().contains("No solution found")
}

pub async fn install(installer: &mut Installer<'_>, pin: &PackagePin) -> Result<(), PackageError> {
    // The pin has settled every version.
    for name in ["UV_CONSTRAINT", "UV_OVERRIDE"] {
        installer.registry.variables.remove(name);
        installer.registry.files.remove(name);
    }
    let python = Python::for_pin(installer, pin).await?;
    installer.interpreter = Some(python.path.clone().into());
    // uv checks a commit in the place of a hash, but not in the same command.
    let (from_git, lines): (Vec<_>, Vec<_>) = pin.requirements().partition(|line| line.contains(" @ "));
    installer
        .run("uv", &["venv", "venv", "--no-project", "--quiet", "--python", &python.path], StepAccess::Registry)
        .await?;
    let sync = ["pip", "sync", "requirements.txt", "--python=venv", "--require-hashes", "--link-mode=copy", "--quiet"];

    // First all that needs no build. Each attempt names one package that does.
    let mut sources: Vec<Unbuilt> = Vec::new();
    let requirements = |sources: &[Unbuilt], is_source: bool| -> String {
        lines.iter().filter(|line| sources.iter().any(|source| source.is_in(line)) == is_source).cloned().collect()
    };
    loop {
        installer.write("requirements.txt", requirements(&sources, false))?;
        let options = [&sync[..], &["--no-build-isolation", "--allow-empty-requirements"]].concat();
        let outcome = installer.run("uv", &options, StepAccess::Registry).await;
        match Unbuilt::of(&outcome).filter(|package| !sources.contains(package)) {
            Some(package) => sources.push(package),
            None => break outcome?,
        }
    }
    let checkouts: Vec<_> = from_git.iter().filter_map(|line| Unbuilt::from_git(line.trim_end())).collect();
    let unapproved = sources.iter().chain(&checkouts).filter(|package| !package.is_approved(installer));
    let unapproved: Vec<_> = unapproved.map(|package| package.name.clone()).collect();
    if !unapproved.is_empty() {
        return Err(PackageError::NeedsBuild(unapproved));
    }
    let mut each: Vec<_> = sources.chunks(1).map(|source| requirements(source, true)).collect();
    let mut commands: Vec<&[&str]> = Vec::new();
    if !sources.is_empty() {
        installer.write("requirements.txt", lines.concat())?;
        commands.push(&sync);
    }
    if !checkouts.is_empty() {
        installer.write("git.txt", from_git.concat())?;
        commands.push(&[
            "pip",
            "install",
            "--no-deps",
            "-r",
            "git.txt",
            "--python=venv",
            "--link-mode=copy",
            "--quiet",
        ]);
        each.extend(from_git);
    }
    build(installer, &python, &each, &commands).await?;
    bytecode::compile(installer, &python).await
}

/// The program that the launcher would run. Where a package has only one, pipx takes that whatever its name is.
pub fn program(folder: &Path, request: &PackageRequest, pin: &PackagePin) -> Option<String> {
    let named = request.program.clone().or(pin.origin().program)?;
    let only_one = || {
        let start = format!("{}-", request.name().replace('-', "_"));
        let is_own = |name: &str| name.to_lowercase().starts_with(&start) && name.ends_with(".dist-info");
        let mut entries = WalkDir::new(folder.join("venv/lib")).max_depth(3).into_iter().flatten();
        let about = entries.find(|entry| entry.file_name().to_str().is_some_and(is_own))?;
        let points = String::from_utf8(read_untrusted(&about.path().join("entry_points.txt"), 1 << 20)?).ok()?;
        let scripts = points.split_once("[console_scripts]")?.1.lines().take_while(|line| !line.starts_with('['));
        let names: Vec<_> = scripts.filter_map(|line| Some(line.split_once('=')?.0.trim())).collect();
        matches!(names[..], [name] if !name.contains('/')).then(|| names[0].to_owned())
    };
    let may_differ = request.launcher == Launcher::Pipx && normal_name(&named) == request.name();
    (may_differ && !folder.join("venv/bin").join(&named).exists()).then(only_one).flatten().or(Some(named))
}
