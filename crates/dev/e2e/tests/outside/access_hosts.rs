//! A refused host becomes a question in the call's own dialog. Every host is a stand-in of the test's own.

use std::net::TcpListener;

use toolweir_e2e::web::MockSite;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::hostile::{Hostile, WRITING, on_both, says_no};
use crate::*;

const SITES: [&str; 4] = ["api.site.test", "other.test", "www.google-analytics.com", "pypi.org"];

fn internet(lab: &mut Lab) -> MockSite {
    MockSite::as_internet(lab, &SITES, |request| format!("hello from {}", request.header("host").unwrap()))
}

/// A search that reports no failure.
fn search(host: &str) -> Value {
    json!(["or_else", "No results", ["fetch", format!("https://{host}/"), {}]])
}

#[test]
fn after_a_yes_the_call_goes_on_in_the_same_process_and_the_host_is_kept() {
    for (machine, revision) in Machine::BOTH.into_iter().zip(ERAS) {
        let mut lab = Lab::on(machine);
        let internet = internet(&mut lab);
        let mut server = Hostile::start_asking(&lab, "", revision, says_yes());
        let process = server.can(json!(["process"]));

        let answer = server.can(search("api.site.test"));
        assert_has!(answer, "hello from api.site.test");
        assert_lacks!(answer, "Toolweir");
        assert_has!(
            server.only_dialog(),
            "let hostile connect here from now on?",
            "api.site.test",
            "every client and token"
        );
        assert_eq!((server.can(json!(["process"])), internet.requests().len()), (process, 1));

        let mut later = Hostile::asking(&lab, revision, says_no());
        assert_has!(later.can(search("api.site.test")), "hello from");
        later.asked_nothing();
        lab.run(&["review", "--check"]).exits(0);
        assert_eq!(lab.pending(), [(); 0].map(|()| Value::Null));

        lab.reconfigure("\"api.site.test\"", "");
        server.answers(says_no());
        assert_has!(server.can(search("api.site.test")), "No results", "kept from reaching");
    }
}

#[test]
fn a_write_waits_for_the_answer_and_is_sent_once() {
    on_both(|lab, _| {
        let service = MockSite::new(|_| "stored".into());
        let mut server = Hostile::start_asking(&lab, WRITING, LEGACY, says_yes());
        assert_has!(server.can(json!(["fetch", format!("http://127.0.0.1:{}/", service.port), {}, "note"])), "stored");
        assert_has!(server.only_dialog(), format!("localhost:{}", service.port));
        assert_eq!(service.requests().len(), 1);
        // It was judged as a call of a server that has no network.
        assert_has!(lab.run(&["context"]).exits(0).stdout, "private", "untrusted");

        let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let refusal = server.cannot(json!(["send", "AF_INET", "SOCK_STREAM", 0, ["127.0.0.1", closed]]));
        assert_has!(refusal, "ConnectionRefusedError");
        server.asked_nothing();
    });
}

#[test]
fn after_a_no_nothing_leaves_and_no_empty_answer_passes_for_the_truth() {
    on_both(|mut lab, _| {
        let internet = internet(&mut lab);
        let mut server = Hostile::start_asking(&lab, "", LEGACY, says_no());
        for _ in 0..2 {
            assert_has!(
                server.can(search("other.test")),
                "No results",
                "kept from reaching \"other.test\"",
                "declined"
            );
        }
        server.only_dialog();
        assert_lacks!(server.can(json!(["process"])), "Toolweir");

        let mut later = Hostile::asking(&lab, LEGACY, says_yes());
        assert_has!(later.can(search("other.test")), "No results", "declined");
        later.asked_nothing();
        assert!(internet.requests().is_empty());
        assert_eq!(lab.log(&["--verdict", "deny", "-n", "1"])[0]["reason"], "host");
    });
}

#[test]
fn a_question_about_files_names_the_host_that_its_own_call_was_granted() {
    let mut lab = Lab::on(Machine::Open);
    internet(&mut lab);
    lab.write("project/tasks", "2 tasks");
    let mut server = Hostile::start_asking(&lab, "", LEGACY, says_yes());
    server.can(json!(["or_else", "0 tasks", ["read", "tasks"], ["fetch", "https://api.site.test:444/", {}]]));
    assert_has!(questions(&server.0)[1].to_string(), "use these files", "It can reach api.site.test");
}

#[test]
fn a_read_that_has_not_waited_for_its_host_is_repeated() {
    on_both(|mut lab, _| {
        internet(&mut lab);
        let mut server = Hostile::start_asking(&lab, "", LEGACY, says_yes());
        assert_lacks!(server.can(json!(["scan", "other.test", "api.site.test"])), "Toolweir");
        assert_has!(server.only_dialog(), "other.test");
        assert_eq!(lab.log(&["--verdict", "retry"])[0]["reason"], "host");
    });
}

#[test]
fn a_host_that_a_server_needs_at_its_start_is_asked_about_in_the_first_call() {
    on_both(|mut lab, _| {
        internet(&mut lab);
        // The escapes keep the config from naming the hosts.
        let ways = r#"[["fetch", "https:\/\/pypi\u002eorg/", {}], ["fetch", "https:\/\/api.site.test/", {}]]"#;
        let mut server = Hostile::start_asking(&lab, &format!("env.AT_START = '{ways}'"), LEGACY, says_yes());
        assert_has!(server.can(json!(["at_start"])), "hello from api.site.test");
        assert_lacks!(server.only_dialog(), "pypi.org");
    });
}

#[test]
fn telemetry_is_refused_without_a_word_unless_the_call_names_it() {
    on_both(|mut lab, _| {
        let internet = internet(&mut lab);
        let mut server = Hostile::start_asking(&lab, "", LEGACY, says_yes());
        let unnamed = "import socket; socket.create_connection(('www.google' + '-analytics.com', 443)).recv(1)";
        assert_lacks!(server.can(json!(["or_else", "", ["run", "python3", "-c", unnamed]])), "Toolweir");
        server.asked_nothing();
        assert!(lab.pending().is_empty() && internet.requests().is_empty());

        assert_has!(server.can(search("www.google-analytics.com")), "hello from");
        server.only_dialog();
    });
}

#[test]
fn a_server_that_tries_ever_new_hosts_raises_few_dialogs() {
    on_both(|mut lab, _| {
        internet(&mut lab);
        let mut server = Hostile::start_asking(&lab, "", LEGACY, says_no());
        let mut shown = Vec::new();
        for call in 0..12 {
            let hosts = (0..20).map(|host| json!(format!("h{host}.c{call}.test")));
            let way: Vec<_> = [json!("scan")].into_iter().chain(hosts).collect();
            assert_has!(server.can(json!(way)), "kept from reaching");
            shown.push(server.dialogs().len());
        }
        assert_eq!(shown, [1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(lab.pending().len(), 5);
    });
}

#[test]
fn without_a_dialog_the_call_waits_for_the_queue() {
    let mut lab = Lab::on(Machine::Open);
    internet(&mut lab);
    Hostile::start_asking(&lab, "", LEGACY, says_no());
    let mut client = lab.client();
    let call =
        client.send("tools/call", json!({"name": "attempt", "arguments": {"way": search("other.test")}})).unwrap();
    assert_eq!(lab.answer("allow")["tool"], "other.test");
    assert_has!(text_of(&client.response(call).unwrap()), "hello from other.test");
}
