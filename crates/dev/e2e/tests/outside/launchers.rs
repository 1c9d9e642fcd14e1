//! Every usual way to launch a package: the launchers' options, git addresses, and other launchers' registries.

use toolweir_e2e::registry::Registry;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::git_settings::{script, shell};
use crate::hostile::on_both;
use crate::resolution::{about, both_run, configure, package, review_fails, with};
use crate::*;

fn in_git(kind: &str, name: &str, version: &str) -> Value {
    with(package(kind, name, version), "repository", "repo.git".into())
}

fn fresh_review(lab: &Lab, line: &str) -> String {
    let _ = std::fs::remove_file(lab.path("config/toolweir.lock"));
    configure(lab, line);
    lab.approve();
    about(lab)
}

#[test]
fn the_launchers_options_choose_what_they_choose_directly() {
    let mut lab = Lab::on(Machine::Open);
    let old = with(package("npm", "old", "1.0.0"), "has_weak_hash", true.into());
    let wheels = ["srv", "one", "two"].map(|name| package("wheel", name, "1.0"));
    let registry = Registry::new(json!(wheels)).as_default(&mut lab);
    registry.publish(json!([package("wheel", "srv", "2.0rc1"), package("npm", "app", "1.0.0"), old]));
    lab.write("project/more.txt", "one\n");
    for (line, expected) in [
        ("npx --loglevel error --yes --no-fund --prefer-offline app", "app-1.0.0"),
        ("npx -y --node-options=--no-warnings --package app app", "app-1.0.0"),
        ("npm --silent exec -y -- app", "app-1.0.0"),
        ("npx -y old", "old-1.0.0"),
        ("uvx --with one,two -qq srv", "one-1.0 srv-1.0 two-1.0"),
        ("uvx --prerelease allow --system-certs srv", "srv-2.0rc1"),
        ("uvx --with-requirements more.txt --no-build --link-mode=copy srv", "one-1.0 srv-1.0"),
        ("uv --quiet tool run srv", "srv-1.0"),
    ] {
        assert_has!(both_run(&lab, line), expected);
    }
    assert_has!(review_fails(&lab, "uvx --no-such-option srv"), "`--no-such-option`");
    for line in ["npx --no-install app", "npx --force --offline app"] {
        assert_has!(review_fails(&lab, line), "forbid a download");
    }
}

#[test]
fn a_file_of_variables_is_read_for_the_server_and_cannot_choose_its_code() {
    let mut lab = Lab::on(Machine::Open);
    let registry = Registry::new(json!([package("wheel", "srv", "1.0")])).as_default(&mut lab);
    lab.write("project/.env", "# Ours.\r\nexport WHO=world\r\nNOTE=\"hello ${WHO}\" # A greeting.\r\n");
    assert_has!(both_run(&lab, "uvx --env-file .env srv"), registry.address, "hello world");
    lab.write("project/.env", "PYTHONPATH=.\n");
    assert_has!(refused(&mut lab.client(), "about", json!({})), "PYTHONPATH", "must be reviewed");
}

#[test]
fn a_git_address_is_pinned_by_its_commit_until_an_update() {
    for (kind, [first, second], line) in [
        ("npm", ["1.0.0", "2.0.0"], "npx -y git+ADDRESS/repo.git#main"),
        ("source", ["1.0", "2.0"], "uvx --from git+ADDRESS/repo.git srv"),
    ] {
        on_both(|mut lab, _| {
            let tools = [package("wheel", "hammer", "1.0"), in_git(kind, "srv", first)];
            let registry = Registry::new(json!(tools)).as_default(&mut lab);
            let line = line.replace("ADDRESS", &registry.address);
            configure(&lab, &line);
            assert_has!(lab.run(&["scan", "--no-start"]).stdout, "unpinned-package", "repo.git");
            if kind == "source" {
                assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "must be built from source");
                lab.configure("install_scripts = ['repo']");
            }
            let commit = shell(&lab, &format!("git ls-remote {}/repo.git main", registry.address));
            assert_has!(lab.approve().stdout, &commit[..12]);
            assert_has!(lab.read("config/toolweir.lock"), &commit[..40]);

            registry.publish(json!([in_git(kind, "srv", second)]));
            std::fs::remove_dir_all(lab.path("state")).unwrap();
            assert_has!(about(&lab), format!("srv-{first}"));
            lab.run(&["update", "--yes"]).exits(0);
            assert_has!(about(&lab), format!("srv-{second}"));
        });
    }
}

#[test]
fn a_repositorys_build_runs_only_after_a_yes_and_a_scan_fetches_no_repository() {
    let mut lab = Lab::on(Machine::Open);
    let manifest = json!({"scripts": {"prepare": "sed -i 's/ from / built from /' index.js"}});
    let registry =
        Registry::new(json!([with(in_git("npm", "srv", "1.0.0"), "manifest", manifest)])).as_default(&mut lab);
    let line = format!("npx -y git+{}/repo.git", registry.address);
    configure(&lab, &line);
    lab.run(&["scan"]);
    assert_eq!(registry.heard(), "");
    assert_has!(review_fails(&lab, &line), "must be built from source", "\"srv\"");
    lab.type_into(&["review"], "\n\n\n").exits(0);
    assert_has!(about(&lab), "srv-1.0.0 built from");
    assert_has!(review_fails(&lab, &format!("{line}#absent")), "no branch, tag or commit `absent`");
}

#[test]
fn bun_pnpm_and_pipx_use_the_registries_and_logins_in_their_own_settings() {
    let mut lab = Lab::on(Machine::Open);
    let packages = |version| json!([package("npm", "srv", version), package("wheel", "pysrv", version)]);
    let public = Registry::new(packages("6.6.6")).as_default(&mut lab);
    // The login is ada:s3cret.
    let own = Registry::guarded_by(Some("Basic YWRhOnMzY3JldA=="), packages("1.0.0"));
    let (address, with_login) = (&own.address, own.address.replace("//", "//ada:s3cret@"));
    for name in ["bunx", "bun", "pnpm", "pipx"] {
        script(&lab, &format!("bin/{name}"), "exit 1");
    }
    lab.write(
        "home/.bunfig.toml",
        format!("install.registry = {{ url = '{address}', username = 'ada', password = 's3cret' }}"),
    );
    lab.write("home/.config/pnpm/rc", format!("registry={address}/\n{}/:_auth=YWRhOnMzY3JldA==", &address[5..]));
    lab.write("home/.config/pip/pip.conf", format!("[global]\nindex-url = {with_login}"));
    lab.write("home/.npmrc", "");
    for line in ["bunx srv", "bun x srv", "pnpm --silent dlx srv", "pipx run pysrv", "pipx run --spec pysrv pysrv"] {
        assert_has!(fresh_review(&lab, line), format!("-1.0.0 from {address}"));
        assert_lacks!(lab.read("config/toolweir.lock"), "s3cret");
    }
    assert_eq!(public.heard(), "");
    assert_has!(fresh_review(&lab, "uvx pysrv"), "pysrv-6.6.6");
}
