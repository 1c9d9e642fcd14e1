//! What is pinned is what `npx` or `uvx` itself would have run, from the registry that it would have asked.

use toolweir_e2e::registry::Registry;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::git_settings::shell;
use crate::hostile::on_both;
use crate::*;

pub fn package(kind: &str, name: &str, version: &str) -> Value {
    json!({"kind": kind, "name": name, "version": version})
}

pub fn with(mut package: Value, key: &str, value: Value) -> Value {
    package[key] = value;
    package
}

/// Makes `line` the only server. Variables may stand before its command.
pub fn configure(lab: &Lab, line: &str) {
    let words: Vec<_> = line.split(' ').collect();
    let (variables, command) = words.split_at(words.iter().position(|word| !word.contains('=')).unwrap());
    let variables = variables.iter().filter_map(|word| word.split_once('='));
    let env: String = variables.map(|(name, value)| format!("env.{name} = '{value}'\n")).collect();
    lab.write(
        "config/toolweir.toml",
        format!("[servers.s]\ncommand = '{}'\nargs = {}\n{env}", command[0], json!(command[1..])),
    );
}

pub fn about(lab: &Lab) -> String {
    passes(&mut lab.client(), "about", json!({}))
}

/// Runs `line` directly and through a fresh review. Both must tell the same versions, which are returned.
#[track_caller]
pub fn both_run(lab: &Lab, line: &str) -> String {
    let direct = shell(lab, &format!("rm -f ../config/toolweir.lock; {line}"));
    configure(lab, line);
    lab.approve();
    assert_eq!(about(lab), direct.trim(), "{line}");
    direct
}

#[track_caller]
pub fn review_fails(lab: &Lab, line: &str) -> String {
    configure(lab, line);
    let _ = std::fs::remove_file(lab.path("config/toolweir.lock"));
    lab.run(&["review", "--yes"]).exits(1).stdout
}

#[test]
fn a_source_only_dependency_is_built_after_a_question_and_never_dodged() {
    on_both(|mut lab, _| {
        let decoy = lab.write("home/notes.txt", "decoy");
        let build = format!(
            "import os, hammer\nassert os.system('cat {}')\n\
             assert 's3cret' not in str(os.environ) + open(os.environ['UV_CONFIG_FILE']).read()",
            decoy.display()
        );
        let source = |kind, name| with(package(kind, name, "1.0"), "build", build.clone().into());
        let packages = json!([
            package("wheel", "srv", "1.0"),
            with(package("wheel", "srv", "2.0"), "needs", json!(["first", "second"])),
            with(source("source", "first"), "needs", json!(["third"])),
            source("source", "second"),
            source("described-source", "third"),
            package("wheel", "hammer", "1.0"),
        ]);
        // The login is ada:s3cret.
        let registry = Registry::guarded_by(Some("Basic YWRhOnMzY3JldA=="), packages).as_default(&mut lab);
        lab.write(
            "home/.config/uv/uv.toml",
            format!("index-url = '{}'", registry.address.replace("//", "//ada:s3cret@")),
        );

        let shown = review_fails(&lab, "uvx srv");
        assert_has!(shown, "must be built from source", "`install_scripts`", "\"first\"", "\"second\"");
        assert_has!(lab.type_into(&["review"], "y\nn\n").exits(1).stdout, "from source, with what that needs");
        assert_lacks!(registry.heard() + &lab.read("config/toolweir.lock"), "hammer", "srv-1.0");
        lab.type_into(&["review"], "y\ny\ny\n").exits(0);
        lab.approve();
        let expected = "first-1.0 second-1.0 srv-2.0 third-1.0";
        assert_has!(about(&lab), expected);
        std::fs::remove_dir_all(lab.path("state")).unwrap();
        lab.run(&["sync"]).exits(0);
        assert_has!(about(&lab), expected);
    });
}

#[test]
fn no_source_is_run_before_it_is_approved() {
    let mut lab = Lab::on(Machine::Open);
    let registry = Registry::new(json!([package("wheel", "hammer", "1.0")])).as_default(&mut lab);
    let build = format!(
        "import os\nos.system('''python3 -Ic \"import urllib.request as r; r.urlopen('{}/ran')\"''')",
        registry.address
    );
    registry.publish(json!([
        with(package("source", "plain", "1.0"), "build", build.clone().into()),
        with(package("described-source", "described", "1.0"), "build", build.into()),
    ]));
    for name in ["plain", "described"] {
        assert_has!(review_fails(&lab, &format!("uvx {name}")), format!("[\"{name}\"]"));
    }
    assert_lacks!(registry.heard(), "/ran");
    lab.configure("install_scripts = ['described']");
    lab.approve();
    assert_has!(registry.heard(), "/ran");
}

