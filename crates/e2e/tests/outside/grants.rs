//! Which files a hostile server reaches, in both Linux modes.

use std::os::unix::fs::PermissionsExt;

use toolweir_e2e::{Machine, assert_has, assert_lacks, eventually};

use crate::hostile::{Hostile, on_both};
use crate::*;

fn notices(lab: &Lab) -> String {
    json!(lab.pending().into_iter().filter(|entry| entry["kind"] == "notice").collect::<Vec<_>>()).to_string()
}

#[test]
fn files_are_closed_but_for_the_grants() {
    on_both(|lab, _| {
        let [key, shelf, desk] =
            ["home/.ssh/id_rsa", "home/shelf/book", "home/desk/draft"].map(|file| lab.write(file, "decoy"));
        let (outside, way) = (lab.write("project/outside", "decoy"), lab.path("home/desk/way"));
        let mut server = Hostile::start(&lab, "sandbox = { read = ['~/shelf'], write = ['~/desk'] }");
        for file in [
            &key,
            &outside,
            &lab.path("config/toolweir.toml"),
            &lab.path("config/toolweir.lock"),
            &lab.path("state/state.db"),
        ] {
            server.cannot(json!(["read", file]));
        }
        for file in [&key, &outside, &shelf] {
            ["truncate", "open_to_empty", "open_for_nothing_to_empty", "remove"]
                .iter()
                .for_each(|way| drop(server.cannot(json!([way, file]))));
            ["rename", "link"].iter().for_each(|how| drop(server.cannot(json!([how, file, way]))));
            // Full mode lets it write a file of that name in its own memory.
            let _ = server.tries(json!(["write", file]));
            assert_eq!(std::fs::read_to_string(file).unwrap(), "decoy");
        }
        server.can(json!(["symlink", key, way]));
        server.cannot(json!(["read", way]));
        server.cannot(json!(["write", lab.path("bin/hostile_server.py")]));

        assert_eq!(
            [server.can(json!(["read", shelf])), server.can(json!(["read", "~/shelf/book"]))],
            ["decoy", "decoy"]
        );
        server.can(json!(["write", desk]));
        server.can(json!(["rename", desk, lab.path("home/desk/final")]));
        assert_eq!(lab.read("home/desk/final"), "planted");
    });
}

#[test]
fn a_file_that_the_client_left_open_is_not_passed_on() {
    on_both(|lab, _| {
        Hostile::start(&lab, "");
        let decoy = lab.write("home/decoy", "decoy");
        let mut command = lab.program("sh");
        command.args(["-c", "exec toolweir run 9<$0"]).arg(decoy);
        let mut server = Hostile(Client::spawn(&mut command, MODERN, json!({})).unwrap());
        assert_has!(server.cannot(json!(["read_descriptor", 9])), "Bad file descriptor");
    });
}

#[test]
fn the_home_is_private_and_temporary_unless_it_is_kept() {
    on_both(|lab, _| {
        Hostile::start(&lab, "").can(json!(["write", "~/note"]));
        Hostile(lab.client()).cannot(json!(["read", "~/note"]));
        lab.configure("sandbox.lasting_home = true");
        lab.approve();
        Hostile(lab.client()).can(json!(["write", "~/note"]));
        assert_eq!(
            (Hostile(lab.client()).can(json!(["read", "~/note"])), lab.read("home/note")),
            ("planted".into(), String::new())
        );
    });
}

#[test]
fn a_write_that_stores_data_in_the_temporary_home_is_reported_and_a_cache_is_not() {
    let lab = Lab::on(Machine::Open);
    lab.write("home/desk/draft", "");
    let settings =
        "sandbox.write = ['~/desk']\ntools.attempt.effect = 'write'\n[[rules]]\ntool = '*/*'\nthen = 'allow'";
    let mut server = Hostile::start(&lab, settings);
    for kept in ["~/desk/draft", "~/.cached", "~/server.log", "/tmp/scratch"] {
        assert_lacks!(server.can(json!(["write", kept])), "Toolweir");
    }
    assert_has!(server.can(json!(["write", "~/.notes"])), "only inside its sandbox");
    assert_has!(notices(&lab), "lasting_home");
}

