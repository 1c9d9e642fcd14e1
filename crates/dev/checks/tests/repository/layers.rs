//! The crates that decide cannot reach a transport or a database, not even through another crate.

use std::collections::BTreeSet;
use std::process::Command;

use crate::repository;

const TRANSPORTS_AND_DATABASES: [&str; 3] = ["hyper", "rusqlite", "rustls"];

/// Those of the listed libraries that the crate is built with.
fn used_by(name: &str, libraries: &[&'static str]) -> BTreeSet<&'static str> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "--edges", "normal", "--prefix", "none", "--package", name]);
    let output = tree.current_dir(repository()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let is_used = |library: &&str| tree.lines().any(|line| line.split(' ').next() == Some(library));
    libraries.iter().copied().filter(is_used).collect()
}

#[test]
fn the_engine_knows_no_transport_or_database() {
    assert_eq!(used_by("toolweir-engine", &TRANSPORTS_AND_DATABASES), [].into());
    assert_eq!(used_by("toolweir-policy", &["tokio", "rustix"]), [].into());
    assert_eq!(used_by("toolweir", &TRANSPORTS_AND_DATABASES), TRANSPORTS_AND_DATABASES.into());
}
