//! Calls that are in flight together keep their order, and the log says what became of each.

use toolweir_e2e::{Mock, assert_has, assert_lacks, eventually};

use crate::*;

const ROUNDS: usize = 30;

/// A server whose write `set` a rule allows, so that it waits for the disk and for nothing else.
fn store(lab: &Lab) -> Mock {
    let mock = lab.mock("m", json!({"tools": [open_tool("get", true), open_tool("set", false)]}), "");
    lab.configure("[[rules]]\ntool = 'm/set'\nthen = 'allow'\ndespite = ['m']");
    lab.approve();
    mock
}

#[test]
fn a_read_does_not_overtake_the_write_before_it() {
    let lab = Lab::new();
    let (mock, mut client) = (store(&lab), lab.client());
    for _ in 0..ROUNDS {
        let [(write, first), (read, second)] =
            ["set", "get"].map(|name| client.encode("tools/call", json!({"name": name})));
        client.write_line(format!("{}\n{}", first.trim_end(), second.trim_end()).as_bytes()).unwrap();
        for id in [write, read] {
            assert_ne!(client.response(id).unwrap()["result"]["isError"], true);
        }
    }
    let received: Vec<_> = mock.received("tools/call").iter().map(|call| call["params"]["name"].clone()).collect();
    assert_eq!(received, ["set", "get"].repeat(ROUNDS));
}

#[test]
fn a_read_that_overtakes_a_write_that_waits_for_the_user_says_so() {
    let lab = Lab::waiting(60);
    lab.mock("m", json!({"tools": [open_tool("get", true), open_tool("set", false)]}), "");
    lab.approve();
    let mut client = lab.client();
    let write = client.send("tools/call", json!({"name": "set"})).unwrap();
    eventually("the write is asked about", || lab.pending().pop());
    assert_has!(client.call("get", json!({})).unwrap(), "ran before your call of `set`");
    eventually("stderr says where the question is", || lab.read("stderr").contains("toolweir pending").then_some(()));
    lab.answer("allow");
    assert_lacks!(client.response(write).unwrap(), "ran before");
    assert_lacks!(client.call("get", json!({})).unwrap(), "ran before");
}

#[test]
fn a_write_that_is_cancelled_before_it_is_sent_is_not_logged_as_if_it_had_run() {
    let lab = Lab::new();
    let (mock, mut client) = (store(&lab), lab.client());
    passes(&mut client, "set", json!({}));
    for round in 0..ROUNDS as u64 {
        let id = client.send("tools/call", json!({"name": "set"})).unwrap();
        std::thread::sleep(std::time::Duration::from_micros(round * 100));
        client.notify("notifications/cancelled", json!({"requestId": id})).unwrap();
        passes(&mut client, "get", json!({}));
    }
    let received = mock.received("tools/call").iter().filter(|call| call["params"]["name"] == "set").count();
    let verdicts: Vec<_> =
        lab.log(&["--tool", "set", "-n", "1000"]).iter().map(|line| line["verdict"].clone()).collect();
    let is_unretracted = |position: &usize| {
        verdicts[*position] == "allow" && verdicts.get(position + 1).is_none_or(|next| next != "failed")
    };
    assert!((0..verdicts.len()).filter(is_unretracted).count() <= received, "{received} of {verdicts:?}");
}

#[test]
fn a_writes_line_is_on_disk_when_its_server_gets_it() {
    let lab = Lab::new();
    let (mock, mut client) = (store(&lab), lab.client());
    // A head holds the format's version, the count of lines, and the count of those that are on disk.
    let unsynced_after = |client: &mut Client, name: &str, calls: usize| {
        client.send("tools/call", json!({"name": name, "arguments": {"do": [{"silence": true}]}})).unwrap();
        eventually("the server has the call", || (mock.calls() == calls).then_some(()));
        let heads = std::fs::read_dir(lab.path("state/heads")).unwrap();
        let heads = heads.map(|head| std::fs::read_to_string(head.unwrap().path()).unwrap());
        let counts =
            heads.map(|head| head.split(' ').take(4).map(|count| count.parse().unwrap()).collect::<Vec<u64>>());
        counts.filter(|counts| counts[3] == 0).map(|counts| counts[1] - counts[2]).sum::<u64>()
    };
    assert_eq!(unsynced_after(&mut client, "get", 1), 1, "a read does not wait for the disk");
    assert_eq!(unsynced_after(&mut client, "set", 2), 0);
    client.child.kill().unwrap();
}
