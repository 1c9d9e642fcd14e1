//! Starts a stdio server and joins its pipes to a link.

use std::collections::BTreeMap;
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::task::spawn_local;
use toolweir_policy::catalog::Server;
use toolweir_policy::launch;
use toolweir_sandbox::{Plan, Running};
use toolweir_wire::Capabilities;

use super::StartError;
use super::link::{Link, Listener, Phase};
use crate::diagnostics::say;
use crate::pipe::{Outbox, read_lines};

/// What every server gets of the gateway's environment. The rest may hold the user's keys.
const HARMLESS: [&str; 9] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "SHELL"];

const STDERR_KEPT: usize = 4096;

pub async fn start(
    server: &Server,
    capabilities: Capabilities,
    listener: Listener,
    shows_stderr: bool,
) -> Result<Rc<Link>, StartError> {
    let Running { stdin, stdout, stderr, mut keeper } =
        toolweir_sandbox::spawn(&plan(server)?).await.map_err(|error| StartError::Launch(error.to_string()))?;
    let (outbox, outflow) = Outbox::new();
    let link = Link::new(outbox, capabilities, listener);
    let draining = spawn_local(drain(stderr, link.clone(), shows_stderr.then(|| server.name.clone())));
    let mut writer = spawn_local(outflow.write_lines(stdin));
    let mut reader = spawn_local({
        let link = link.clone();
        async move { read_lines(stdout, None, |frame| link.receive(frame)).await }
    });
    let supervised = link.clone();
    spawn_local(async move {
        tokio::select! {
            _ = &mut reader => {}
            // An answer may still be on its way from a server that has closed its input.
            _ = &mut writer => drop(tokio::time::timeout(std::time::Duration::from_millis(200), &mut reader).await),
            () = supervised.reached(Phase::Closed) => {}
        }
        supervised.enter(Phase::Closed);
        writer.abort();
        let status = keeper.stop().await;
        reader.abort();
        let _ = tokio::time::timeout(std::time::Duration::from_millis(200), draining).await;
        status.iter().for_each(|status| supervised.last_words.borrow_mut().push_str(&format!("({status})")));
        supervised.enter(Phase::Ended);
    });
    Ok(link)
}

async fn drain(mut stderr: ChildStderr, link: Rc<Link>, shown_as: Option<String>) {
    let mut chunk = Vec::with_capacity(STDERR_KEPT);
    while let Ok(1..) = stderr.read_buf(&mut chunk).await {
        let text = String::from_utf8_lossy(&chunk);
        if let Some(name) = &shown_as {
            text.lines().take(64).for_each(|line| say(&format!("[{name}] {line}")));
        }
        {
            let mut kept = link.last_words.borrow_mut();
            kept.push_str(&text);
            let excess = kept.ceil_char_boundary(kept.len().saturating_sub(STDERR_KEPT));
            kept.drain(..excess);
        }
        chunk.clear();
        tokio::task::yield_now().await;
    }
}

fn plan(server: &Server) -> Result<Plan, StartError> {
    let settings = &server.settings;
    let command = settings
        .command
        .as_ref()
        .ok_or_else(|| StartError::Launch("this version cannot reach a server by `url`".into()))?;
    let expand = |text: &String| launch::expand(text, |name| env::var(name).ok()).map_err(StartError::Variable);
    let mut env: BTreeMap<_, _> =
        HARMLESS.iter().filter_map(|&name| Some((name.into(), env::var(name).ok()?))).collect();
    // Without it, Python servers word some definitions differently at each start.
    env.insert("PYTHONHASHSEED".into(), "0".into());
    for (name, value) in &settings.env {
        env.insert(name.clone(), expand(value)?);
    }
    let here =
        env::current_dir().map_err(|error| StartError::Launch(format!("the working directory is gone: {error}")))?;
    let cwd = settings.cwd.as_ref().map(expand).transpose()?.map_or_else(|| here.clone(), |cwd| here.join(cwd));
    let program = find_program(&expand(command)?, env.get("PATH").map_or("", String::as_str), &cwd)?;
    Ok(Plan { program, args: settings.args.iter().map(expand).collect::<Result<_, _>>()?, env, cwd })
}

fn find_program(command: &str, search_path: &str, cwd: &Path) -> Result<PathBuf, StartError> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    // A relative entry in PATH would let a cloned repository supply the program.
    let candidates: Vec<_> = if command.contains('/') {
        vec![cwd.join(command)]
    } else {
        env::split_paths(search_path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(command)).collect()
    };
    candidates.into_iter().find(is_program).ok_or_else(|| StartError::NotFound(command.into()))
}
