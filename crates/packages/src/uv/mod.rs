//! Resolves and installs Python packages, with uv.

mod builds;
mod bytecode;
mod python;
mod tool;

use serde_json::{Map, Value};
use toolweir_policy::pins::package::{PackageOrigin, PackagePin};

use super::installer::{Installer, StepAccess};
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
    // As an option, these constraints would replace the user's own.
    installer.write("wanted.txt", request.specs.join("\n") + "\n-c constraints.txt")?;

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
    let versions: String = here.keys().map(constraint).collect();
    Ok(compile(installer, &python, &versions, &["--universal"]).await.unwrap_or(here).into())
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
            format!("Name: {}\nVersion: {}", package.name, package.version)
        };
        installer.registry.add_metadata(&metadata);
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
    let unbuilt = Unbuilt::of(&outcome).map(|package| format!("{}=={}", package.name, package.version));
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
    let lines: Vec<_> = pin.requirements().collect();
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
    let unapproved = sources.iter().filter(|package| !package.is_approved(installer));
    let unapproved: Vec<_> = unapproved.map(|package| package.name.clone()).collect();
    if !unapproved.is_empty() {
        return Err(PackageError::NeedsBuild(unapproved));
    }
    if !sources.is_empty() {
        installer.write("requirements.txt", lines.concat())?;
        let each: Vec<_> = sources.chunks(1).map(|source| requirements(source, true)).collect();
        build(installer, &python, &each, &sync).await?;
    }
    bytecode::compile(installer, &python).await
}
