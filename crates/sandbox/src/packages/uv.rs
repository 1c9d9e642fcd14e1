//! Resolves and installs Python packages, with uv.

use std::fs;
use std::path::PathBuf;

use serde_json::{Map, Value};
use tokio::process::Command;
use toolweir_policy::package::{PackagePin, Request};

use super::installer::{Installer, Reach};
use crate::LaunchError;
use crate::installed::is_installed;
use crate::runtime::unshimmed;

pub async fn resolve(installer: &Installer<'_>, request: &Request) -> Result<Value, LaunchError> {
    let python = find_python(installer, request.python.as_deref()).await?;
    installer.write("wanted.txt", request.specs.join("\n"))?;
    let options = [
        "pip",
        "compile",
        "wanted.txt",
        "--output-file=resolved.txt",
        "--universal",
        "--generate-hashes",
        "--no-header",
        "--no-annotate",
        "--quiet",
        "--python",
        &python,
    ];
    run_without_builds(installer, &options).await?;
    let mut tree = Map::new();
    for requirement in fs::read_to_string(installer.folder.join("resolved.txt"))?
        .replace("\\\n", "")
        .lines()
        .filter(|line| !line.trim().is_empty())
    {
        let mut parts = requirement.split("--hash=").map(str::trim);
        tree.insert(parts.next().unwrap_or_default().into(), parts.collect());
    }
    Ok(tree.into())
}

pub async fn install(installer: &Installer<'_>, pin: &PackagePin) -> Result<(), LaunchError> {
    let python = find_python(installer, pin.python.as_deref()).await?;
    let requirements = pin.tree.json().members().map(|(requirement, hashes)| {
        let hashes: String = hashes.items().filter_map(|hash| Some(format!(" --hash={}", hash.as_str()?))).collect();
        format!("{}{hashes}\n", requirement.as_str().unwrap_or_default())
    });
    installer.write("requirements.txt", requirements.collect::<String>())?;
    installer.run("uv", &["venv", "venv", "--no-project", "--quiet", "--python", &python], Reach::Registry).await?;
    run_without_builds(
        installer,
        &[
            "pip",
            "sync",
            "requirements.txt",
            "--python=venv",
            "--require-hashes",
            "--compile-bytecode",
            "--link-mode=copy",
            "--quiet",
        ],
    )
    .await
}

/// Building a source distribution runs its code, so only approved packages may be built.
async fn run_without_builds(installer: &Installer<'_>, options: &[&str]) -> Result<(), LaunchError> {
    let approved = installer.settings.install_scripts.iter().flat_map(|package| ["--no-binary", package]);
    let args: Vec<_> = options.iter().copied().chain(["--only-binary", ":all:"]).chain(approved).collect();
    installer.run("uv", &args, Reach::Registry).await
}

async fn find_python(installer: &Installer<'_>, version: Option<&str>) -> Result<String, LaunchError> {
    // uv runs the interpreter to learn about it.
    if let Some(path) = version.filter(|version| version.contains('/') && !is_installed(version.as_ref())) {
        return Err(LaunchError::Unpinnable(format!(
            "`--python {path}` would run outside the sandbox. Give a version, or see that its folder is on your PATH"
        )));
    }
    let answer = Command::new(installer.tool("uv")?)
        .args(["python", "find", "--system", "--no-project", "--"])
        .arg(version.unwrap_or(">=3.10"))
        .current_dir("/")
        .output()
        .await?;
    if !answer.status.success() {
        return Err(LaunchError::Installer {
            step: "finding Python (`uv python install` gets one)".into(),
            output: String::from_utf8_lossy(&answer.stderr).into(),
        });
    }
    let python = unshimmed(&PathBuf::from(String::from_utf8_lossy(&answer.stdout).trim()))?.canonicalize()?;
    Ok(installer.interpreter.get_or_init(|| python).display().to_string())
}