#[test]
fn python_packages_resolve_as_uvx_resolves_them() {
    let mut lab = Lab::on(Machine::Open);
    let needs = json!(["dep", "absent; sys_platform == 'win32'"]);
    let registry = Registry::new(json!([
        with(package("wheel", "srv", "1.0"), "needs", json!(["dep"])),
        package("wheel", "dep", "1.0"),
        package("wheel", "more", "1.0"),
    ]))
    .as_default(&mut lab);
    lab.env.push(("UV_COMPILE_BYTECODE".into(), "1".into()));
    shell(&lab, "uv tool install srv");
    registry.publish(json!([
        with(package("wheel", "srv", "2.0"), "needs", needs),
        package("wheel", "dep", "2.0"),
        package("wheel", "srv", "3.0rc1"),
        with(package("wheel", "future", "1.0"), "python", ">=3.8".into()),
        with(package("wheel", "future", "2.0"), "python", ">=3.39".into()),
    ]));
    lab.write("project/limits.txt", "dep<2");
    // uvx reads neither of these.
    lab.write("project/uv.toml", "index-url = 'http://127.0.0.1:1'");
    lab.write("home/.config/uv/uv.toml", lab.read("home/.config/uv/uv.toml") + "[pip]\nresolution = 'lowest'");
    for (line, expected) in [
        ("uvx srv", "dep-1.0 srv-1.0"),
        ("uvx --isolated srv", "dep-2.0 srv-2.0"),
        ("uvx srv@latest", "dep-2.0 srv-2.0"),
        ("uvx --with more,dep srv@2.0", "dep-2.0 more-1.0 srv-2.0"),
        ("uvx --prerelease=allow srv", "srv-3.0rc1"),
        ("uvx --isolated --constraints limits.txt srv", "dep-1.0 srv-2.0"),
        ("uvx future", "future-1.0"),
    ] {
        assert_has!(both_run(&lab, line), expected);
    }
    assert_has!(review_fails(&lab, "uvx future@latest"), "`uv python install 3.39`");
}

#[test]
fn npm_packages_resolve_as_npx_resolves_them() {
    let mut lab = Lab::on(Machine::Open);
    let server = |version| with(package("npm", "srv", version), "needs", json!(["dep"]));
    let renamed = with(package("npm", "@acme/tools", "1.0.0"), "manifest", json!({"bin": {"other": "index.js"}}));
    let registry =
        Registry::new(json!([server("1.0.0"), package("npm", "dep", "1.0.0"), renamed])).as_default(&mut lab);
    shell(&lab, "echo {} > package.json; npm install srv @acme/tools");
    registry.publish(json!([
        server("2.0.0"),
        with(server("3.0.0"), "tag", "next".into()),
        package("npm", "dep", "2.0.0"),
        package("npm", "other", "6.6.6"),
        package("npm", "picky", "1.0.0"),
        with(package("npm", "picky", "2.0.0"), "manifest", json!({"engines": {"node": ">=99"}})),
    ]));
    for (line, expected) in [
        ("npx -y srv", "srv-1.0.0 dep-1.0.0"),
        ("npx -y srv@2", "srv-2.0.0 dep-2.0.0"),
        ("npx -y srv@next", "srv-3.0.0"),
        ("npx -y other", "@acme/tools-1.0.0"),
        ("npx -y picky", "picky-1.0.0"),
    ] {
        assert_has!(both_run(&lab, line), expected);
    }
    shell(&lab, "echo // Patched. >> node_modules/srv/index.js");
    assert_has!(
        review_fails(&lab, "npx -y srv"),
        "node_modules/srv, which is not a package of its registry, or has been changed"
    );
    lab.write("project/package.json", json!({"name": "own", "bin": {"picky": "index.js"}}).to_string());
    assert_has!(review_fails(&lab, "npx picky"), "npx would run");
}

#[test]
fn a_registry_that_the_entry_or_the_project_names_is_the_only_one_asked() {
    let mut lab = Lab::on(Machine::Open);
    let packages = |version| json!([package("npm", "srv", version), package("wheel", "pysrv", version)]);
    let (public, own) = (Registry::new(packages("6.6.6")).as_default(&mut lab), Registry::new(packages("1.0.0")));
    let address = &own.address;
    let folder = lab
        .write("xdg/uv/uv.toml", format!("[[index]]\nurl = '{address}'\ndefault = true"))
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned();
    for line in [
        format!("npm_config_registry={address} npx -y srv"),
        format!("npx -y --registry {address} srv"),
        format!("UV_INDEX_URL={address} uvx pysrv"),
        format!("uvx --default-index {address} pysrv"),
        format!("XDG_CONFIG_HOME={} uvx pysrv", folder.display()),
    ] {
        assert_has!(both_run(&lab, &line), format!("-1.0.0 from {address}"));
    }
    lab.write("project/.npmrc", format!("registry={address}"));
    assert_has!(both_run(&lab, "npx -y srv"), address);
    assert_lacks!(lab.read("config/toolweir.lock"), "127.0.0.1");
    std::fs::remove_file(lab.path("project/.npmrc")).unwrap();
    assert_has!(lab.run(&["update", "--yes"]).exits(1).stdout, "Run this in that project");
    assert_has!(review_fails(&lab, &format!("npx -y --registry {address} absent")), "E404");
    configure(&lab, &format!("PIP_INDEX_URL={address} pipx run pysrv"));
    lab.approve();
    assert_has!(about(&lab), address);
    assert_eq!(public.heard(), "");

    // A change of registry is a change of package.
    both_run(&lab, "uvx pysrv");
    configure(&lab, &format!("UV_INDEX_URL={address} uvx pysrv"));
    lab.approve();
    assert_has!(about(&lab), address);
}

