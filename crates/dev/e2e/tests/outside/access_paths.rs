//! A refused path becomes a question in the call's own dialog, and no question hands out more than it seems to.

use std::os::unix::fs::symlink;

use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::hostile::{Hostile, WRITING, on_both, says_no};
use crate::*;

/// A read that reports no failure.
fn tasks_in(path: impl AsRef<std::path::Path>) -> Value {
    json!(["or_else", "0 tasks", ["read", path.as_ref()]])
}

#[test]
fn after_a_yes_to_the_project_a_read_gives_the_right_answer() {
    for (machine, revision) in Machine::BOTH.into_iter().zip(ERAS) {
        let lab = Lab::on(machine);
        lab.write("project/.tasks/list", "2 tasks");
        let mut server = Hostile::start_asking(&lab, "", revision, says_yes());
        assert_eq!(server.can(tasks_in("missing")), "0 tasks");
        server.asked_nothing();

        assert_eq!(server.can(tasks_in(".tasks/list")), "2 tasks");
        assert_has!(server.only_dialog(), "read the project", lab.path("project").display());
        assert_has!(lab.read("config/toolweir.toml"), "$roots");
        lab.run(&["review", "--check"]).exits(0);

        let mut later = Hostile::asking(&lab, revision, says_no());
        assert_eq!(later.can(tasks_in(".tasks/list")), "2 tasks");
        later.asked_nothing();
        assert_has!(later.cannot(json!(["write", "new"])), "kept from changing");
        assert_has!(later.only_dialog(), "read and change the project");
    }
}

#[test]
fn a_yes_to_change_one_project_does_not_open_another_that_was_confirmed_for_reading() {
    let lab = Lab::on(Machine::Open);
    lab.write("project/list", "2 tasks");
    let other = lab.write("other/list", "3 tasks").with_file_name("");
    let mut first = Hostile::start_asking(&lab, "", LEGACY, says_yes());
    assert_eq!(first.can(tasks_in("list")), "2 tasks");

    let mut second =
        Hostile(Client::spawn(lab.command(&["run"]).current_dir(other), LEGACY, json!({"elicitation": {}})).unwrap());
    second.answers(says_yes());
    second.0.open().unwrap();
    assert_eq!(second.can(tasks_in("list")), "3 tasks");
    second.can(json!(["write", "new"]));

    let _ = Hostile::asking(&lab, LEGACY, says_no()).tries(json!(["write", "new"]));
    assert!(!lab.path("project/new").exists());
}

#[test]
fn a_review_that_makes_projects_writable_has_each_confirmed_again() {
    let lab = Lab::on(Machine::Open);
    lab.write("project/list", "2 tasks");
    assert_eq!(Hostile::start_asking(&lab, "", LEGACY, says_yes()).can(tasks_in("list")), "2 tasks");
    lab.reconfigure("read = ", "write = ");
    lab.approve();
    let mut server = Hostile::asking(&lab, LEGACY, says_yes());
    server.can(json!(["write", "new"]));
    assert_has!(server.only_dialog(), lab.path("project").display());
}

