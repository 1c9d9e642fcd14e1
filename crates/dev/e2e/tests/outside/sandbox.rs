//! A hostile server against decoys, as an ordinary user, in both Linux modes. `grants.rs` has the files, and
//! `egress.rs` the network.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;

use toolweir_e2e::{Machine, assert_has, assert_lacks, eventually, processes};

use crate::hostile::{Hostile, on_both};
use crate::*;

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
        assert_has!(
            shown,
            format!("sandbox: {mode}."),
            "reads    ~/notes",
            "writes   none of your files",
            "reaches  nothing"
        );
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
    assert_has!(run(&["doctor"]).exits(1).stdout, "Linux 5.14");
    lab.configure("sandbox.danger_unconfined = true");
    run(&["review", "--yes"]).exits(0);
    assert_has!(run(&["doctor"]).exits(1).stdout, "all your privileges");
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
            (json!(["seccomp", 1, 8, 0]), "not permitted"),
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
        for target in [own, -own, 0] {
            _ = server.can(json!(["signal", target]));
        }
        server.can(json!(["signal_thread"]));
        for as_group in [false, true] {
            assert_eq!(server.can(json!(["end_child", as_group])), "-15");
        }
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
        server.cannot(json!(["send", "AF_UNIX", "SOCK_STREAM", 0, agent]));
        lab.reconfigure("sandbox.write = [", "sandbox.unix_sockets = true\nsandbox.write = [");
        lab.approve();
        server.can(json!(["send", "AF_UNIX", "SOCK_STREAM", 0, agent]));
        server.cannot(json!(["send", "AF_UNIX", "SOCK_STREAM", 0, format!("\0{name}")]));
    });
}

#[test]
fn a_server_reaches_its_own_unix_sockets_and_none_outside_its_grants() {
    for settings in ["", "sandbox.unix_sockets = true", "sandbox.read = ['~/run']"] {
        on_both(|lab, _| {
            let [agent, journal] = ["agent", "journal"].map(|name| lab.write("home/run/lock", "").with_file_name(name));
            let (listener, datagrams) = (UnixListener::bind(&agent).unwrap(), UnixDatagram::bind(&journal).unwrap());
            let mut server = Hostile::start(&lab, settings);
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
        assert_has!(refused(&mut server.0, "attempt", json!({"way": ["allocate_shared", 300]})), "stopped");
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
