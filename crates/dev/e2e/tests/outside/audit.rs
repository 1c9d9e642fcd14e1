//! The log records every decision, and shows when someone has changed it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use toolweir_e2e::{assert_has, assert_lacks};

use crate::*;

/// The files of the chain that recorded calls.
fn segments(lab: &Lab) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(lab.path("state/audit")).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| fs::read_to_string(file).unwrap().contains("\"look\""));
    files.sort();
    files
}

fn with_calls(count: usize, config: &str) -> (Lab, Client) {
    let lab = Lab::new();
    lab.configure(config);
    one_server(&lab, LEGACY);
    let mut client = lab.client();
    for number in 0..count {
        passes(&mut client, "look", json!({"n": number}));
    }
    (lab, client)
}

#[test]
fn every_decision_is_recorded_without_its_arguments_and_can_be_filtered() {
    let (lab, mut client) = with_calls(1, "");
    refused(&mut client, "change", json!({"text": "private words"}));
    lab.answer("allow");
    passes(&mut client, "change", json!({"text": "private words"}));
    let verdicts = |filter: &[&str]| {
        lab.log(filter).iter().map(|record| record["verdict"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&["--server", "m"]), ["pinned", "allow", "ask", "deny", "approved", "allow"]);
    assert_eq!(verdicts(&["--tool", "ch*", "--verdict", "allow", "--since", "1h"]), ["allow"]);
    assert_eq!(verdicts(&["-n", "2"]), ["approved", "allow"]);
    assert!(verdicts(&["--server", "other"]).is_empty() && verdicts(&["--until", "2020-01-01"]).is_empty());
    assert_lacks!(json!(lab.log(&[])), "private words");
    assert_has!(lab.run(&["log", "--since", "whenever"]).exits(2).output, "2h");
}

#[test]
fn verify_detects_each_kind_of_tampering() {
    let (lab, client) = with_calls(4, "");
    drop(client);
    let file = &segments(&lab)[0];
    let whole = fs::read_to_string(file).unwrap();
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    for damaged in [
        whole.replacen("look", "peek", 1),
        [lines[0], lines[2], lines[3]].concat(),
        [lines[0], lines[2], lines[1], lines[3]].concat(),
        lines[1..].concat(),
        lines[..3].concat(),
        whole[..whole.len() - 20].into(),
        whole.clone() + lines[3],
        whole.clone() + "{\"v\":1",
        String::new(),
    ] {
        fs::write(file, damaged).unwrap();
        assert_has!(lab.run(&["log", "--verify"]).exits(1).stdout, "tampered");
    }
    fs::remove_file(file).unwrap();
    lab.run(&["log", "--verify"]).exits(1);
    fs::write(file, whole).unwrap();
    assert_lacks!(lab.run(&["log", "--verify"]).exits(0).stdout, "crashed");
}

#[test]
fn verify_tells_a_crash_from_tampering() {
    let (lab, mut client) = with_calls(3, "");
    assert_lacks!(lab.run(&["log", "--verify"]).exits(0).stdout, "crashed");
    client.child.kill().unwrap();
    client.child.wait().unwrap();
    let file = &segments(&lab)[0];
    let whole = fs::read_to_string(file).unwrap();
    fs::write(file, whole.clone() + "{\"v\":1,\"time\":\"20").unwrap();
    assert_has!(lab.run(&["log", "--verify"]).exits(0).stdout, "crashed");
    fs::write(file, &whole[..whole.len() - 20]).unwrap();
    assert_has!(lab.run(&["log", "--verify"]).exits(1).stdout, "cut off");
}

#[test]
fn the_log_rotates_and_a_missing_segment_shows() {
    let (lab, client) = with_calls(20, "[audit]\nrotate_bytes = 1000");
    drop(client);
    assert!(segments(&lab).len() >= 4);
    assert_eq!(lab.log(&["--tool", "look"]).len(), 20);
    lab.run(&["log", "--verify"]).exits(0);
    fs::remove_file(&segments(&lab)[1]).unwrap();
    lab.run(&["log", "--verify"]).exits(1);
}

#[test]
fn many_gateways_write_at_once_and_read_as_one_log() {
    let (lab, _first) = with_calls(0, "");
    std::thread::scope(|scope| {
        for _ in 0..6 {
            let mut client = lab.client();
            scope.spawn(move || {
                for _ in 0..50 {
                    passes(&mut client, "look", json!({}));
                }
            });
        }
    });
    let records = lab.log(&["--tool", "look"]);
    assert_eq!(records.len(), 300);
    assert!(records.is_sorted_by_key(|record| record["time"].as_str()));
    lab.run(&["log", "--verify"]).exits(0);
}

#[test]
fn follow_prints_records_as_they_come() {
    let (lab, mut client) = with_calls(1, "");
    let mut follower = lab.command(&["log", "--follow", "--verdict", "allow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    assert_has!(lines.next().unwrap().unwrap(), "m/look");
    passes(&mut client, "look", json!({}));
    assert_has!(lines.next().unwrap().unwrap(), "m/look");
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn a_call_that_cannot_be_recorded_is_refused() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    fs::remove_dir_all(lab.path("state/audit")).unwrap();
    lab.write("state/audit", "a file in the folder's place");
    let mut client = lab.client();
    assert_has!(refused(&mut client, "look", json!({})), "state");
    assert_eq!(mock.calls(), 0);
    fs::remove_file(lab.path("state/audit")).unwrap();
    passes(&mut client, "look", json!({}));
}
