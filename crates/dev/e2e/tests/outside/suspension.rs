//! A suspended process blocks no other, whichever lock it holds.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use toolweir_e2e::{assert_has, eventually, processes};

use crate::principals::{issuer, log_in};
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
