//! Which files a hostile server reaches, in both Linux modes.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::hostile::{Hostile, on_both, user_runs};
use crate::*;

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
            for way in ["truncate", "open_to_empty", "open_for_nothing_to_empty", "remove"] {
                server.cannot(json!([way, file]));
            }
            for how in ["rename", "link"] {
                server.cannot(json!([how, file, way]));
            }
            server.cannot(json!(["write", file]));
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
fn a_write_outside_the_grants_fails_and_only_the_temporary_folder_is_scratch() {
    on_both(|lab, _| {
        lab.write("home/desk/draft", "");
        let mut server = Hostile::start(&lab, "sandbox.write = ['~/desk']");
        for path in [lab.path("home/todo"), lab.path("project/log"), lab.path("new"), "/new".into(), "/dev/new".into()]
        {
            server.cannot(json!(["write", path]));
        }
        // Playwright saves in the temporary folder if this fails.
        server.can(json!(["run", "test", "-w", "."]));
        server.can(json!(["run", "sh", "-c", "echo scratch > $TMPDIR/new"]));
        server.can(json!(["make_folder", lab.path("home/desk/a/b")]));
    });
}

#[test]
fn no_attribute_of_a_file_changes_outside_the_write_grants() {
    on_both(|lab, _| {
        let [key, shelf, desk] =
            ["home/.ssh/id", "home/shelf/book", "home/desk/draft"].map(|file| lab.write(file, "decoy"));
        let status = |file: &PathBuf| file.metadata().map(|file| (file.mode(), file.mtime())).unwrap();
        for grants in ["", "sandbox = { read = ['~/shelf'], write = ['~/desk'] }"] {
            lab.write("config/toolweir.toml", "");
            let (mut server, before) = (Hostile::start(&lab, grants), [&key, &shelf].map(status));
            for way in ["chmod", "chmod_open", "touch", "label"] {
                for file in [&key, &shelf] {
                    server.cannot(json!([way, file]));
                }
                assert_eq!(server.tries(json!([way, desk])).is_ok(), !grants.is_empty(), "{way}");
            }
            assert_eq!([&key, &shelf].map(status), before);
            server.can(json!(["run", "sh", "-c", "touch ~/own && chmod 600 ~/own"]));
        }
        assert_eq!(status(&desk), (0o100666, 1));
    });
}

#[test]
fn ordinary_work_on_files_gives_what_it_gives_unconfined() {
    const WORK: &str = "umask 027; mkdir -p a/b/ c; echo one > a/b/f; echo two >> a/b/f; ln -s a/b l; ln a/b/f hard; cat l/f
        mv a/b/f c/; cp -p c/f copy; chmod u+x copy; touch -d @5 copy; truncate -s 2 hard; ln -s made dangling; echo x > dangling
        mkfifo pipe; (echo through > pipe &); cat pipe; echo piped | cat /dev/stdin; head -1 /proc/self/status; mv a z; rmdir z/b
        printf '#!/bin/sh\\necho ran\\n' > script; chmod +x script; ./script; echo odd > 'x (deleted)'; cat 'x (deleted)'
        for way in 'rmdir c' 'mkdir c' 'cat none' 'rm c' 'cat copy/x' 'ln copy hard' 'mv c c/d'; do $way; done 2>&1
        ln -s loop loop; cat loop 2>&1; stat -c '%n %a %h %F' * c/f; stat -c %Y copy; echo $PATH";
    on_both(|lab, _| {
        let [direct, confined] =
            ["home/direct", "home/confined"].map(|name| lab.write(&format!("{name}/keep"), "").with_file_name(""));
        let expected = Lab::finish(lab.program("sh").args(["-c", WORK]).current_dir(direct), "").exits(0).stdout;
        assert_has!(expected, "through", "piped", "Name:\thead", "ran", "Too many levels", "made 640");
        let mut server = Hostile::start(&lab, "sandbox.write = ['~/confined']\nenv.LC_ALL = 'C'");
        assert_eq!(server.can(json!(["run", "sh", "-c", format!("cd {}; {WORK}", confined.display())])), expected);
    });
}