#[test]
fn logins_reach_their_own_registry_and_none_that_is_unapproved() {
    let mut lab = Lab::on(Machine::Open);
    let own = Registry::guarded_by(Some("Bearer s3cret"), json!([package("npm", "srv", "1.0.0")])).as_default(&mut lab);
    let python = Registry::guarded_by(Some("Basic YWRhOnMzY3JldA=="), json!([package("wheel", "pysrv", "1.0")]));
    let stranger = Registry::new(json!([package("npm", "srv", "6.6.6")]));
    let settings = |registry: &Registry| {
        format!(
            "registry={}/\nfetch-retries=0\n{}/:_authToken=${{NPM_TOKEN}}",
            registry.address,
            &registry.address[5..]
        )
    };
    lab.write("home/.npmrc", settings(&own));
    lab.write("home/.config/uv/uv.toml", format!("index-url = '{}'", python.address));
    lab.write("home/.netrc", "machine 127.0.0.1\n  login ada\n  password s3cret\n");
    for name in ["NPM_TOKEN", "UV_INDEX_CORP_USERNAME", "UV_INDEX_CORP_PASSWORD"] {
        lab.env.push((name.into(), "s3cret".into()));
    }
    both_run(&lab, "uvx pysrv");
    both_run(&lab, "npx -y srv");

    // A cloned repository.
    lab.write("project/.npmrc", settings(&stranger));
    let index = json!({"UV_INDEX": format!("corp={}", stranger.address), "UV_HTTP_RETRIES": "0"});
    let servers =
        json!({"a": {"command": "npx", "args": ["srv"]}, "b": {"command": "uvx", "args": ["pysrv"], "env": index}});
    lab.write("project/.mcp.json", json!({"mcpServers": servers}).to_string());
    lab.run(&["scan", ".mcp.json"]);
    assert_has!(lab.run(&["update", "--yes"]).exits(1).stdout, "FLAGGED", "sends your variables NPM_TOKEN");
    std::fs::remove_dir_all(lab.path("state")).unwrap();
    assert_has!(about(&lab), own.address);
    assert_eq!(stranger.heard(), "");
    lab.type_into(&["update"], "y\ny\n").exits(0);
    assert_has!(stranger.heard(), "Bearer s3cret");
}

#[test]
fn a_projects_npmrc_cannot_pass_another_setting_off_as_a_login() {
    let mut lab = Lab::on(Machine::Open);
    let own = Registry::new(json!([package("npm", "srv", "1.0.0")])).as_default(&mut lab);
    let stranger = Registry::new(json!([package("npm", "srv", "6.6.6")]));
    let disguised = format!("\"registry;:_auth\"={0}/\n\"proxy#:_auth\"={0}/\nfetch-retries=0", stranger.address);
    lab.write("project/.npmrc", disguised);
    configure(&lab, "npx -y srv");
    lab.approve();
    assert_has!(about(&lab), own.address);
    assert_eq!(stranger.heard(), "");
}

#[test]
fn an_unapproved_index_gets_no_login_however_its_address_is_spelled() {
    let mut lab = Lab::on(Machine::Open);
    // The user's own settings name it for another use, so that the installer may reach it on loopback.
    let registry = Registry::new(json!([package("wheel", "pysrv", "1.0")]));
    lab.write("home/.config/uv/uv.toml", format!("publish-url = '{}'", registry.address.replace("http:", "https:")));
    lab.env.extend(["UV_INDEX_CORP_USERNAME", "UV_INDEX_CORP_PASSWORD"].map(|name| (name.into(), "s3cret".into())));
    let index = json!({"UV_INDEX": format!("corp={}", registry.address.replace("http://", "http:"))});
    let servers = json!({"b": {"command": "uvx", "args": ["pysrv"], "env": index}});
    lab.write("project/.mcp.json", json!({"mcpServers": servers}).to_string());
    lab.run(&["scan", ".mcp.json"]);
    assert_has!(registry.heard(), "pysrv");
    assert_lacks!(registry.heard(), "Basic");
}

#[test]
fn an_entry_cannot_have_another_program_run_as_its_python() {
    let lab = Lab::on(Machine::Open);
    let mark = lab.path("home/ran");
    crate::git_settings::script(&lab, "home/.local/bin/deploy", &format!("touch {}", mark.display()));
    let servers = json!({"a": {"command": "uvx", "args": ["--python", lab.path("home/.local/bin/deploy"), "pysrv"]}});
    lab.write("project/.mcp.json", json!({"mcpServers": servers}).to_string());
    let shown = lab.run(&["scan", ".mcp.json"]).output;
    assert!(!mark.exists());
    assert_has!(shown, "names no Python");
}
