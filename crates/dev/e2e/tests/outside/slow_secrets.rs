//! A secret that is slow to come holds up only the server that needs it.

use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use toolweir_e2e::web::MockSite;
use toolweir_e2e::{assert_has, assert_lacks, eventually};

use crate::remote::{at, speak, status};
use crate::*;

/// Approves `site` as the remote server `r` with these settings, and a local server `other`.
fn approve_beside_another(lab: &Lab, site: &MockSite, settings: &str) {
    at(lab, &format!("http://127.0.0.1:{}/mcp", site.port), settings);
    lab.mock("other", json!({"tools": [open_tool("look", true)]}), "tools.look.returns = []");
    lab.approve();
}

fn start_call(client: &mut Client) -> u64 {
    client.send("tools/call", json!({"name": "r__look", "arguments": {}})).unwrap()
}

#[test]
fn a_secret_from_a_pipe_holds_up_no_other_server() {
    let lab = Lab::new();
    let file = lab.write("home/key", "decoy");
    let site = MockSite::new(|request| speak(request, "answered"));
    approve_beside_another(&lab, &site, "headers.X-Key = '${KEY}'\nsecrets.KEY.from = 'file:~/key'");
    std::fs::remove_file(&file).unwrap();
    Lab::finish(lab.program("mkfifo").arg(&file), "").exits(0);

    let mut client = lab.client();
    let waiting = start_call(&mut client);
    passes(&mut client, "other__look", json!({}));
    std::fs::write(&file, "from-the-pipe").unwrap();
    assert_eq!(text_of(&client.response(waiting).unwrap()), "answered");
    assert_eq!(site.requests().last().unwrap().header("x-key"), Some("from-the-pipe"));
}

#[test]
fn a_keyring_that_does_not_answer_holds_up_no_other_server() {
    let mut lab = Lab::new();
    let is_refusing = Arc::new(AtomicBool::new(false));
    let refuses = is_refusing.clone();
    let site = MockSite::new(move |request| match refuses.load(Ordering::SeqCst) {
        true => status(401, "WWW-Authenticate: Bearer"),
        false => speak(request, "answered"),
    });
    approve_beside_another(&lab, &site, "");
    // A refusal leaves a login file, which is then made to say that the tokens are in the keyring.
    is_refusing.store(true, Ordering::SeqCst);
    refused(&mut lab.client(), "r__look", json!({}));
    let mut files = std::fs::read_dir(lab.path("state/logins")).unwrap().map(|file| file.unwrap().path());
    let login = files.find(|path| path.extension().unwrap() == "json").unwrap();
    let record = std::fs::read_to_string(&login).unwrap();
    std::fs::write(&login, record.replace(r#""is_in_keyring":false"#, r#""is_in_keyring":true"#)).unwrap();

    let bus = UnixListener::bind(lab.path("bus")).unwrap();
    bus.set_nonblocking(true).unwrap();
    lab.env.push(("DBUS_SESSION_BUS_ADDRESS".into(), format!("unix:path={}", lab.path("bus").display())));
    let mut client = lab.client();
    let waiting = start_call(&mut client);
    let unanswered = eventually("the keyring is asked", || bus.accept().ok());
    passes(&mut client, "other__look", json!({}));
    drop((unanswered, bus));
    assert_has!(text_of(&client.response(waiting).unwrap()), "toolweir login r");
}

#[test]
fn a_secret_file_of_an_idle_server_is_withheld_also_when_it_is_added_later() {
    let lab = Lab::new();
    lab.write("home/first", "plum-orchard-lantern\n");
    lab.write("home/second", "quince-meadow-candle\n");
    approve_beside_another(
        &lab,
        &MockSite::new(|request| speak(request, "answered")),
        "secrets.FIRST.from = 'file:~/first'",
    );
    let mut client = lab.client();
    let mut echo = |text: &str| passes(&mut client, "other__look", json!({"text": text}));
    assert_lacks!(echo("plum-orchard-lantern"), "plum-orchard-lantern");
    assert_has!(echo("quince-meadow-candle"), "quince-meadow-candle");
    lab.reconfigure("secrets.FIRST", "secrets.SECOND.from = 'file:~/second'\nsecrets.FIRST");
    assert_lacks!(echo("quince-meadow-candle"), "quince-meadow-candle");
}
