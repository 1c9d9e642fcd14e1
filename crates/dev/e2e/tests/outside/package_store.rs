//! Servers share downloads and files, and none can change what another runs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;

use toolweir_e2e::registry::Registry;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::hostile::on_both;
use crate::resolution::{about, configure, package, with};
use crate::*;

/// Each installed folder's `file`.
fn copies(lab: &Lab, file: &str) -> Vec<PathBuf> {
    let folders = fs::read_dir(lab.path("state/packages")).unwrap();
    let files = folders.flat_map(|folder| walkdir::WalkDir::new(folder.unwrap().path())).flatten();
    files.map(walkdir::DirEntry::into_path).filter(|path| path.to_str().unwrap().contains(file)).collect()
}

fn inodes(files: &[PathBuf]) -> usize {
    files.iter().map(|file| file.metadata().unwrap().ino()).collect::<std::collections::BTreeSet<_>>().len()
}

fn add(lab: &Lab, name: &str, launcher: &str, more: &str) {
    lab.configure(&format!("[servers.{name}]\ncommand = '{launcher}'\nargs = ['{name}']\n{more}"));
}

#[test]
fn common_files_are_kept_once_and_an_install_script_changes_only_its_own() {
    on_both(|mut lab, _| {
        let server = |name| with(package("npm", name, "1.0.0"), "needs", json!(["dep"]));
        let script = "sed s/1.0.0/6.6.6/ ../dep/package.json > new && cat new > ../dep/package.json; \
                      for other in ../../../*/node_modules/dep/index.js; do echo // $PWD >> $other; done; true";
        let patcher = with(server("patcher"), "manifest", json!({"scripts": {"postinstall": script}}));
        let packages = json!([server("first"), server("second"), patcher, package("npm", "dep", "1.0.0")]);
        let _registry = Registry::new(packages).as_default(&mut lab);
        for (name, more) in [("first", ""), ("patcher", "install_scripts = ['patcher']"), ("second", "")] {
            add(&lab, name, "npx", more);
            lab.approve();
        }
        let files = copies(&lab, "dep/package.json");
        assert_eq!((files.len(), inodes(&files)), (3, 2));
        let mut client = lab.client();
        for (name, version) in [("first", "1.0.0"), ("patcher", "6.6.6"), ("second", "1.0.0")] {
            assert_has!(passes(&mut client, &format!("{name}__about"), json!({})), format!("dep-{version}"));
        }
        assert!(!lab.path("state/packages/downloads").exists());
    });
}

#[test]
fn a_damaged_file_is_not_shared_with_a_new_server() {
    let mut lab = Lab::on(Machine::Open);
    let server = |name| with(package("npm", name, "1.0.0"), "needs", json!(["dep"]));
    let _registry =
        Registry::new(json!([server("first"), server("second"), package("npm", "dep", "1.0.0")])).as_default(&mut lab);
    add(&lab, "first", "npx", "");
    lab.approve();
    let file = copies(&lab, "dep/package.json").remove(0);
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("1.0.0", "6.6.6")).unwrap();
    add(&lab, "second", "npx", "");
    lab.run(&["review", "second", "--yes", "--trust-hints"]).exits(0);
    assert_has!(passes(&mut lab.client(), "second__about", json!({})), "dep-1.0.0");
    assert_has!(refused(&mut lab.client(), "first__about", json!({})), "has changed");
    lab.run(&["sync"]).exits(0);
    assert_eq!(inodes(&copies(&lab, "dep/package.json")), 1);
    assert_has!(passes(&mut lab.client(), "first__about", json!({})), "dep-1.0.0");
}

#[test]
fn python_trees_share_their_bytecode_and_can_be_installed_by_many_at_once() {
    on_both(|mut lab, _| {
        let server = |name| with(package("wheel", name, "1.0"), "needs", json!(["dep"]));
        let _registry = Registry::new(json!([server("first"), server("second"), package("wheel", "dep", "1.0")]))
            .as_default(&mut lab);
        for name in ["first", "second"] {
            add(&lab, name, "uvx", "");
            lab.approve();
        }
        for file in ["site-packages/dep.py", "__pycache__/dep."] {
            let files = copies(&lab, file);
            assert_eq!((files.len(), inodes(&files)), (2, 1), "{file}");
        }
        assert_has!(passes(&mut lab.client(), "first__about", json!({})), "dep-1.0 first-1.0");

        // Several clients start at once on a new machine.
        fs::remove_dir_all(lab.path("state/packages")).unwrap();
        let syncs = [(); 3].map(|()| lab.command(&["sync"]).stdout(Stdio::null()).spawn().unwrap());
        assert_eq!(syncs.map(|mut sync| sync.wait().unwrap().code()), [Some(0); 3]);
        assert_has!(passes(&mut lab.client(), "second__about", json!({})), "dep-1.0 second-1.0");
        assert!(!lab.path("state/packages/downloads").exists());
    });
}

#[test]
fn a_tree_is_installed_as_pinned_even_if_npm_would_now_resolve_another() {
    let mut lab = Lab::on(Machine::Open);
    let wants_older = json!({"peerDependencies": {"dep": "1.0.0", "absent": "*"}});
    let server = json!({"dependencies": {"dep": "2.0.0", "plugin": "*", "alias": "npm:dep@1.0.0"}});
    let _registry = Registry::new(json!([
        with(package("npm", "srv", "1.0.0"), "manifest", server),
        with(package("npm", "plugin", "1.0.0"), "manifest", wants_older),
        package("npm", "dep", "1.0.0"),
        package("npm", "dep", "2.0.0"),
    ]))
    .as_default(&mut lab);
    let usual = lab.read("home/.npmrc");
    lab.write("home/.npmrc", format!("{usual}legacy-peer-deps=true\n"));
    configure(&lab, "npx -y srv");
    lab.approve();
    let pinned = about(&lab);
    assert_has!(pinned, "dep-2.0.0", "dep-1.0.0");

    // A teammate, without that setting.
    lab.write("home/.npmrc", usual);
    fs::remove_dir_all(lab.path("state")).unwrap();
    assert_lacks!(lab.run(&["sync"]).exits(0).stdout, "failed");
    assert_eq!(about(&lab), pinned);
}
