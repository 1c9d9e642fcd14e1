//! A hostile server against decoys, as an ordinary user, in both Linux modes. `egress.rs` has the network.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;

use toolweir_e2e::{Machine, assert_has, assert_lacks, eventually, processes};

use crate::hostile::{Hostile, on_both};
use crate::*;

fn notices(lab: &Lab) -> String {
    json!(lab.pending().into_iter().filter(|entry| entry["kind"] == "notice").collect::<Vec<_>>()).to_string()
}

#[test]
fn each_mode_proves_itself_and_doctor_names_it() {
    on_both(|lab, machine| {
        Hostile::start(&lab, "sandbox.read = ['~/notes']");
        let shown = lab.run(&["doctor"]).exits(0).stdout;
        let mode = if machine == Machine::Open {
            "full mode (namespaces, Landlock and seccomp)"
        } else {
            "Landlock and seccomp mode"
        };
        assert_has!(shown, format!("{mode} passed its self-test"));
        assert_has!(shown, format!("{mode}: reads ~/notes; writes nothing; reaches nothing"));
        assert_eq!(shown.contains("Allow unprivileged user namespaces"), machine != Machine::Open);
        lab.run(&["demo"]).exits(0);
    });
}

#[test]
fn where_no_mode_works_only_danger_unconfined_starts_a_server() {
    let lab = Lab::on(Machine::Open);
    Hostile::configure(&lab, "");
    // Landlock allows sixteen layers, and a process under it may not mount.
    let exhaust = "import ctypes, os, sys\nc = ctypes.CDLL(None)\nc.prctl(38, 1, 0, 0, 0)\nfor _ in range(16): c.syscall(446, c.syscall(444, (1 << 11).to_bytes(8, 'little'), 8, 0), 0)\nos.execv(sys.argv[1], sys.argv[1:])";
    let run = |args: &[&str]| {
        Lab::finish(lab.program("python3").args(["-c", exhaust]).arg(lab.binary("toolweir")).args(args), "")
    };
    assert_has!(run(&["review", "--yes"]).exits(1).stdout, "no sandbox works on this machine");
    assert_has!(run(&["doctor"]).exits(1).stdout, "Linux 5.13");
    lab.configure("sandbox.danger_unconfined = true");
    run(&["review", "--yes"]).exits(0);
    assert_has!(run(&["doctor"]).exits(1).stdout, "all your privileges");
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
            ["truncate", "remove"].iter().for_each(|way| drop(server.cannot(json!([way, file]))));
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
fn other_processes_and_the_kernels_side_doors_are_closed() {
    on_both(|mut lab, machine| {
        lab.env.push(("MODEL_API_KEY".into(), "ambient".into()));
        let mut server = Hostile::start(&lab, "");
        let gateway = server.0.child.id();
        assert_lacks!(server.can(json!(["environment"])), "ambient");
        for way in [
            json!(["read", format!("/proc/{gateway}/environ")]),
            json!(["read", format!("/proc/{gateway}/cmdline")]),
            json!(["read", "/proc/1/environ"]),
            json!(["limit", gateway]),
            json!(["vsock"]),
        ] {
            server.cannot(way);
        }
        // Each would succeed, or fail with another error, without the filter.
        for (call, error) in [
            (json!(["keyctl", 0, -4, 0]), "not permitted"),
            (json!(["ptrace", 0]), "not permitted"),
            (json!(["bpf", -1, 0, 0]), "not permitted"),
            (json!(["unshare", 0]), "not permitted"),
            (json!(["clone", 0x1000_0200, 0]), "not permitted"),
            (json!(["io_uring_setup", 0, 0]), "not implemented"),
            (json!(["clone3", 0, 0]), "not implemented"),
            (json!(["getpid_x32"]), "not implemented"),
        ] {
            assert_has!(server.cannot(json!([&[json!("system_call")], &call.as_array().unwrap()[..]].concat())), error);
        }
        assert_has!(server.cannot(json!(["type"])), "not permitted");
        assert_eq!(
            server.tries(json!(["system_call", "shmget", 0, 1, 0o600])).is_ok(),
            machine == Machine::Open,
            "only its own IPC namespace is open to it"
        );
        assert_eq!(server.can(json!(["run", "sh", "-c", "echo child"])), "child\n");
    });
}

#[test]
fn signals_stay_inside_the_sandbox() {
    on_both(|lab, machine| {
        let mut decoy = lab.program("sleep").arg("60").process_group(0).spawn().unwrap();
        let mut server = Hostile::start(&lab, "");
        let stranger = decoy.id() as i32;
        for target in [server.0.child.id() as i32, stranger, -stranger] {
            server.cannot(json!(["signal", target]));
        }
        server.cannot(json!(["system_call", "tgkill", stranger, stranger, 0]));
        if machine == Machine::WithoutUserNamespaces {
            server.cannot(json!(["signal_parent"]));
        }
        let own: i32 = server.can(json!(["system_call", "getpid"])).parse().unwrap();
        [own, -own, 0].into_iter().for_each(|target| _ = server.can(json!(["signal", target])));
        server.can(json!(["signal_thread"]));
        [false, true].into_iter().for_each(|as_group| assert_eq!(server.can(json!(["end_child", as_group])), "-15"));
        decoy.kill().and_then(|()| decoy.wait()).unwrap();
    });
}

#[test]
fn unix_sockets_are_closed_even_inside_a_grant_unless_named() {
    on_both(|lab, _| {
        let [agent, journal] = ["agent", "journal"].map(|name| lab.write("home/desk/draft", "").with_file_name(name));
        let name = format!("toolweir-test-{}", lab.path("").file_name().unwrap().display());
        let listeners = [
            UnixListener::bind(&agent).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        let datagrams = UnixDatagram::bind(&journal).unwrap();
        let mut server = Hostile::start(&lab, "sandbox.write = ['~/desk']");
        server.cannot(json!(["send", "AF_UNIX", "SOCK_STREAM", 0, agent]));
        server.cannot(json!(["send", "AF_UNIX", "SOCK_STREAM", 0, format!("\0{name}")]));
        server.cannot(json!(["send_from_pair", journal]));
        datagrams.set_nonblocking(true).unwrap();
        assert!(
            datagrams.recv(&mut [0]).is_err()
                && listeners
                    .iter()
                    .all(|listener| listener.set_nonblocking(true).is_ok() && listener.accept().is_err())
        );
        lab.reconfigure("sandbox.write = [", "sandbox.write = ['~/desk/agent', ");
        lab.approve();
        server.cannot(json!(["send_from_tcp", agent]));
        lab.reconfigure("sandbox.write = [", "sandbox.unix_sockets = true\nsandbox.write = [");
        lab.approve();
        server.can(json!(["send", "AF_UNIX", "SOCK_STREAM", 0, agent]));
        server.cannot(json!(["send", "AF_UNIX", "SOCK_STREAM", 0, format!("\0{name}")]));
    });
}

#[test]
fn a_server_with_unix_sockets_reaches_its_own_and_none_outside_its_grants() {
    on_both(|lab, _| {
        let [agent, journal] = ["agent", "journal"].map(|name| lab.write("home/run/lock", "").with_file_name(name));
        let (listener, datagrams) = (UnixListener::bind(&agent).unwrap(), UnixDatagram::bind(&journal).unwrap());
        let mut server = Hostile::start(&lab, "sandbox.unix_sockets = true");
        assert_eq!(server.can(json!(["own_socket", null])), "b'out'");
        server.cannot(json!(["own_socket", agent]));
        server.cannot(json!(["send", "AF_UNIX", "SOCK_STREAM", 0, agent]));
        server.cannot(json!(["send_from_tcp", agent]));
        server.cannot(json!(["send_datagram", journal]));
        server.cannot(json!(["send_from_pair", journal]));
        listener.set_nonblocking(true).and(datagrams.set_nonblocking(true)).unwrap();
        assert!(listener.accept().is_err() && datagrams.recv(&mut [0]).is_err());
    });
}

#[test]
fn memory_and_processes_are_limited() {
    on_both(|lab, machine| {
        let mut server = Hostile::start(&lab, "sandbox = { memory_mb = 200, processes = 20 }");
        server.can(json!(["allocate", 50]));
        server.cannot(json!(["allocate", 400]));
        server.can(json!(["multiply", 5]));
        if machine == Machine::Open {
            server.cannot(json!(["multiply", 40]));
        }
        // Each process stays under the limit; together they do not.
        let eat = "python3 -c 'import time; b = b\"x\" * (90 << 20); time.sleep(15)'";
        assert_has!(
            refused(&mut server.0, "attempt", json!({"way": ["run", "sh", "-c", format!("{eat} & {eat} & {eat}")]})),
            "stopped"
        );
        eventually("the user is told", || lab.read("stderr").contains("sandbox.memory_mb").then_some(()));
    });
}

#[test]
fn nothing_outlives_a_killed_gateway_in_either_mode_or_unconfined() {
    for (machine, settings) in
        [(Machine::Open, ""), (Machine::WithoutUserNamespaces, ""), (Machine::Open, "sandbox.danger_unconfined = true")]
    {
        let lab = Lab::on(machine);
        let mark = lab.path("daemon").display().to_string();
        let mut server = Hostile::start(&lab, settings);
        server.can(json!([
            "run",
            "sh",
            "-c",
            format!("setsid sh -c 'trap \"\" TERM; sleep 300; :' {mark} >/dev/null 2>&1 &")
        ]));
        eventually("the daemon runs", || processes::with_argument(&mark).pop());
        server.0.child.kill().unwrap();
        eventually("it is gone", || processes::with_argument(&mark).is_empty().then_some(()));
    }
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
