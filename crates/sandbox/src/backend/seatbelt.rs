//! Writes the profile that macOS's `sandbox-exec` enforces. A later line overrides an earlier one.

use std::fmt::Write;
use std::path::Path;

use toolweir_policy::hosts::HostGrant;
use toolweir_policy::protected::{Protection, all_names};

use crate::spec::{FileAccess, FileView, PathRule, RuleOrigin, hidden};
use crate::untrusted;

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// No Keychain, no Launch Services, no `trustd` and no name lookups: each would act outside the sandbox.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow file-read-metadata)
(allow file-read* (literal "/") (subpath "/System") (subpath "/Library/Frameworks") (subpath "/Library/Developer/CommandLineTools") (subpath "/private/var/db/timezone") (subpath "/private/var/db/dyld") (subpath "/dev/fd"))
(deny file-read* (subpath "/System/Volumes/Data"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.notification_center") (global-name "com.apple.system.logger") (global-name "com.apple.logd"))
"#;

/// The server may connect to `proxy_port`, and to the fixed loopback ports among `grants`.
pub fn profile(view: &FileView, grants: &[HostGrant], proxy_port: Option<u16>) -> String {
    let mut profile = BASE.to_owned();
    for rule in &view.rules {
        let path = quoted(&rule.path);
        let _ = match rule.access {
            FileAccess::Lookup | FileAccess::List => writeln!(profile, "(allow file-read-data (literal {path}))"),
            FileAccess::Read if rule.origin == RuleOrigin::Grant => {
                writeln!(profile, "(allow file-read* (subpath {path}))")
            }
            FileAccess::Read => {
                writeln!(profile, "(allow file-read* (subpath {path}))\n(deny file-write* (subpath {path}))")
            }
            FileAccess::Write => writeln!(profile, "(allow file-read* file-write* (subpath {path}))"),
        };
        if rule.origin != RuleOrigin::Private {
            profile.extend(denials(view, rule).into_iter().map(|line| line + "\n"));
        }
    }
    for port in
        proxy_port.into_iter().chain(grants.iter().filter(|grant| grant.is_loopback()).flat_map(HostGrant::fixed_ports))
    {
        let _ = writeln!(profile, "(allow network-outbound (remote tcp \"localhost:{port}\"))");
    }
    profile
}

/// Closes the protected places below a rule's path. Seatbelt cannot ask, so a change to one fails.
fn denials(view: &FileView, rule: &PathRule) -> Vec<String> {
    let operations = |kind| if kind == Protection::Code { "file-write*" } else { "file-read* file-write*" };
    // A folder that can be neither unlinked nor made cannot be renamed, and so cannot take a place elsewhere or bring
    // one.
    let pinned = |filter: &str| format!("(deny file-write-create file-write-unlink {filter})");
    let mut lines = Vec::new();
    for place in view.protected.iter().filter(|place| place.path != rule.path && place.path.starts_with(&rule.path)) {
        lines.push(format!("(deny {} (subpath {}))", operations(place.kind), quoted(&place.path)));
        let folders = place.path.ancestors().skip(1).take_while(|folder| *folder != rule.path);
        lines.extend(folders.map(|folder| pinned(&format!("(literal {})", quoted(folder)))));
    }
    if rule.origin != RuleOrigin::Grant || !rule.path.is_dir() {
        return lines;
    }
    let below = |name: &str, rest: &str| {
        let (folder, name) = (rule.path.to_string_lossy(), regex::escape(name));
        let pattern = format!("^{}(/.*)?/{name}{rest}", regex::escape(folder.trim_end_matches('/')));
        format!("(regex {})", quoted(Path::new(&pattern)))
    };
    lines.push(format!("(deny file-write-unlink (literal {}))", quoted(&rule.path)));
    lines.push(format!("(deny file-write* {})", below(".git/modules", "(/|$)")));
    for (name, kind) in all_names() {
        lines.push(format!("(deny {} {})", operations(kind), below(name, "(/|$)")));
        lines.extend(name.match_indices('/').map(|(end, _)| pinned(&below(&name[..end], "$"))));
        let file = rule.path.join(name);
        let content =
            (kind > Protection::Code).then(|| untrusted::read_untrusted(&file, hidden::SHOWN_BYTES)).flatten();
        if content.is_some_and(|content| hidden::may_show(&file, kind, &content)) {
            lines.push(format!("(allow file-read* (literal {}))", quoted(&file)));
        }
    }
    lines
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use toolweir_store::Places;

    use super::*;
    use crate::backend::Backend;
    use crate::spec::{PathGrant, SandboxPaths};

    fn profile_with_home_granted(name: &str) -> (String, String) {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap().join(name);
        fs::create_dir_all(home.join("project/.git")).unwrap();
        let places = Places {
            config: home.join("own/toolweir.toml"),
            lock: home.join("own/toolweir.lock"),
            state: home.join("state"),
            home: home.clone(),
        };
        let paths = SandboxPaths {
            grants: Vec::from_iter(PathGrant::new(home.clone(), FileAccess::Write)),
            ..Default::default()
        };
        let view = FileView::new(&paths, &home, &places, Backend::Seatbelt.guarantees()).unwrap();
        let grants = ["localhost:5432", "api.example:8443"].map(|grant| grant.parse().unwrap());
        (profile(&view, &grants, Some(4000)), home.display().to_string())
    }

    #[test]
    fn masks_follow_the_grant_even_for_places_that_do_not_exist_yet() {
        let (profile, home) = profile_with_home_granted("home");
        let granted = profile.find(&format!("(allow file-read* file-write* (subpath \"{home}\"))")).unwrap();
        for mask in [
            "file-read* file-write* (subpath \"~/.ssh",
            "file-read* file-write* (subpath \"~/own/toolweir.lock",
            "file-read* file-write* (subpath \"~/state",
            "file-write* (subpath \"~/.zshrc",
        ] {
            assert!(
                profile.find(&format!("(deny {}\"))", mask.replace('~', &home))) > Some(granted),
                "{mask} in {profile}"
            );
        }
        assert!(profile.find(r#"(/.*)?/\\.git/hooks(/|$)"))"#) > Some(granted), "{profile}");
        assert!(profile.starts_with("(version 1)\n(deny default)\n"));
    }

    #[test]
    fn the_network_is_the_proxy_and_granted_loopback_ports() {
        let (profile, _) = profile_with_home_granted("home");
        let network: Vec<_> = profile.lines().filter(|line| line.contains("network")).collect();
        assert_eq!(
            network,
            [
                "(allow network-outbound (remote tcp \"localhost:4000\"))",
                "(allow network-outbound (remote tcp \"localhost:5432\"))"
            ]
        );
        assert!(!profile.contains("mDNSResponder") && !profile.contains("SecurityServer"));
    }

    #[test]
    fn a_path_cannot_end_its_string() {
        let (profile, _) = profile_with_home_granted(r#"a\")) (allow default) ("#);
        assert!(profile.contains(r#"a\\\")) (allow default) ("#) && !profile.contains(r#"a\")) (allow"#));
    }
}
