//! No write is lost when a server is restarted or ended, or when Toolweir's own program is replaced.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use toolweir_e2e::served::Served;
use toolweir_e2e::{Machine, assert_has, eventually, processes};

use crate::principals::Holder;
use crate::*;

const WRITES_PASS: &str = "[[rules]]\ntool = 'm/change'\nthen = 'allow'\ndespite = ['*']";

/// For cases that mostly wait.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| test(case));
        }
    });
}

/// Counts the server's own processes, whose command line names its folder.
fn running(mock: &Mock) -> usize {
    processes::with_argument(mock.folder.to_str().unwrap()).len()
}

fn server_with(lab: &Lab, settings: &str) -> Mock {
    let mock = lab.mock("m", json!({"tools": [open_tool("look", true), open_tool("change", false)]}), settings);
    lab.configure(WRITES_PASS);
    lab.approve();
    mock
}

#[test]
fn a_running_write_outlives_new_settings_and_the_next_process_waits_for_it() {
    let changes = [("'a.example', ", ""), ("'old'", "'new'"), ("'b.example'", "'b.example', 'c.example'")];
    side_by_side(changes, |(old, new)| {
        let lab = Lab::new();
        let mock = server_with(&lab, "sandbox.net = ['a.example', 'b.example']\nenv.AGE = 'old'");
        let mut client = lab.client();
        let orders = json!([{"await": "go"}, {"touch": "written"}, {"text": "all rows"}]);
        let write = client.send("tools/call", json!({"name": "change", "arguments": {"do": orders}})).unwrap();
        eventually("the write has begun", || (mock.calls() == 1).then_some(()));
        lab.reconfigure(old, new);
        lab.approve();
        mock.edit(|script| script["at_exit"] = json!([{"sleep": 300}, {"touch": "saved"}]));
        let (starts, orders) = (mock.starts(), json!([{"environment": true}]));
        let read = client.send("tools/call", json!({"name": "look", "arguments": {"do": orders}})).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(1500));
        assert_eq!(mock.starts(), starts, "two processes would share one store");

        fs::write(mock.folder.join("go"), "").unwrap();
        assert_eq!(text_of(&client.response(write).unwrap()), "all rows");
        eventually("the next process starts", || (mock.starts() > starts).then_some(()));
        assert!(mock.folder.join("written").exists() && mock.folder.join("saved").exists());
        let age = if new == "'new'" { "new" } else { "old" };
        assert_has!(text_of(&client.response(read).unwrap()), format!(r#""AGE":"{age}""#));
    });
}

#[test]
fn an_idle_server_ends_when_a_grant_is_taken_away_and_a_stuck_read_moves_to_the_next() {
    let lab = Lab::new();
    let mock = server_with(&lab, "sandbox.net = ['a.example', 'b.example', 'c.example']");
    let mut client = lab.client();
    passes(&mut client, "look", json!({}));
    lab.reconfigure("'a.example', ", "");
    eventually("the server has ended", || (running(&mock) == 0).then_some(()));

    mock.edit(|script| script["replies"]["look"] = json!([{"silence": true}]));
    let read = client.send("tools/call", json!({"name": "look"})).unwrap();
    eventually("the read has begun", || (mock.calls() == 2).then_some(()));
    // The mock has read its orders once it answers a later call.
    passes(&mut client, "change", json!({}));
    mock.edit(|script| script["replies"]["look"] = json!([{"text": "found"}]));
    lab.reconfigure("'b.example', ", "");
    assert_has!(text_of(&client.response(read).unwrap()), "found", "restarted with new settings", "retried");
}

#[test]
fn a_running_write_outlives_a_new_secret_of_its_token() {
    let lab = Lab::new();
    let mock = server_with(&lab, "");
    let served = Served::new(&lab);
    let old = Holder::new(&lab, &served, "robot");
    std::thread::scope(|scope| {
        let write = scope.spawn(|| old.call("change", json!({"do": [{"await": "go"}, {"text": "all rows"}]})));
        eventually("the write has begun", || (mock.calls() == 1).then_some(()));
        let token = lab.run(&["token", "rotate", "robot"]).exits(0).stdout.trim().into();
        // Any request makes the gateway read the tokens again.
        served.call("/mcp", "missing", json!({}), &[]);
        std::thread::sleep(std::time::Duration::from_millis(300));
        fs::write(mock.folder.join("go"), "").unwrap();
        assert_eq!(write.join().unwrap(), "all rows");
        assert_eq!(Holder { served: &served, token }.call("look", json!({"do": [{"text": "found"}]})), "found");
    });
}

#[test]
fn a_call_that_waits_for_its_server_is_not_sent_once_its_token_is_revoked() {
    let lab = Lab::new();
    let mock = server_with(&lab, "env.AGE = 'old'");
    let served = Served::new(&lab);
    let robot = Holder::new(&lab, &served, "robot");
    std::thread::scope(|scope| {
        scope.spawn(|| robot.call("change", json!({"do": [{"silence": true}]})));
        eventually("the write has begun", || (mock.calls() == 1).then_some(()));
        lab.reconfigure("'old'", "'new'");
        lab.approve();
        let waiting = scope.spawn(|| robot.call("change", json!({})));
        std::thread::sleep(std::time::Duration::from_millis(1000));
        lab.run(&["token", "revoke", "robot"]).exits(0);
        assert_has!(waiting.join().unwrap(), "not sent", "revoked");
    });
    assert_eq!(mock.calls(), 1);
    eventually("the server has ended", || (running(&mock) == 0).then_some(()));
}

#[derive(Debug, Clone, Copy)]
enum Ending {
    HangUp,
    Gateway(Signal),
    /// As at a logout, but for the server itself.
    GatewayAndMonitor,
}

#[test]
fn a_server_gets_seconds_to_save_however_the_gateway_ends() {
    let endings =
        [Ending::HangUp, Ending::Gateway(Signal::TERM), Ending::Gateway(Signal::KILL), Ending::GatewayAndMonitor];
    side_by_side(
        Machine::BOTH.into_iter().flat_map(|machine| endings.map(|ending| (machine, ending))),
        |(machine, ending)| {
            let lab = Lab::on(machine);
            let mock = server_with(&lab, "");
            let mut client = lab.client();
            passes(&mut client, "change", json!({}));
            // It says more than a pipe holds.
            mock.edit(|script| {
                script["at_exit"] =
                    json!([{"sleep": 3000}, {"stderr": 200_000}, {"line": "saving"}, {"touch": "saved"}])
            });
            let gateway = Pid::from_child(&client.child);
            match ending {
                Ending::HangUp => client.hang_up(),
                Ending::Gateway(signal) => kill_process(gateway, signal).unwrap(),
                Ending::GatewayAndMonitor => {
                    for child in processes::children(client.child.id()) {
                        processes::end(child);
                    }
                    kill_process(gateway, Signal::TERM).unwrap();
                }
            }
            eventually("the server has ended", || (running(&mock) == 0).then_some(()));
            assert!(mock.folder.join("saved").exists(), "{machine:?}, {ending:?}");
        },
    );
}

#[test]
fn a_server_may_save_on_sigterm_or_for_as_long_as_it_writes_and_is_killed_in_the_end() {
    let on_term = "trap 'sleep 2; touch saved' TERM; while :; do sleep 1; done";
    let steadily = "for n in 1 2 3 4 5 6 7 8; do sleep 1; echo $n > part$n; done; touch saved";
    side_by_side(
        Machine::BOTH.into_iter().flat_map(|machine| [(machine, on_term), (machine, steadily)]),
        |(machine, saving)| {
            let lab = Lab::on(machine);
            let mock = Mock::new(lab.path("mocks/m"), json!({"tools": [open_tool("look", true)]}));
            let script = format!("{} $0; cd $0; test -e used || exit; {saving}", lab.binary("mock-server").display());
            let (arguments, folder, programs) =
                (json!(["-c", script, mock.folder]), json!(mock.folder), json!(lab.path("bin")));
            lab.configure(&format!("[servers.m]\ncommand = 'sh'\nargs = {arguments}\nsandbox = {{ write = [{folder}], read = [{programs}] }}"));
            lab.approve();
            let mut client = lab.client();
            passes(&mut client, "look", json!({"do": [{"touch": "used"}]}));
            client.child.kill().unwrap();
            eventually("the server has ended", || (running(&mock) == 0).then_some(()));
            assert!(mock.folder.join("saved").exists(), "{machine:?}: {saving}");
        },
    );
}

#[test]
fn a_gateway_whose_program_was_replaced_or_deleted_starts_servers_and_opens_the_page() {
    for (machine, is_replaced) in [(Machine::Open, true), (Machine::WithoutUserNamespaces, false)] {
        let mut lab = Lab::on(machine);
        one_server(&lab, LEGACY);
        let browser = lab.write("browser", "#!/bin/sh\necho $PPID > \"$0.opened\"");
        fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
        lab.env.extend([("DISPLAY".into(), ":99".into()), ("BROWSER".into(), browser.display().to_string())]);
        let mut client = lab.client();
        fs::remove_file(lab.path("bin/toolweir")).unwrap();
        if is_replaced {
            lab.write("bin/toolweir", "not a program");
        }
        passes(&mut client, "look", json!({}));
        assert_has!(refused(&mut client, "change", json!({})), "consent");
        processes::end(eventually("the page opens", || lab.read("browser.opened").trim().parse().ok()));
    }
}

#[test]
fn a_restarted_client_finds_what_the_server_saved_for_the_last_one() {
    let lab = Lab::new();
    let mock = server_with(&lab, "");
    let [mut first, mut beside] = [lab.client(), lab.client()];
    passes(&mut first, "change", json!({}));
    passes(&mut beside, "look", json!({}));
    drop(beside);
    mock.edit(|script| script["at_exit"] = json!([{"sleep": 1500}, {"touch": "saved"}]));
    first.child.kill().and_then(|()| first.child.wait()).unwrap();
    let mut next = lab.client();
    passes(&mut next, "look", json!({}));
    assert!(mock.folder.join("saved").exists());
    drop(next);
    assert_eq!(fs::read_dir(lab.path("state/running")).unwrap().count(), 0);
}
