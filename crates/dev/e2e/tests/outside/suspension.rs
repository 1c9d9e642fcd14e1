//! A suspended process blocks no other, whichever lock it holds, and a call that waits for a lock blocks no other call.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use toolweir_e2e::served::{HttpConnection, Served, modern_call};
use toolweir_e2e::{assert_has, assert_lacks, eventually, processes};

use crate::principals::{Holder, issuer, log_in};
use crate::*;

fn is_suspended(pid: Pid) -> bool {
    std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap().contains("State:\tT")
}

fn suspend(pid: Pid) {
    kill_process(pid, Signal::STOP).unwrap();
    eventually("it is suspended", || is_suspended(pid).then_some(()));
}

/// SQLite's write lock is byte 120 of its WAL index.
fn is_in_a_transaction(pid: Pid) -> bool {
    let locks = std::fs::read_to_string("/proc/locks").unwrap();
    locks.lines().any(|lock| lock.contains(&format!(" WRITE {} ", pid.as_raw_pid())) && lock.contains(" 120 "))
}

#[test]
fn a_gateway_that_is_suspended_inside_a_transaction_blocks_nobody_and_stays_suspended() {
    let mut lab = Lab::new();
    one_server(&lab, LEGACY);
    let (mut busy, is_over) = (lab.client(), AtomicBool::new(false));
    let pid = Pid::from_child(&busy.child);
    lab.env.push(("TOOLWEIR_CONTEXT".into(), "another".into()));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::SeqCst) {
                assert_has!(refused(&mut busy, "change", json!({})), "consent");
            }
        });
        let _resume = scopeguard::guard((), |()| {
            is_over.store(true, Ordering::SeqCst);
            kill_process(pid, Signal::CONT).unwrap();
        });
        for round in 0..3 {
            eventually("it is caught in a transaction", || {
                suspend(pid);
                is_in_a_transaction(pid).then_some(()).or_else(|| kill_process(pid, Signal::CONT).ok().and(None))
            });
            let mut other = lab.client();
            passes(&mut other, "look", json!({}));
            assert_has!(refused(&mut other, "change", json!({"round": round})), "consent");
            let question = lab.pending().into_iter().find(|question| question["context"] == "another").unwrap();
            lab.run(&["allow", question["id"].as_str().unwrap()]).exits(0);
            passes(&mut other, "change", json!({"round": round}));
            eventually("it is suspended again", || is_suspended(pid).then_some(()));
            kill_process(pid, Signal::CONT).unwrap();
        }
    });
}

#[test]
fn a_gateway_that_is_suspended_while_it_refreshes_a_login_blocks_nobody() {
    let victim = Arc::new(Mutex::new(None));
    let to_suspend = victim.clone();
    let (mut lab, issuer) = (
        Lab::new(),
        issuer(move || {
            if let Some(process) = to_suspend.lock().unwrap().take() {
                suspend(process);
            }
        }),
    );
    issuer.configure(&mut lab, &["r"]);
    log_in(&lab, &["r"]);
    lab.approve();
    let mut first = lab.client();
    let pid = Pid::from_child(&first.child);
    *victim.lock().unwrap() = Some(pid);
    issuer.expire_tokens();
    let call = first.send("tools/call", json!({"name": "look"})).unwrap();
    eventually("it is suspended with the login's lock", || is_suspended(pid).then_some(()));
    assert_eq!(passes(&mut lab.client(), "look", json!({})), "account 1");
    kill_process(pid, Signal::CONT).unwrap();
    assert_eq!(text_of(&first.response(call).unwrap()), "account 1");
}

#[test]
fn a_suspended_console_does_not_keep_the_page_from_opening() {
    let mut lab = Lab::new();
    one_server(&lab, LEGACY);
    let browser = lab.write("browser", "#!/bin/sh\necho $PPID >> \"$0.opened\"");
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
    lab.env.extend([("DISPLAY".into(), ":none".into()), ("BROWSER".into(), browser.display().to_string())]);
    let consoles = || lab.read("browser.opened").lines().filter_map(|pid| pid.parse().ok()).collect::<Vec<u32>>();
    let _ending = scopeguard::guard((), |()| {
        for console in consoles() {
            processes::end(console);
            let _ = kill_process(Pid::from_raw(console as i32).unwrap(), Signal::CONT);
        }
    });
    let mut client = lab.client();
    for number in 0..2 {
        refused(&mut client, "change", json!({"n": number}));
        let console = eventually("a page opens", || consoles().get(number).copied());
        suspend(Pid::from_raw(console as i32).unwrap());
    }
}

/// If the newcomer's wait held up the gateway, the reads would be answered only after that wait had ended in a refusal.
#[test]
fn reads_are_answered_while_another_callers_call_waits_for_the_states_write_lock() {
    const HOLD_LOCK: &str = "import sqlite3, sys
state = sqlite3.connect(sys.argv[1], isolation_level=None)
state.execute('BEGIN IMMEDIATE')
print('locked', flush=True)
sys.stdin.read()";
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let served = Served::new(&lab);
    let reader = Holder::new(&lab, &served, "reader");
    let answer = reader.call("look", json!({}));
    assert_lacks!(answer, "Toolweir");
    // This changes the state, so the next read must load its context again. The ones after it make no query.
    let newcomer = Holder::new(&lab, &served, "newcomer");

    let mut python = lab.program("python3");
    python.args(["-c", HOLD_LOCK]).arg(lab.path("state/state.db")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    assert_eq!(BufReader::new(python.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "locked");

    // A token's first call has to store its context.
    let bearer = format!("Bearer {}", newcomer.token);
    let mirrored = [("mcp-protocol-version", MODERN), ("mcp-method", "tools/call"), ("mcp-name", "look")];
    let headers = served.headers(&[&mirrored[..], &[("authorization", &bearer)]].concat());
    let mut waiting = HttpConnection::to(served.port).unwrap();
    waiting.write("POST /mcp", &headers, &modern_call("look", json!({}))).unwrap();
    for _ in 0..5 {
        assert_eq!(reader.call("look", json!({})), answer);
    }
    let newcomers_lines =
        || lab.log(&[]).into_iter().filter(|line| line["principal"] == "token:newcomer").collect::<Vec<_>>();
    assert_eq!(newcomers_lines(), [] as [Value; 0]);

    // Waiting for it closes its input, and so ends it.
    python.wait().unwrap();
    assert_eq!(eventually("the newcomer's call is decided", || newcomers_lines().pop())["verdict"], "allow");
}
