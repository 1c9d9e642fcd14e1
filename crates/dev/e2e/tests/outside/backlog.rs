//! What piles up stays bounded: results that a client does not read, fingerprints, and the arguments of questions.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use toolweir_e2e::served::{HttpConnection, Served, modern_call, rpc};
use toolweir_e2e::web::HttpMessage;
use toolweir_e2e::{Machine, assert_has, eventually, processes};

use crate::world::World;
use crate::*;

const CALLS: usize = 60;
const RESULT_BYTES: usize = 2 << 20;

/// The backlog's 16 MiB, and room for the results that are being inspected. Holding all results would take 120.
const MOST_GROWTH_MIB: u64 = 56;

fn peak_mib(process: &std::process::Child) -> u64 {
    processes::field(process.id(), "status", "VmHWM").unwrap() >> 10
}

fn large_result() -> Value {
    json!({"do": [{"bytes": RESULT_BYTES}]})
}

/// Returns once the gateway has read about as much as all the results.
fn wait_for_results(mock: &Mock, gateway: &std::process::Child) {
    eventually("the gateway has read every result", || {
        let read = processes::field(gateway.id(), "io", "rchar").unwrap();
        (mock.calls() > CALLS && read > (CALLS * RESULT_BYTES) as u64).then_some(())
    });
}

#[test]
fn results_that_a_client_on_stdio_does_not_read_take_bounded_memory_and_arrive_whole() {
    for is_batch in [false, true] {
        let lab = Lab::new();
        let mock = one_server(&lab, LEGACY);
        let mut client = lab.client();
        let expected = passes(&mut client, "look", large_result());
        let before = peak_mib(&client.child);
        let calls: Vec<_> = (0..CALLS)
            .map(|_| client.encode("tools/call", json!({"name": "look", "arguments": large_result()})).1)
            .collect();
        let text = if is_batch { format!("[{}]", calls.join(",")) } else { calls.join("\n") };
        client.write_line(text.as_bytes()).unwrap();
        wait_for_results(&mock, &client.child);
        // Parsing this much would take the test many seconds.
        let (mut line, mut whole) = (Vec::new(), 0);
        for _ in 0..if is_batch { 1 } else { CALLS } {
            client.read_line(&mut line, Instant::now() + client.patience).unwrap();
            whole += str::from_utf8(&line).unwrap().split('"').filter(|string| *string == expected).count();
            assert!(line.ends_with(if is_batch { b"}]\n".as_slice() } else { b"}\n" }));
        }
        assert_eq!(whole, CALLS);
        assert!(peak_mib(&client.child) - before < MOST_GROWTH_MIB, "from {before} to {}", peak_mib(&client.child));
    }
}

#[test]
fn results_that_a_client_on_http_does_not_read_take_bounded_memory_and_hold_up_no_other_call() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let served = Served::new(&lab);
    served.call("/mcp", "look", large_result(), &[]);
    let before = peak_mib(&served.child);
    let modern =
        served.headers(&[("mcp-protocol-version", MODERN), ("mcp-method", "tools/call"), ("mcp-name", "look")]);
    let mut legacy = served.headers(&[]);
    HttpConnection::to(served.port).unwrap().open_session(&mut legacy).unwrap();
    let unread: Vec<_> = (0..CALLS as u64)
        .map(|id| {
            let mut connection = HttpConnection::to(served.port).unwrap();
            rustix::net::sockopt::set_socket_recv_buffer_size(connection.0.get_ref(), 64 << 10).unwrap();
            let (headers, body) = match id % 2 {
                0 => (&modern, modern_call("look", large_result())),
                _ => (&legacy, rpc(id, "tools/call", json!({"name": "look", "arguments": large_result()}))),
            };
            let closing = [headers.clone(), vec![("connection".into(), "close".into())]].concat();
            connection.write("POST /mcp", &closing, &body).unwrap();
            connection
        })
        .collect();
    wait_for_results(&mock, &served.child);
    assert!(served.call("/mcp", "look", large_result(), &[]).body.len() > RESULT_BYTES);
    for mut connection in unread {
        let (head, mut rest) = (HttpMessage::read(&mut connection.0).unwrap(), String::new());
        connection.0.read_to_string(&mut rest).unwrap();
        assert!(head.target() == "200" && head.body.len() + rest.len() > RESULT_BYTES);
    }
    assert!(peak_mib(&served.child) - before < MOST_GROWTH_MIB, "from {before} to {}", peak_mib(&served.child));
}

#[test]
fn many_hooks_share_one_file_of_fingerprints_and_none_is_lost() {
    let world = World::new("");
    let text = |number: usize| {
        format!(
            "Entry {number} of the ledger says that {number} crates went to warehouse {number} on day {number}, unseen by {number} guards."
        )
    };
    crate::handover::side_by_side(0..4, |first| {
        for number in (first..40).step_by(4) {
            let event = json!({"hook_event_name": "PostToolUse", "tool_name": "Read", "tool_input": {"file_path": "/notes"}, "tool_response": text(number)});
            world.lab.type_into(&["hook", "claude-code"], &event.to_string()).exits(0);
        }
    });
    let files = walkdir::WalkDir::new(world.lab.path("state/prints")).into_iter().flatten();
    assert!(files.filter(|entry| entry.file_type().is_file()).count() <= 4);
    let mut client = world.lab.client();
    for number in 0..40 {
        refused(&mut client, "weather__look", json!({"text": text(number)}));
    }
    refused(
        &mut client,
        "weather__look",
        json!({"text": "What is the weather in Lisbon going to be like over the coming weekend, and next week?"}),
    );
    assert_eq!(
        world.lab.pending().iter().filter(|question| question.to_string().contains("word for word")).count(),
        40
    );
}

#[test]
fn the_state_shrinks_again_when_long_questions_have_been_answered() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.client();
    for number in 0..4 {
        assert_has!(refused(&mut client, "change", json!({"n": number, "text": "a ".repeat(1 << 19)})), "consent");
    }
    let size = || lab.path("state/state.db").metadata().unwrap().len();
    assert!(size() > 2 << 20);
    for question in lab.pending() {
        lab.run(&["deny", question["id"].as_str().unwrap()]).exits(0);
    }
    assert!(size() < 256 << 10, "{}", size());
}

#[test]
fn a_result_that_fits_neither_in_memory_nor_on_disk_is_reported_as_dropped() {
    let lab = Lab::on(Machine::Open);
    let mock = one_server(&lab, LEGACY);
    let mut client = lab.client();
    let expected = passes(&mut client, "look", large_result());
    let _restore = scopeguard::guard((), |()| {
        std::fs::set_permissions(lab.path("state"), PermissionsExt::from_mode(0o700)).unwrap()
    });
    std::fs::set_permissions(lab.path("state"), PermissionsExt::from_mode(0o500)).unwrap();
    let calls: Vec<_> =
        (0..CALLS).map(|_| client.encode("tools/call", json!({"name": "look", "arguments": large_result()}))).collect();
    client.write_line(calls.iter().map(|(_, line)| line.as_str()).collect::<Vec<_>>().join("\n").as_bytes()).unwrap();
    wait_for_results(&mock, &client.child);
    let (whole, dropped): (Vec<_>, Vec<_>) =
        calls.iter().map(|(id, _)| text_of(&client.response(*id).unwrap())).partition(|text| *text == expected);
    assert!(!whole.is_empty() && !dropped.is_empty());
    for text in dropped.iter() {
        assert_has!(text, "was carried out, but its result was dropped");
    }
}
