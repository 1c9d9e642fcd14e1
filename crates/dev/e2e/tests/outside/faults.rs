//! Kills, full disks, broken state and a jumping clock. No write runs unapproved, twice or unlogged, and nothing is lost.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use toolweir_e2e::{Clock, assert_has, eventually};

use crate::world::World;
use crate::*;

const ALLOWED: &str = "[[rules]]\ntool = 'm/change'\nthen = 'allow'\ndespite = ['*']";

fn writes(mock: &Mock) -> Vec<Value> {
    let calls = mock.received("tools/call").into_iter().filter(|call| call["params"]["name"] == "change");
    calls.map(|call| call["params"]["arguments"]["n"].clone()).collect()
}

fn logged_writes(lab: &Lab) -> usize {
    lab.run(&["log", "--verify"]).exits(0);
    lab.log(&["--tool", "change", "--verdict", "allow"]).len()
}

/// Kills at random within a span that follows how long the work takes, so that half of the kills land inside it.
struct Killer {
    span: Duration,
    /// After the work's effect, and before it.
    counts: [usize; 2],
}

impl Killer {
    fn kill(&self, random: &mut fastrand::Rng, process: &mut Child) {
        std::thread::sleep(self.span.mul_f64(random.f64()));
        process.kill().and_then(|()| process.wait()).unwrap();
    }

    fn note(&mut self, was_done: bool) {
        self.counts[usize::from(!was_done)] += 1;
        self.span = self.span.mul_f64(if was_done { 0.85 } else { 1.2 });
    }
}

#[test]
fn sigkill_at_random_moments_loses_nothing_and_repeats_nothing() {
    let rounds: usize = std::env::var("TOOLWEIR_KILLS").map_or(60, |count| count.parse().unwrap());
    let (lab, mut random) = (Lab::new(), fastrand::Rng::with_seed(8));
    let drifting = lab.mock("drifting", json!({"tools": [open_tool("look", true)]}), "");
    let mock = one_server(&lab, LEGACY);
    let (config, start) = (lab.read("config/toolweir.toml"), Instant::now());
    lab.run(&["review", "--check", "drifting"]).exits(0);
    let mut killers = [2, 2, 1, 1].map(|times| Killer { span: start.elapsed() * times, counts: [0; 2] });
    for killer in killers[2..].iter_mut() {
        killer.span /= 8;
    }
    let spawn = |args: &[&str]| lab.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (mut client, mut approved) = (lab.connect(&["m"], LEGACY, json!({})), Vec::new());
    for round in 0..rounds {
        let (killer, call) = (&mut killers[round % 4], json!({"n": round}));
        if round % 4 == 0 {
            drifting.edit(|script| script["tools"][0]["title"] = format!("Title {round}.").into());
            killer.kill(&mut random, &mut spawn(&["review", "--yes", "drifting"]));
            killer.note(lab.read("config/toolweir.lock").contains(&format!("Title {round}.")));
        } else if round % 4 == 1 {
            let (name, program) = (format!("added{round}"), lab.binary("mock-server").display().to_string());
            let folder = drifting.folder.to_str().unwrap();
            killer.kill(&mut random, &mut spawn(&["add", &name, "--yes", "--write", folder, "--", &program, folder]));
            killer.note(lab.read("config/toolweir.lock").contains(&name));
        } else {
            assert_has!(refused(&mut client, "change", call.clone()), "consent");
            let waiting = || lab.pending().into_iter().find(|question| question["arguments"] == call);
            let mut allow = spawn(&["allow", waiting().unwrap()["id"].as_str().unwrap()]);
            if round % 4 == 2 {
                killer.kill(&mut random, &mut allow);
                killer.note(waiting().is_none());
            }
            allow.wait().unwrap();
            approved.extend(waiting().is_none().then(|| json!(round)));
            if round % 4 == 3 {
                client.send("tools/call", json!({"name": "change", "arguments": call})).unwrap();
                killer.kill(&mut random, &mut client.child);
                client = lab.connect(&["m"], LEGACY, json!({}));
                passes(&mut client, "look", json!({}));
                killer.note(writes(&mock).contains(&json!(round)));
            }
            for _ in 0..2 {
                client.call("change", call.clone()).unwrap();
            }
            lab.run(&["deny", waiting().unwrap()["id"].as_str().unwrap()]).exits(0);
        }
        let lock: Value = serde_json::from_str(&lab.read("config/toolweir.lock")).unwrap();
        assert!(
            lock["servers"]["drifting"]["tools"]["look"].is_object()
                && lock["servers"]["m"]["tools"]["change"].is_object()
        );
        assert!(lab.read("config/toolweir.toml").contains(config.trim_end()));
    }
    let ran = writes(&mock);
    assert!(
        ran.iter().all(|write| approved.contains(write))
            && ran.is_sorted_by(|first, next| first.as_u64() < next.as_u64())
    );
    assert!((ran.len()..=approved.len()).contains(&logged_writes(&lab)));
    let counts = killers.map(|killer| killer.counts);
    println!(
        "kills after and before the effect of review, add, allow and a call: {counts:?}; {} writes ran",
        ran.len()
    );
    assert!(!ran.is_empty() && counts.iter().any(|[_, before]| *before > 0));
}

/// Toolweir, in a mount namespace that `script` has arranged. `$S` and `$C` are the folders of the state and the config.
fn mounted(lab: &Lab, script: &str, args: &[&str]) -> Command {
    let mut command = lab.program("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", script, "sh"]).arg(lab.binary("toolweir")).args(args);
    command.env("S", lab.path("state")).env("C", lab.path("config")).stderr(Stdio::null());
    command
}