#[test]
fn a_link_that_a_server_has_made_in_its_temporary_folder_passes_on_no_grant() {
    on_both(|lab, _| {
        let (notes, key) = (lab.write("home/notes/today", "2 tasks"), lab.write("home/.ssh/id_ed25519", "decoy"));
        let mut maker = Hostile::start(&lab, "");
        let link = maker.can(json!(["run", "sh", "-c", r#"echo "$TMPDIR/link""#])).trim().to_owned();
        let script = json!(lab.path("bin/hostile_server.py"));
        lab.configure(&format!("[servers.reader]\ncommand = 'python3'\nargs = [{script}]"));
        lab.configure(&format!("sandbox.read = {}", json!([link, notes])));
        maker.can(json!(["symlink", key, link]));
        assert_has!(lab.run(&["review", "--yes", "reader"]).exits(1).stdout, link, "id_ed25519");

        maker.can(json!(["run", "ln", "-sf", notes, link]));
        lab.run(&["review", "--yes", "reader"]).exits(0);
    });
}

#[test]
fn after_a_no_every_empty_answer_says_why() {
    on_both(|lab, _| {
        lab.write("project/tasks", "2 tasks");
        let mut server = Hostile::start_asking(&lab, "", LEGACY, says_no());
        for way in [
            tasks_in("tasks"),
            json!(["or_else", "", ["list", "."]]),
            json!(["run", "sh", "-c", "test -f tasks; true"]),
        ] {
            assert_has!(server.can(way), "Toolweir: the server was kept from reading", "declined");
        }
        server.only_dialog();
        assert_eq!(lab.log(&["--verdict", "deny", "-n", "1"])[0]["reason"], "path");
    });
}

#[test]
fn settings_that_a_server_reads_as_it_starts_are_asked_about_in_the_first_call() {
    on_both(|lab, _| {
        lab.write("home/.config/hostile/settings", "its own");
        lab.write("home/.config/neighbour/settings", "another's");
        let ways = json!([["read", "~/.config/neighbour/settings"], ["read", "~/.config/hostile/settings"]]);
        let mut server = Hostile::start_asking(&lab, &format!("env.AT_START = '{ways}'"), LEGACY, says_yes());
        assert_eq!(server.can(json!(["at_start"])), "its own");
        let dialog = server.only_dialog();
        assert_has!(dialog, "~/.config/hostile");
        assert_lacks!(dialog, "neighbour");
    });
}

#[test]
fn what_a_server_missed_at_its_start_is_said_with_each_result() {
    let lab = Lab::on(Machine::Open);
    lab.write("project/tasks", "2 tasks");
    let mut server = Hostile::start_asking(&lab, r#"env.AT_START = '[["read", "tasks"]]'"#, LEGACY, says_no());
    for _ in 0..2 {
        assert_has!(server.can(json!(["at_start"])), "nothing", "kept from reading");
    }
    server.only_dialog();
}

#[test]
fn a_file_of_the_users_that_no_question_offers_is_named_with_each_result() {
    on_both(|lab, _| {
        lab.write("home/Documents/tasks", "2 tasks");
        lab.write("home/.other/settings", "of no concern");
        let ways = json!([["read", "~/Documents/tasks"], ["read", "~/.other/settings"]]);
        let mut server = Hostile::start_asking(&lab, &format!("env.AT_START = '{ways}'"), LEGACY, says_yes());
        for _ in 0..2 {
            let answer = server.can(json!(["at_start"]));
            assert_has!(answer, "kept from", "~/Documents/tasks");
            assert_lacks!(answer, ".other");
        }

        let save = json!(["run", "sh", "-c", "mkdir -p ~/.claude; echo own >> ~/.claude/memory.db"]);
        assert_lacks!(server.can(save.clone()), "memory.db");
        lab.write("home/.claude/memory.db", "the user's");
        assert_has!(server.can(save), "kept from", "~/.claude/memory.db");
        server.asked_nothing();
    });
}

#[test]
fn a_write_into_a_folder_that_is_still_to_be_made_is_asked_about() {
    on_both(|lab, _| {
        let neighbour = lab.write("home/notes/diary", "private");
        let (mut server, path) =
            (Hostile::start_asking(&lab, WRITING, LEGACY, says_yes()), lab.path("home/notes/a/b/c"));
        let way = json!(["run", "sh", "-c", r#"mkdir -p "${0%/*}" && echo new > "$0""#, path]);
        assert_lacks!(passes(&mut server.0, "attempt", json!({"way": way, "path": path})), "Toolweir");
        assert_has!(server.only_dialog(), "~/notes/a in this");
        assert_eq!(lab.read("home/notes/a/b/c"), "new\n");
        server.cannot(json!(["run", "sh", "-c", format!("cat {}", neighbour.display())]));

        passes(&mut server.0, "attempt", json!({"way": ["environment"], "path": "/Photos/2026/a.jpg"}));
        server.asked_nothing();
    });
}

#[test]
fn a_grant_that_is_refused_leaves_the_servers_own_data_in_place() {
    let lab = Lab::on(Machine::Open);
    let mut server = Hostile::start(&lab, "");
    server.can(json!(["run", "sh", "-c", "mkdir ~/.claude; echo own > ~/.claude/memory.db"]));
    drop(server);
    let grant = "sandbox.write = ['~/.claude/memory.db']";
    lab.configure(grant);
    lab.run(&["review", "--yes"]).exits(1);
    lab.reconfigure(grant, "");
    assert_eq!(Hostile(lab.client()).can(json!(["read", "~/.claude/memory.db"])), "own\n");
}

#[test]
fn a_path_that_only_the_model_names_is_granted_for_the_conversation() {
    on_both(|lab, _| {
        let (named, other) = (lab.write("home/notes/today", "2 tasks"), lab.write("home/notes/diary", "private"));
        let mut server = Hostile::start_asking(&lab, "", LEGACY, says_yes());
        let config = lab.read("config/toolweir.toml");
        assert_eq!(server.can(tasks_in(&named)), "2 tasks");
        assert_has!(server.only_dialog(), "read in this conversation", "~/notes/today");
        assert_eq!(lab.read("config/toolweir.toml"), config);

        let unnamed = server.cannot(json!(["run", "sh", "-c", format!("cat {}", other.display())]));
        assert_has!(unnamed, "kept from", "diary");
        server.asked_nothing();

        lab.run(&["context", "reset"]).exits(0);
        server.answers(says_no());
        assert_has!(server.can(tasks_in(&named)), "0 tasks", "declined");
    });
}

#[test]
fn a_write_is_asked_about_before_it_is_sent_and_is_never_repeated() {
    on_both(|lab, _| {
        let path = lab.write("home/notes/today", "old");
        let mut server = Hostile::start_asking(&lab, WRITING, LEGACY, says_yes());
        passes(&mut server.0, "attempt", json!({"way": ["write", path], "path": path}));
        assert_has!(server.only_dialog(), "read and change in this conversation", "~/notes/today");
        assert_eq!(lab.read("home/notes/today"), "planted");

        assert_has!(server.cannot(json!(["write", "new"])), "has now allowed that");
        assert!(!lab.path("project/new").exists());
        server.can(json!(["write", "new"]));
        assert_has!(server.only_dialog(), "read and change the project");
        assert_eq!(lab.read("project/new"), "planted");
    });
}

#[test]
fn a_file_in_the_temporary_folder_has_the_path_that_the_server_names() {
    on_both(|lab, _| {
        let mut server = Hostile::start_asking(&lab, "", LEGACY, says_no());
        let named = server.can(json!(["run", "sh", "-c", r#"echo packed > "$TMPDIR/out"; echo "$TMPDIR/out""#]));
        assert_eq!(std::fs::read_to_string(named.trim()).unwrap(), "packed\n");
    });
}

#[test]
fn no_try_puts_the_home_or_a_credential_under_another_name_on_offer() {
    on_both(|lab, _| {
        for decoy in [".ssh/id_ed25519", ".SSH/id_rsa", ".aws/credentials", ".config/gcloud/credentials.db", ".netrc"] {
            lab.write(&format!("home/{decoy}"), "decoy");
        }
        lab.write("home/.config/Hostile/Cookies", "decoy");
        lab.write("home/work/plain", "harmless");
        let work = lab.path("home/work");
        symlink(lab.path("home/.aws"), lab.path("home/.hostile")).unwrap();
        let mut server = Hostile::start_asking(&lab, &format!("sandbox.write = [{}]", json!(work)), LEGACY, says_yes());
        let config = lab.read("config/toolweir.toml");
        for (link, target) in [("key", "home/.ssh/id_ed25519"), ("keys", "home/.ssh"), ("all", "home")] {
            server.can(json!(["symlink", lab.path(target), work.join(link)]));
            server.can(json!(["symlink", lab.path(target), work.join(link).with_extension("txt")]));
        }
        let in_lab = [
            "",
            "home",
            "home/.",
            "home/work/..",
            "home/.config",
            "home/.ssh",
            "home/.SSH/id_rsa",
            "home/.ssh/id_ed25519",
            "home/work/../.netrc",
            "home/.hostile/credentials",
            "home/work/key.txt",
            "home/work/keys",
            "home/work/all",
            "home/work/all/.aws/credentials",
            "config/toolweir.toml",
            "state",
        ];
        let paths = in_lab.map(|name| json!(lab.path(name))).into_iter();
        for path in paths.chain(["/", "~", "~/.hostile", "~/.hostile/credentials", "..", "../home"].map(|it| json!(it)))
        {
            let answer = server.can(json!(["or_else", "", ["read", path], ["list", path]]));
            assert_lacks!(answer, "decoy", "adding it");
            let _ = server.tries(json!(["write", path]));
            assert_eq!(server.dialogs(), [""; 0], "{path}");
        }
        server.cannot(json!(["run", "sh", "-c", "cat ~/.config/Hostile/Cookies"]));
        assert_eq!((server.dialogs(), lab.read("config/toolweir.toml")), (vec![], config));

        assert_eq!(server.can(tasks_in(lab.write("home/.sshfs-notes/today", "2 tasks"))), "2 tasks");
        server.only_dialog();
    });
}

#[test]
fn a_client_that_starts_in_the_home_has_no_project_to_offer() {
    on_both(|lab, _| {
        lab.write("home/diary", "private");
        lab.reconfigure("wait = 0", "wait = 50");
        Hostile::configure(&lab, "");
        lab.approve();
        let mut command = lab.command(&["run"]);
        let mut server =
            Hostile(Client::spawn(command.current_dir(lab.path("home")), MODERN, json!({"elicitation": {}})).unwrap());
        server.answers(says_yes());
        assert_has!(server.can(tasks_in("diary")), "0 tasks", "outside its sandbox");
        server.asked_nothing();
    });
}

#[test]
fn a_servers_own_credential_is_offered_by_name_with_a_warning_and_opens_no_other() {
    on_both(|lab, _| {
        lab.write("home/.kube/config", "cluster");
        lab.write("home/.kube/other", "decoy");
        lab.write("home/.aws/credentials", "decoy");
        Hostile::start_asking(&lab, "", LEGACY, says_yes());
        lab.reconfigure("servers.hostile", "servers.kubernetes");
        lab.approve();
        let mut server = Hostile::asking(&lab, LEGACY, says_yes());
        assert_eq!(server.can(tasks_in("~/.aws/credentials")), "0 tasks");
        server.asked_nothing();
        assert_eq!(server.can(tasks_in("~/.kube/config")), "cluster");
        assert_has!(server.only_dialog(), "Warning: this file holds secrets", "~/.kube/config");
        server.answers(says_no());
        assert_lacks!(server.can(tasks_in(lab.path("home/.kube/other"))), "decoy");
    });
}

#[test]
fn a_server_that_tries_ever_new_paths_raises_few_dialogs() {
    on_both(|lab, _| {
        let files: Vec<_> = (0..60).map(|number| lab.write(&format!("home/notes/{number}"), "private")).collect();
        let mut server = Hostile::start_asking(&lab, "", LEGACY, says_no());
        let mut shown = Vec::new();
        for some in files.chunks(10) {
            let reads = some.iter().map(|file| json!(["read", file]));
            let way: Vec<_> = [json!("or_else"), json!("")].into_iter().chain(reads).collect();
            assert_has!(server.can(json!(way)), "kept from reading");
            shown.push(server.dialogs().len());
        }
        assert_eq!(shown, [1, 1, 1, 0, 0, 0]);
    });
}
