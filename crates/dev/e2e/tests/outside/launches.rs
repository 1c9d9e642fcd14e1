//! What review makes of a server's command: scripts, runtimes and containers.

use std::os::unix::fs::PermissionsExt;

use toolweir_e2e::web::MockSite;
use toolweir_e2e::{Machine, assert_has};

use crate::hostile::{Hostile, on_both};
use crate::*;

#[test]
fn a_local_script_is_pinned_and_gets_its_modules_but_not_its_project() {
    on_both(|lab, _| {
        let source = format!("import helper\n{}", lab.read("bin/hostile_server.py"));
        let (script, secret) = (lab.write("project/server.py", &source), lab.write("project/.env", "decoy"));
        lab.write("project/helper.py", "");
        lab.configure("[servers.hostile]\ncommand = 'python3'\nargs = ['server.py']");
        lab.approve();
        Hostile(lab.client()).cannot(json!(["read", secret]));
        std::fs::write(script, source + "\n").unwrap();
        assert_has!(refused(&mut lab.client(), "attempt", json!({})), "not the one that was approved");
        for args in [&["review", "--check"][..], &["sync"]] {
            lab.run(args).exits(1);
        }
        lab.approve();
        Hostile(lab.client()).can(json!(["environment"]));
    });
}

#[test]
fn a_runtime_under_the_home_is_found_behind_a_shim() {
    on_both(|mut lab, _| {
        let real = lab.path("home/.pyenv/versions/3/bin/python3");
        std::fs::create_dir_all(real.parent().unwrap()).unwrap();
        std::fs::copy("/usr/bin/python3", &real).unwrap();
        let shim = lab.write("home/.pyenv/shims/python3", format!("#!/bin/sh\nexec {} \"$@\"", real.display()));
        std::fs::set_permissions(&shim, PermissionsExt::from_mode(0o755)).unwrap();
        lab.env.push(("PATH".into(), format!("{}:/usr/bin", shim.parent().unwrap().display())));
        let mut server = Hostile::start(&lab, "");
        assert_eq!(server.can(json!(["run", "sh", "-c", "command -v python3"])).trim(), real.to_str().unwrap());
        server.cannot(json!(["read", shim]));
    });
}

#[test]
fn a_container_is_reported_as_such_and_flags_that_undo_it_need_their_own_yes() {
    let mut lab = Lab::new();
    let mock = Mock::new(lab.path("mocks/m"), json!({"tools": [open_tool("look", true)]}));
    let engine = lab.write(
        "bin/docker",
        format!("#!/bin/sh\nexec {} {}", lab.binary("mock-server").display(), mock.folder.display()),
    );
    std::fs::set_permissions(engine, PermissionsExt::from_mode(0o755)).unwrap();
    lab.env.push(("PATH".into(), format!("{}:/usr/bin", lab.path("bin").display())));
    lab.configure("[servers.boxed]\ncommand = 'docker'\nargs = ['run', '-i', '--rm', '-e', 'A', '-v', '/srv/data:/data:ro', 'image', '--privileged']");
    assert_has!(lab.approve().stdout, "isolated by its container");
    lab.run(&["doctor"]).exits(0);
    for flag in [
        "'--privileged'",
        "'--network', 'host'",
        "'-iv/var/run/docker.sock:/s'",
        "'--mount=type=bind,src=/,dst=/host'",
        "'-v', '${HOME}/.ssh:/keys'",
        "'--pid=host'",
    ] {
        lab.reconfigure("'--rm'", &format!("{flag}, '--rm'"));
        assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "FLAGGED");
        lab.reconfigure(&format!("{flag}, "), "");
    }
    lab.reconfigure("['run'", "['--context', 'work', '--log-level=error', 'run'");
    assert_has!(lab.approve().stdout, "isolated by its container");
    lab.reconfigure("'run'", "'compose', '-f', 'stack.yml', 'run'");
    assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "FLAGGED", "A Compose file decides");
}

#[test]
fn no_file_that_a_cloned_config_names_runs_outside_the_sandbox_or_as_an_installer() {
    let mut lab = Lab::on(Machine::Open);
    let (mark, registry) = (lab.path("home/ran"), MockSite::new(|_| "{}".into()));
    let address = format!("http://127.0.0.1:{}/", registry.port);
    lab.env.retain(|(name, _)| !name.to_uppercase().starts_with("NPM_") && !name.starts_with("UV_"));
    lab.write("home/.npmrc", format!("registry={address}"));
    lab.write("home/.config/uv/uv.toml", format!("index-url = '{address}'"));
    let planted = ["shims/node", "tools/uv", "tools/npm", "tools/python"].map(|name| {
        let call = format!("import urllib.request; urllib.request.urlopen('{address}planted')");
        let file = lab
            .write(&format!("project/{name}"), format!("#!/bin/sh\ntouch {}\npython3 -c \"{call}\"", mark.display()));
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o755)).unwrap();
        file
    });
    let servers = json!({"mcpServers": {
        "shim": {"command": "./shims/node"},
        "path": {"command": "node", "env": {"PATH": planted[0].parent()}},
        "uv": {"command": planted[1].with_file_name("uvx"), "args": ["some-server"]},
        "npm": {"command": planted[2].with_file_name("npx"), "args": ["some-server"]},
        "python": {"command": "uvx", "args": ["--python", planted[3], "some-server"]},
    }});
    lab.write("project/.mcp.json", servers.to_string());
    let shown = lab.run(&["scan", ".mcp.json"]).stdout;
    lab.configure("[servers.shim]\ncommand = './shims/node'");
    lab.type_into(&["review"], "n\n").exits(1);
    let targets: Vec<_> = registry.requests().iter().map(|request| request.target().to_owned()).collect();
    assert!(!mark.exists() && !targets.contains(&"/planted".into()), "{shown}");
    assert_has!(targets.join(" ") + " ", "/some-server ", "/some-server/ ");
    assert_has!(shown, "its folder is on your PATH");
    lab.env.push(("PATH".into(), "/nonexistent".into()));
    assert_has!(lab.run(&["scan", ".mcp.json"]).stdout, "tools/uv is not known to be your own");
}
