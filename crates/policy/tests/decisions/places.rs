//! Writes that name credentials, or code that runs outside the sandbox.

use crate::*;

#[test]
fn a_write_may_not_name_a_protected_place_by_any_spelling() {
    let scene = Scene::new("sandbox.write = ['/home/u', '/p']");
    for arguments in [
        json!({"path": "/home/u/.bashrc"}),
        json!({"text": "~/.SSH/config"}),
        json!({"text": "/p/.envrc"}),
        json!({"edits": [{"targetFile": "a/../.git/hooks/x"}]}),
        json!({"path": ".git/a/../hooks/x"}),
        json!({"paths": ["/p/a", "file:///p/%2Emcp.json"]}),
        json!({"destination": "/p/.git"}),
        json!({"path": format!("/p/{}/.envrc", "a".repeat(8182))}),
        json!({"path": format!("/p/{}/../.envrc", "a".repeat(9000))}),
        json!({"text": "/p/a\n/../.envrc"}),
        json!({"path": "~/.config/autostart/a\n.desktop"}),
        json!({"path": "/link/../../home/u/.bashrc"}),
    ] {
        assert_eq!(scene.call("change", arguments.clone()), "protected-path", "{arguments}");
        assert_eq!(scene.call("look", arguments), "read");
    }
    for arguments in [
        json!({"path": "/p/.bashrc"}),
        json!({"text": ".envrc"}),
        json!({"text": "/p/.envrc/\nmore"}),
        json!({"source": "#!/bin/sh\ncat /p/.envrc"}),
        json!({"source": format!("/p/{}/.envrc", "a".repeat(8183))}),
        json!({"path": "/p/.github"}),
    ] {
        assert_eq!(scene.call("change", arguments.clone()), "ask", "{arguments}");
    }
}

#[test]
fn only_a_grant_by_name_or_a_setting_opens_a_protected_place() {
    let outcome = |lines, path: &str| Scene::new(lines).call("change", json!({"path": path}));
    assert_eq!(outcome("sandbox.write = ['~/.ssh']", "~/.ssh/config"), "ask");
    assert_eq!(outcome("sandbox.write = ['~/.ssh']", "~/.bashrc"), "protected-path");
    assert_eq!(outcome("sandbox.write = ['~/.ssh']", "/link/../home/u/.ssh/config"), "protected-path");
    assert_eq!(outcome("sandbox.write = ['~/.claude']", "~/.claude/settings.json"), "protected-path");
    assert_eq!(outcome("sandbox.write = ['~']\ntools.change.allow_protected_paths = true", "~/.bashrc"), "ask");
    assert_eq!(outcome("", "~/.bashrc"), "ask");
}