#[test]
fn a_granted_folder_or_file_that_is_replaced_is_followed() {
    on_both(|lab, _| {
        let [note, settings] = ["home/shop/note", "home/settings"].map(|file| lab.write(file, "old"));
        let mut server = Hostile::start(&lab, "sandbox = { write = ['~/shop'], read = ['~/settings', '~/later'] }");
        assert_eq!(server.can(json!(["read", note])), "old");
        std::fs::rename(lab.path("home/shop"), lab.path("home/shop.old")).unwrap();
        let script = "mkdir shop later; echo new | tee shop/note later/note saved; mv saved settings";
        Lab::finish(lab.program("sh").args(["-c", script]).current_dir(lab.path("home")), "").exits(0);
        for file in [&note, &settings, &lab.path("home/later/note")] {
            assert_eq!(server.can(json!(["read", file])), "new\n");
        }
        server.can(json!(["write", note]));
        assert_eq!([lab.read("home/shop/note"), lab.read("home/shop.old/note")], ["planted", "old"]);
        server.cannot(json!(["read", lab.path("home/shop.old/note")]));
    });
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
        for file in hidden
            .iter()
            .chain(&["config/toolweir.toml", "config/toolweir.lock", "state/state.db"].map(|file| lab.path(file)))
        {
            server.cannot(json!(["read", file]));
        }
        for file in plain.iter() {
            server.can(json!(["read", file]));
        }

        lab.reconfigure("sandbox.read = [", "sandbox.read = ['~/.aws', ");
        assert_has!(refused(&mut server.0, "attempt", json!({})), "reviewed");
        lab.approve();
        server.can(json!(["read", hidden[1]]));
        server.cannot(json!(["read", hidden[0]]));
        for never in ["~/.claude.json".into(), lab.path("state/audit").display().to_string()] {
            lab.reconfigure("sandbox.read = [", &format!("sandbox.read = ['{never}', "));
            assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "No server may use");
            lab.reconfigure(&format!("'{never}', "), "");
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
        for file in [&first, &personal] {
            server.cannot(json!(["read", file]));
            lab.answer("deny");
        }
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

/// Configures `writer`, which may write `~/work`, and `reader`, which may read the paths in `list`.
fn writer_and_reader(lab: &Lab, list: &str) -> impl Fn(&str) -> Hostile {
    for (name, grant) in [("writer", "write = ['~/work']".into()), ("reader", format!("read = [{list}]"))] {
        let script = json!(lab.path("bin/hostile_server.py"));
        lab.configure(&format!("[servers.{name}]\ncommand = 'python3'\nargs = [{script}]\nsandbox.{grant}"));
    }
    lab.configure("[[rules]]\ntool = '*/*'\nthen = 'allow'\ndespite = ['*']");
    lab.run(&["review", "--yes", "--trust-hints", "writer"]).exits(0);
    lab.approve();
    |name| Hostile(lab.connect(&[name], LEGACY, json!({})))
}

#[test]
fn a_server_cannot_make_anothers_grant_lead_elsewhere() {
    on_both(|lab, _| {
        let (page, diary) =
            (lab.write("home/work/site/docs/page", "public"), lab.write("home/private/docs/page", "decoy"));
        let connect = writer_and_reader(&lab, "'~/work/site/docs', '~/work/later'");
        let (mut writer, mut reader) = (connect("writer"), connect("reader"));
        let mut writer_runs = |line: &str| {
            let (work, private) = (lab.path("home/work"), lab.path("home/private"));
            writer.can(json!(["run", "sh", "-ec", format!("cd {}; {line}", work.display()), private]));
        };
        for (attack, undo) in [
            ("mv site/docs site/old; ln -s $0/docs site/docs", "rm site/docs; mv site/old site/docs"),
            ("mv site old; ln -s $0 site", "rm site; mv old site"),
            ("ln -s $0/docs later", "rm later"),
        ] {
            assert_eq!(reader.can(json!(["read", page])), "public");
            writer_runs(attack);
            let refusal = refused(&mut reader.0, "attempt", json!({"way": ["read", diary]}));
            assert_has!(refusal, "now leads elsewhere");
            assert_lacks!(refusal, "private");
            assert_has!(lab.run(&["doctor"]).exits(1).stdout, "now leads elsewhere", "The link", "private/docs");
            writer_runs(undo);
        }
        // A folder in the place of a folder is the user's data as much as before.
        writer_runs("mv site old; mkdir -p site/docs; printf new > site/docs/page");
        assert_eq!(reader.can(json!(["read", page])), "new");

        // The user makes such a link, and says that it is meant.
        user_runs(&lab, "ln -s ~/private/docs ~/work/later");
        assert_has!(lab.run(&["review", "--yes", "reader"]).exits(1).stdout, "If you did, add", "private/docs");
        lab.reconfigure("'~/work/later'", "'~/work/later', '~/private/docs'");
        lab.approve();
        assert_eq!(reader.can(json!(["read", lab.path("home/work/later/page")])), "decoy");
        // That says nothing of the link itself.
        lab.reconfigure(", '~/private/docs'", "");
        assert_has!(refused(&mut reader.0, "attempt", json!({"way": ["read", diary]})), "now leads elsewhere");
    });
}

#[test]
fn a_grant_follows_links_that_no_server_could_have_made() {
    on_both(|lab, _| {
        for name in ["big", "v1", "v2"] {
            lab.write(&format!("disk/{name}/page"), name);
        }
        user_runs(
            &lab,
            "cd ..; mv home disk/home; ln -s disk/home home; mkdir ~/work; ln -s $PWD/disk/big ~/work/data; ln -s $PWD/disk/v1 ~/current",
        );
        let mut reader = writer_and_reader(&lab, "'~/work/data', '~/current'")("reader");
        assert_eq!(reader.can(json!(["read", "~/work/data/page"])), "big");
        assert_eq!(reader.can(json!(["read", "~/current/page"])), "v1");
        user_runs(&lab, "cd ..; ln -sfn $PWD/disk/v2 ~/current");
        assert_eq!(reader.can(json!(["read", "~/current/page"])), "v2");
    });
}

#[test]
fn a_grant_follows_a_project_that_the_user_has_moved() {
    on_both(|lab, _| {
        lab.write("home/work/v1/page", "public");
        user_runs(&lab, "ln -s v1 ~/work/docs");
        let connect = writer_and_reader(&lab, "'~/work/docs'");
        user_runs(&lab, "mv ~/work ../moved; ln -s $(realpath ../moved) ~/work");
        // The writer starts first, so the old link now lies in a folder that a server may write.
        connect("writer").can(json!(["read", "~/work/v1/page"]));
        assert_eq!(connect("reader").can(json!(["read", "~/work/docs/page"])), "public");
    });
}

#[test]
fn a_grant_follows_a_link_in_a_protected_place_unless_a_server_may_write_that_place() {
    on_both(|lab, _| {
        for name in ["test", "live", "other"] {
            lab.write(&format!("home/.kube/{name}"), name);
        }
        let (link, switch) = (lab.path("home/.kube/config"), |to| format!("ln -sfn {to} ~/.kube/config"));
        user_runs(&lab, &switch("test"));
        let connect = writer_and_reader(&lab, "'~/.kube/config'");
        lab.reconfigure("write = ['~/work']", "write = ['~']");
        lab.approve();
        connect("writer").cannot(json!(["run", "sh", "-ec", switch("other")]));
        user_runs(&lab, &switch("live"));
        assert_eq!(connect("reader").can(json!(["read", link])), "live");

        lab.reconfigure("write = ['~']", "write = ['~/.kube']");
        lab.approve();
        connect("writer").can(json!(["run", "sh", "-ec", switch("other")]));
        assert_has!(refused(&mut connect("reader").0, "attempt", json!({"way": ["read", link]})), "leads elsewhere");
    });
}
