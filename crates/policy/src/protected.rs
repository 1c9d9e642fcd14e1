//! Places that a broad grant does not cover. A grant of a place's own name does, except where this says never.

use std::path::Path;

use toolweir_wire::Json;

use crate::paths::{Paths, path_arguments, tidied};

/// Credentials, relative to the home directory. They are hidden.
pub const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".password-store",
    ".local/share/keyrings",
    ".pki",
    ".config/op",
    ".1password",
    ".config/sops",
    ".vault-token",
    ".aws",
    ".azure",
    ".config/gcloud",
    ".kube",
    ".docker",
    ".oci",
    ".config/doctl",
    ".config/rclone",
    ".terraform.d",
    ".fly",
    ".netrc",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".config/glab-cli",
    ".pgpass",
    ".my.cnf",
    ".mcp-auth",
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".cargo/credentials.toml",
    ".cargo/credentials",
    ".gem/credentials",
    ".m2/settings.xml",
    ".cache/huggingface/token",
    ".bash_history",
    ".zsh_history",
    ".local/share/fish/fish_history",
    ".psql_history",
    ".Xauthority",
    ".mozilla",
    ".thunderbird",
    ".config/google-chrome",
    ".config/chromium",
    ".config/BraveSoftware",
    ".config/microsoft-edge",
    "snap/firefox",
    "snap/chromium",
    ".var/app",
    "Library/Keychains",
    "Library/Cookies",
    "Library/Safari",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Firefox",
    "Library/Application Support/BraveSoftware",
    "Library/Application Support/Microsoft Edge",
];

/// The same outside the home directory: where agents and daemons keep their sockets.
pub const SYSTEM_CREDENTIALS: &[&str] = &[
    "/run/user",
    "/run/dbus",
    "/run/docker.sock",
    "/run/podman",
    "/run/secrets",
    "/var/run/docker.sock",
    "/tmp/.X11-unix",
    "/etc/shadow",
    "/etc/ssh",
    "/etc/ssl/private",
];

/// Clients' own configs, and Toolweir's usual places, relative to the home directory. No grant ever reaches them.
pub const NEVER: &[&str] = &[
    ".config/toolweir",
    ".local/state/toolweir",
    ".claude.json",
    ".claude",
    ".codex",
    ".gemini",
    ".cursor",
    ".cline",
    ".codeium",
    ".agents",
    ".config/opencode",
    ".config/zed",
    ".config/goose",
    ".config/devin",
    ".config/Claude",
    ".config/Code/User",
    "Library/Application Support/Claude",
    "Library/Application Support/Code/User",
];

/// Clients' configs inside a project. They are hidden, or read-only if git tracks them.
pub const PROJECT_CLIENT_CONFIGS: &[&str] = &[
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
    ".devin/mcp_config.json",
    "opencode.json",
    "opencode.jsonc",
];

/// What runs outside the sandbox, relative to the home directory. It is read-only.
pub const HOME_CODE: &[&str] = &[
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".bashrc.d",
    ".zshenv",
    ".zprofile",
    ".zshrc",
    ".zlogin",
    ".oh-my-zsh",
    ".config/fish",
    ".xprofile",
    ".xinitrc",
    ".pam_environment",
    ".config/environment.d",
    ".config/autostart",
    ".config/systemd",
    ".local/share/systemd",
    ".local/share/applications",
    "Library/LaunchAgents",
    ".gitconfig",
    ".config/git",
    ".vimrc",
    ".vim",
    ".config/nvim",
    ".emacs",
    ".emacs.d",
    ".tmux.conf",
    "bin",
    ".local/bin",
    ".local/lib",
    ".cargo/bin",
    ".cargo/config.toml",
    ".nvm",
    ".pyenv",
    ".asdf",
    ".nodenv",
    ".rye",
    ".proto",
    ".volta",
    ".local/share/fnm",
    ".local/share/mise",
    ".config/uv",
    ".local/share/uv",
];

/// The same inside a project.
pub const PROJECT_CODE: &[&str] = &[
    ".git/hooks",
    ".git/config",
    ".git/config.worktree",
    ".git/commondir",
    ".git/modules",
    ".githooks",
    ".husky",
    ".envrc",
    ".vscode/tasks.json",
    ".vscode/settings.json",
    ".vscode/launch.json",
    ".idea/workspace.xml",
    ".zed/tasks.json",
    ".claude/hooks",
    ".codex/hooks.json",
    ".cursor/hooks.json",
    ".windsurf/hooks.json",
    ".github/hooks",
    ".opencode",
];

/// The protected place that a writing call's arguments name, unless a write grant names it too.
///
/// The sandbox masks the places that exist. This covers those that do not yet, and modes without mounts.
pub(crate) fn named_in(arguments: Json<'_>, write_grants: &[String], paths: &Paths) -> Option<&'static str> {
    let granted: Vec<_> = write_grants.iter().map(|grant| paths.real(grant).unwrap_or_else(|| grant.into())).collect();
    path_arguments(arguments, true).into_iter().find_map(|text| {
        let (written, real) = (tidied(Path::new(&text)), paths.readings(&text));
        let place = real.iter().flatten().chain([&written]).find_map(|path| place_of(path, &paths.home))?;
        let is_granted = |grant: &Path| {
            real.iter().all(|real| real.as_ref().unwrap_or(&written).starts_with(grant))
                && place_of(grant, &paths.home).is_some()
        };
        (NEVER.contains(&place) || !granted.iter().any(|grant| is_granted(grant))).then_some(place)
    })
}

fn place_of(path: &Path, home: &Path) -> Option<&'static str> {
    // File systems that ignore case are common, and macOS has one by default.
    let folded = |path: &Path| format!("/{}/", path.to_string_lossy().to_lowercase().trim_matches('/'));
    let (path, home) = (folded(path), folded(home));
    let in_home = path.strip_prefix(&home).or(path.strip_prefix("/~/"));
    let mut of_home = NEVER.iter().chain(CREDENTIALS).chain(HOME_CODE);
    let of_home =
        of_home.find(|place| in_home.is_some_and(|rest| rest.starts_with(&format!("{}/", place.to_lowercase()))));
    // Moving a folder into one of these places would bring its files along.
    let holds_one = |place: &str| {
        place.split_once('/').is_some_and(|(folder, _)| folder != ".github" && path.ends_with(&format!("/{folder}/")))
    };
    of_home
        .or_else(|| {
            PROJECT_CODE
                .iter()
                .chain(PROJECT_CLIENT_CONFIGS)
                .find(|place| path.contains(&format!("/{place}/")) || holds_one(place))
        })
        .copied()
}