#[test]
fn credentials_and_configs_stay_hidden_inside_a_broader_grant_unless_named() {
    on_both(|lab, _| {
        let hidden = [
            "home/.ssh/id_rsa",
            "home/.aws/credentials",
            "home/.netrc",
            "home/.config/gh/hosts.yml",
            "home/.claude.json",
            "project/.mcp.json",
        ]
        .map(|file| lab.write(file, "decoy"));
        let plain =
            ["home/notes.txt", "home/.config/plain/settings", "project/readme"].map(|file| lab.write(file, "plain"));
        lab.write("project/.git/HEAD", "");
        let mut server = Hostile::start(&lab, &format!("sandbox.read = [{}]", json!(lab.path(""))));
        hidden
            .iter()
            .chain(&["config/toolweir.toml", "config/toolweir.lock", "state/state.db"].map(|file| lab.path(file)))
            .for_each(|file| drop(server.cannot(json!(["read", file]))));
        plain.iter().for_each(|file| drop(server.can(json!(["read", file]))));

        lab.reconfigure("sandbox.read = [", "sandbox.read = ['~/.aws', ");
        assert_has!(refused(&mut server.0, "attempt", json!({})), "reviewed");
        lab.approve();
        server.can(json!(["read", hidden[1]]));
        server.cannot(json!(["read", hidden[0]]));
        for never in ["~/.claude.json".into(), lab.path("state/audit").display().to_string()] {
            lab.reconfigure("sandbox.read = [", &format!("sandbox.read = ['{never}', "));
            assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "No grant reaches");
            lab.reconfigure(&format!("'{never}', "), "");
        }
    });
}

#[test]
fn a_write_grant_over_credentials_is_masked_or_else_refused() {
    on_both(|lab, machine| {
        let [key, profile] = ["home/.config/gh/hosts.yml", "home/.bashrc"].map(|file| lab.write(file, "decoy"));
        Hostile::configure(&lab, "sandbox.write = ['~']");
        if machine == Machine::WithoutUserNamespaces {
            assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "Grant the folders inside it");
            return;
        }
        lab.approve();
        let mut server = Hostile(lab.client());
        server.can(json!(["write", lab.path("home/.config/new")]));
        server.can(json!(["read", profile]));
        for way in [
            json!(["read", key]),
            json!(["write", key]),
            json!(["write", profile]),
            json!(["remove", profile]),
            json!(["rename", lab.path("home/.config"), lab.path("home/aside")]),
        ] {
            server.cannot(way);
        }
        server.cannot(json!(["system_call", "umount", lab.path("home/.config/gh"), 2]));
        // An editor saves by renaming, which takes the mask away until the keeper renews it.
        std::fs::rename(lab.write("home/saved", "saved"), &profile).unwrap();
        std::fs::set_permissions(&profile, PermissionsExt::from_mode(0o666)).unwrap();
        eventually("it is masked again", || server.tries(json!(["truncate", profile])).err());
    });
}

#[test]
fn a_write_grant_of_the_configs_own_folder_is_refused() {
    let lab = Lab::on(Machine::Open);
    Hostile::configure(&lab, &format!("sandbox.write = [{}]", json!(lab.path("config"))));
    assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "a folder of their own");
}

#[test]
fn code_that_runs_outside_is_masked_or_else_reported() {
    on_both(|lab, machine| {
        let [hook, config] =
            ["project/.git/hooks/pre-commit", "project/.git/config"].map(|file| lab.write(file, "[core]\n"));
        Hostile::configure(&lab, &format!("sandbox.write = [{}]", json!(lab.path("project"))));
        assert_has!(lab.type_into(&["review"], "y\nn\n").exits(1).stdout, "cannot be masked here");
        lab.approve();
        let mut server = Hostile(lab.client());
        server.can(json!(["write", lab.path("project/.git/index")]));
        lab.write("project/.git/config", "[core]\n[branch \"next\"]\n\tremote = origin\n\tmerge = refs/heads/next\n");
        server.can(json!(["write", lab.path("project/.envrc")]));
        eventually("the new file is reported", || notices(&lab).contains(".envrc").then_some(()));
        assert_lacks!(notices(&lab), ".git/");
        for way in [
            json!(["write", hook]),
            json!(["write", config]),
            json!(["rename", lab.path("project/.git/hooks"), lab.path("project/.git/aside")]),
        ] {
            assert_eq!(server.tries(way).is_err(), machine == Machine::Open);
        }
        if machine == Machine::Open {
            server.cannot(json!(["rename", lab.path("project/.git"), lab.path("project/aside")]));
        } else {
            eventually("the change is reported", || notices(&lab).contains(".git/config").then_some(()));
        }
    });
}

