//! Each of the policy's guards, beside the innocent case next to it. These are quick enough for `cargo mutants`.

mod access;
mod addresses;
mod approvals;
mod arguments;
mod builtin;
mod classes;
mod exfiltration_risks;
mod flows;
mod launches;
mod narrow_rules;
mod network;
mod pins;
mod places;
mod profiles;
mod registries;
mod rules;
mod scene;
mod schemas;
mod settings;
mod sloppy_schemas;
mod sql;

use scene::{Scene, paths, settings, tool};
use serde_json::{Value, json};
use toolweir_wire::Doc;

fn doc(value: &Value) -> Doc {
    Doc::parse(value.to_string()).unwrap()
}

#[track_caller]
fn has(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "expected {part:?} in {:?}", text.to_string());
}

#[track_caller]
fn lacks(text: impl ToString, part: &str) {
    assert!(!text.to_string().contains(part), "did not expect {part:?} in {:?}", text.to_string());
}