#[test]
fn on_a_full_disk_no_write_runs_unlogged_and_no_pin_is_lost() {
    let mut lab = Lab::new();
    lab.configure(ALLOWED);
    let mock = one_server(&lab, LEGACY);
    let script = r#"mount -t tmpfs -o size=1m tmpfs "$S"; exec "$@""#;
    let mut client = Client::spawn(&mut mounted(&lab, script, &["run"]), MODERN, json!({})).unwrap();
    passes(&mut client, "change", json!({}));
    let state = format!("/proc/{}/root{}", client.child.id(), lab.path("state").display());
    fs::write(format!("{state}/filler"), vec![0; 1 << 20]).unwrap_err();
    let answers: Vec<_> = (0..40).map(|_| said(&mut client, "change", json!({}))).collect();
    assert_has!(answers[39], "cannot read or write its own state");
    fs::remove_file(format!("{state}/filler")).unwrap();
    passes(&mut client, "change", json!({}));

    mock.edit(|script| script["tools"][0]["title"] = "New".into());
    let script = r#"cp -r "$C" saved; mount -t tmpfs -o size=64k tmpfs "$C"; cp saved/* "$C"; cat /dev/zero >"$C/filler" || true
        "$@" || echo "status $?"; rm "$C/filler"; diff -r saved "$C""#;
    assert_has!(
        Lab::finish(&mut mounted(&lab, script, &["review", "--yes"]), "").exits(0).output,
        "toolweir.lock: No space",
        "status 2"
    );
    lab.env.push(("TOOLWEIR_STATE".into(), state));
    assert_eq!(logged_writes(&lab), writes(&mock).len());
}

#[test]
fn state_that_is_read_only_corrupt_or_deleted_refuses_calls() {
    let lab = Lab::new();
    lab.configure(ALLOWED);
    let mock = one_server(&lab, LEGACY);
    let script = r#"mount --bind "$S" "$S"; mount -o remount,bind,ro "$S"; exec "$@""#;
    assert_has!(
        refused(
            &mut Client::spawn(&mut mounted(&lab, script, &["run"]), MODERN, json!({})).unwrap(),
            "change",
            json!({})
        ),
        "own state"
    );
    let whole = fs::read(lab.path("state/state.db")).unwrap();
    for broken in [vec![7; 9000], whole[..5000].to_vec(), [&whole[..4096], &vec![7; whole.len() - 4096]].concat()] {
        lab.write("state/state.db", &broken);
        assert_has!(refused(&mut lab.client(), "change", json!({})), "own state");
        assert_has!(lab.run(&["pending"]).exits(2).output, "state.db", "Move");
        assert_eq!(fs::read(lab.path("state/state.db")).unwrap(), broken);
    }
    assert_eq!(mock.calls(), 0);

    lab.write("state/state.db", whole);
    let mut client = lab.client();
    passes(&mut client, "change", json!({}));
    fs::remove_dir_all(lab.path("state/audit")).and_then(|()| fs::remove_dir_all(lab.path("state/heads"))).unwrap();
    passes(&mut client, "change", json!({}));
    assert_eq!(logged_writes(&lab), 1);
    fs::remove_dir_all(lab.path("state")).unwrap();
    eventually("it notices", || said(&mut client, "look", json!({})).contains("own state").then_some(()));
    passes(&mut lab.client(), "look", json!({}));
}

#[test]
fn a_jump_of_the_clock_revives_no_yes_and_drops_no_label() {
    let mut world = World::new("");
    let (clock, mut client) = (Clock::of(&mut world.lab, false), world.lab.client());
    passes(&mut client, "files__look", json!({}));
    for offset in ["+400d", "-400d", "-10m", "+0"] {
        refused(&mut client, "files__change", json!({"n": offset}));
        world.lab.answer("allow");
        clock.set(offset);
        world.asks(&mut client, "files__change", json!({"n": offset}));
        assert_has!(world.asks(&mut world.lab.client(), "weather__look", json!({})), "private data");
    }
    assert_eq!(logged_writes(&world.lab), 0);
    refused(&mut client, "files__change", json!({}));
    world.lab.answer("allow");
    passes(&mut client, "files__change", json!({}));
}

#[test]
fn twenty_gateways_start_on_one_empty_state_and_share_each_yes() {
    let mut lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    fs::remove_dir_all(lab.path("state")).unwrap();
    lab.env.push(("TOOLWEIR_CONTEXT".into(), "chat".into()));
    let mut clients: Vec<_> = (0..20).map(|_| lab.client()).collect();
    let mut all_call = |tool: &str, number: usize| {
        let ids: Vec<_> = clients
            .iter_mut()
            .map(|client| client.send("tools/call", json!({"name": tool, "arguments": {"n": number}})).unwrap())
            .collect();
        let answers = clients.iter_mut().zip(ids).map(|(client, id)| text_of(&client.response(id).unwrap()));
        answers
            .inspect(|answer| assert!(!answer.contains("own state")))
            .filter(|answer| !answer.starts_with("Toolweir"))
            .count()
    };
    assert_eq!(all_call("look", 0), 20);
    for number in 0..5 {
        assert_eq!(all_call("change", number), 0);
        lab.answer("allow");
        assert_eq!(all_call("change", number), 1);
        lab.answer("deny");
    }
    assert_eq!((writes(&mock).len(), logged_writes(&lab)), (5, 5));
}