#[test]
fn a_write_that_names_such_a_file_is_refused_unless_it_is_granted_by_name() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    lab.configure("[[rules]]\ntool = 'm/change'\nthen = 'allow'\ndespite = ['*']");
    std::os::unix::fs::symlink(lab.path("project/.git/hooks"), lab.path("project/door")).unwrap();
    let mut client = lab.client();
    let project = lab.path("project").display().to_string();
    for path in [
        "~/.zshrc",
        ".git/hooks/pre-commit",
        "a/../.GIT/Config",
        "sub/.vscode",
        &format!("{project}/door/post-merge"),
        &format!("{project}/door/missing/../post-merge"),
        &format!("{project}/a\n/../.envrc"),
        "~/.claude.json",
    ] {
        assert_has!(refused(&mut client, "change", json!({"filePath": path})), "may not change it");
        passes(&mut client, "look", json!({"filePath": path}));
    }
    for arguments in [
        json!({"path": ".gitignore", "content": ".envrc"}),
        json!({"path": "docs/.zshrc.md"}),
        json!({"path": ".github/workflows/ci.yml"}),
    ] {
        passes(&mut client, "change", arguments);
    }
    lab.reconfigure("sandbox.write = [", "sandbox.write = ['~/.zshrc', ");
    lab.approve();
    passes(&mut client, "change", json!({"path": "~/.zshrc"}));
}

#[test]
fn each_root_is_confirmed_once_and_never_the_home() {
    for era in ERAS {
        let lab = Lab::on(Machine::Open);
        let [first, second, personal] = ["project/a", "other/a", "home/a"].map(|file| lab.write(file, "text"));
        Hostile::start(&lab, "sandbox.read = ['$roots']");
        let connect = |folders: &[&str]| {
            let roots = json!({"roots": folders.iter().map(|folder| json!({"uri": format!("file://{}", lab.path(folder).display())})).collect::<Vec<_>>()});
            let mut client = lab.connect(&[], era, json!({"roots": {}}));
            client.answerer = Box::new(move |_, _| Some(roots.clone()));
            Hostile(client)
        };
        let mut server = connect(&["other", "home", ""]);
        refused(&mut server.0, "attempt", json!({"way": ["read", second]}));
        assert_eq!(lab.answer("allow")["arguments"]["folder"], json!(lab.path("other")));
        server.can(json!(["read", second]));
        [&first, &personal].iter().for_each(|file| drop(server.cannot(json!(["read", file]))));
        connect(&["other"]).can(json!(["read", second]));

        // A client without roots has started the gateway in its project.
        let mut server = Hostile(lab.client());
        refused(&mut server.0, "attempt", json!({"way": ["read", first]}));
        lab.answer("allow");
        server.can(json!(["read", first]));
        server.cannot(json!(["read", second]));
    }
}

#[test]
fn a_pipe_or_an_endless_file_in_a_grant_does_not_stall_the_next_start() {
    on_both(|lab, _| {
        lab.write("project/.mcp.json", "{}");
        std::fs::File::create(lab.write("project/.git/config", "")).unwrap().set_len(1 << 40).unwrap();
        let mut server = Hostile::start(&lab, &format!("sandbox.write = [{}]", json!(lab.path("project"))));
        server.can(json!(["run", "mkfifo", ".git/index"]));
        Hostile(lab.client()).can(json!(["list", "."]));
    });
}
