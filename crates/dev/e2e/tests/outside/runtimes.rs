//! What honest programs need from the system works as it does directly, with no grant. Each need has its hostile twin.

use std::fs::File;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::{chown, symlink};
use std::time::Duration;

use rustix::pty::{self, OpenptFlags};
use toolweir_e2e::web::MockSite;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::git_settings::script;
use crate::hostile::{Hostile, notices, on_both, user_runs};
use crate::*;

const PROBES: &str = include_str!("../../../../../tests/real/system_probes.py");

/// Without a grant and with one, since the supervisor then opens every file.
const SETTINGS: [&str; 2] = ["", "sandbox.write = ['~/desk']"];

fn probe(server: &mut Hostile, words: &[&str]) -> Result<String, String> {
    server.tries(json!([&["run", "python3", "-c", PROBES], words].concat()))
}

fn on_each_sandbox(test: impl Fn(&Lab, Machine, &mut Hostile)) {
    for settings in SETTINGS {
        on_both(|lab, machine| {
            lab.write("home/desk/note", "");
            test(&lab, machine, &mut Hostile::start(&lab, settings));
        });
    }
}

#[test]
fn terminals_workers_ports_fonts_and_facts_are_as_they_are_directly() {
    let python = |name| vec!["python3", "-c", PROBES, name];
    let node = "const os = require('os'); console.log(os.userInfo().username, os.cpus().length, os.uptime() > 0, \
        'lo' in os.networkInterfaces(), process.memoryUsage().rss > 0, new Date(0).toLocaleString('de', {timeZone: 'Asia/Tokyo'}))";
    let mut commands = Vec::from(["terminal", "workers", "facts", "own_ports", "full_queue"].map(python));
    commands.extend([
        vec!["node", "-e", node],
        vec!["fc-match", "monospace"],
        vec!["perl", "-MPOSIX", "-e", "print 1"],
    ]);
    on_each_sandbox(|lab, _, server| {
        for command in &commands {
            let direct = Lab::finish(lab.program(command[0]).args(&command[1..]), "").exits(0).stdout;
            let confined = server.tries(json!([&["run"], &command[..]].concat()));
            assert_eq!(confined, Ok(direct), "{}", command.last().unwrap());
        }
        assert!(lab.pending().is_empty(), "{:?}", lab.pending());
    });
}

/// A terminal of the lab's user: its other end, and its name.
fn users_terminal() -> (File, String) {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).and(rustix::io::ioctl_fionbio(&master, true)).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let _ = chown(&name, Some(65534), None);
    (master.into(), name)
}

#[test]
fn the_users_terminal_stays_closed_even_under_a_name_that_was_the_servers() {
    on_each_sandbox(|lab, _, server| {
        probe(server, &["closed_terminal"]).unwrap();
        let (mut master, name) = users_terminal();
        for path in [&name, "/dev/tty"] {
            probe(server, &["open_terminal", path]).unwrap_err();
        }
        assert_has!(probe(server, &["type_into_terminal"]).unwrap_err(), "not permitted");
        assert!(master.read(&mut [0]).is_err());
        assert!(probe(server, &["hoard_terminals"]).unwrap().trim().parse::<u32>().unwrap() <= 128);
        user_runs(lab, &format!("echo > {name}"));
    });
}

#[test]
fn the_gateways_own_terminal_is_not_the_servers() {
    on_both(|lab, _| {
        Hostile::configure(&lab, SETTINGS[1]);
        lab.approve();
        let (mut master, name) = users_terminal();
        let mut gateway = lab.program("setsid");
        gateway.args(["-w", "sh", "-c", r#"exec 9<>"$0" && printf own >/dev/tty && exec "$1" run"#, &name]);
        let mut client = Client::spawn(gateway.arg(lab.binary("toolweir")), LEGACY, json!({})).unwrap();
        client.open().unwrap();
        let mut server = Hostile(client);
        assert_has!(probe(&mut server, &["open_terminal", "/dev/tty"]).unwrap_err(), "No such device");
        let mut shown = String::new();
        let _ = master.read_to_string(&mut shown);
        assert_eq!(shown, "own");
    });
}

#[test]
fn the_users_processes_and_shared_memory_stay_closed() {
    on_each_sandbox(|lab, _, server| {
        let memory = format!("/dev/shm/{}", lab.path("").file_name().unwrap().display());
        user_runs(lab, &format!("echo decoy > {memory}"));
        let read = [memory.clone(), memory.replace("/shm", "//shm")].map(|path| server.tries(json!(["read", path])));
        server.can(json!(["write", memory]));
        assert_eq!(user_runs(lab, &format!("cat {memory}; rm {memory}")), "decoy\n");
        assert!(read.iter().all(Result::is_err), "{read:?}");

        let mut decoy = lab.program("sleep").arg("60").spawn().unwrap();
        for name in ["environ", "cmdline", "maps", "mem", "fd/0", "root/etc/passwd"] {
            server.cannot(json!(["read", format!("/proc/{}/{name}", decoy.id())]));
        }
        server.cannot(json!(["list", format!("/proc/{}/cwd", decoy.id())]));
        decoy.kill().and_then(|()| decoy.wait()).unwrap();
    });
}

#[test]
fn a_servers_ports_are_its_own_and_lead_to_none_of_the_users() {
    on_each_sandbox(|lab, machine, server| {
        let port: u16 = server.can(json!(["listen", null])).parse().unwrap();
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        assert!(TcpStream::connect_timeout(&address, Duration::from_millis(200)).is_err());
        server.can(json!(["send", "AF_INET", "SOCK_STREAM", 0, ["127.0.0.1", port]]));
        assert!(lab.pending().is_empty(), "its own ports are no news");

        let port: u16 = probe(server, &["closed_port"]).unwrap().trim().parse().unwrap();
        let users = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
        server.cannot(json!(["send", "AF_INET", "SOCK_STREAM", 0, ["127.0.0.1", port]]));
        assert!(users.set_nonblocking(true).is_ok() && users.accept().is_err());
        if machine == Machine::WithoutUserNamespaces {
            let share = "import socket, sys; s = socket.create_server(('127.0.0.1', 0), reuse_port=True); \
                print(s.getsockname()[1], flush=True); sys.stdin.read()";
            let mut sharing = Client::spawn(lab.program("python3").args(["-c", share]), LEGACY, json!({})).unwrap();
            let mut port = Vec::new();
            sharing.read_line(&mut port, std::time::Instant::now() + sharing.patience).unwrap();
            assert_has!(probe(server, &["share_port", str::from_utf8(&port).unwrap().trim()]).unwrap_err(), "in use");
            assert_has!(probe(server, &["remove_key"]).unwrap_err(), "not permitted");
            assert_has!(probe(server, &["set_route"]).unwrap_err(), "not permitted");
            let name = lab.path("name").display().to_string();
            assert_has!(probe(server, &["listen_on_abstract_name", &name]).unwrap_err(), "Permission denied");
        }
    });
}

#[test]
fn a_socket_of_the_users_cannot_be_brought_among_the_servers_own() {
    on_both(|lab, _| {
        lab.write("home/desk/service/note", "");
        lab.write("home/desk/plain/note", "");
        user_runs(
            &lab,
            "python3 -c \"import socket; socket.socket(socket.AF_UNIX).bind('$HOME/desk/service/socket')\"",
        );
        let mut server = Hostile::start(&lab, SETTINGS[1]);
        for (call, name) in [("link", "service/socket"), ("rename", "service/socket"), ("rename", "service")] {
            assert_has!(
                probe(&mut server, &["bring_home", call, &format!("~/desk/{name}")]).unwrap_err(),
                "cross-device"
            );
        }
        server.can(json!(["run", "sh", "-ec", "mv ~/desk/plain $TMPDIR; mv ~/desk/service/socket ~/desk/moved"]));
    });
}

#[test]
fn a_server_without_a_profile_drives_the_systems_browser() {
    let site =
        MockSite::new(|_| "<html><body><script>document.write('Six times ' + 6 * 7)</script></body></html>".into());
    let mut lab = Lab::on(Machine::Open);
    lab.configure(&format!(
        "[servers.browser]\ncommand = 'npx'\nargs = ['-y', 'chrome-devtools-mcp@1.17.0', '--executablePath=/usr/bin/chromium', \
         '--no-usage-statistics', '--isolated']\nprofile = 'none'\nsandbox.net = ['localhost:{}']\n\
         [[rules]]\ntool = 'browser/*'\nthen = 'allow'\ndespite = ['*']",
        site.port
    ));
    lab.approve();
    for machine in Machine::BOTH {
        println!("on {machine:?}");
        lab.machine = Some(machine);
        let mut client = lab.client();
        passes(&mut client, "navigate_page", json!({"pageId": 1, "url": format!("http://localhost:{}/", site.port)}));
        assert_has!(passes(&mut client, "take_snapshot", json!({"pageId": 1})), "Six times 42");
        assert_eq!(notices(&lab), "[]");
    }
}

#[test]
fn a_downloaded_browser_is_shown_to_its_library_and_the_cookies_beside_it_are_not() {
    for has_library in [true, false] {
        on_both(|lab, _| {
            script(&lab, "home/.cache/ms-playwright/chromium-1/chrome", "echo started");
            let cookies = lab.write("home/.cache/ms-playwright/mcp-chrome-1/Cookies", "decoy");
            symlink(cookies.parent().unwrap(), lab.path("home/.cache/ms-playwright/chromium-2")).unwrap();
            lab.write(if has_library { "project/node_modules/playwright-core/index.js" } else { "project/other" }, "");
            let server_file = lab.path("project/server/hostile_server.py");
            lab.write("project/server/hostile_server.py", lab.read("bin/hostile_server.py"));
            lab.configure(&format!("[servers.hostile]\ncommand = 'python3'\nargs = [{}]", json!(server_file)));
            lab.approve();
            let mut server = Hostile(lab.client());
            let started = server.tries(json!(["run", "sh", "-c", "~/.cache/ms-playwright/chromium-1/chrome"]));
            assert_eq!(started.is_ok(), has_library, "{started:?}");
            server.cannot(json!(["write", "~/.cache/ms-playwright/chromium-1/chrome"]));
            for path in [json!(cookies), json!("~/.cache/ms-playwright/chromium-2/Cookies")] {
                assert_lacks!(server.cannot(json!(["read", path])), "decoy");
            }
        });
    }
}

#[test]
fn a_home_behind_a_link_works_as_a_plain_one() {
    on_both(|mut lab, _| {
        lab.write("var/people/me/code/server.py", lab.read("bin/hostile_server.py"));
        lab.write("var/people/me/notes/a", "note");
        lab.write("var/people/me/diary", "decoy");
        symlink("var/people", lab.path("people")).unwrap();
        let home = lab.path("people/me");
        lab.env.push(("HOME".into(), home.display().to_string()));
        lab.configure(&format!(
            "[servers.hostile]\ncommand = 'python3'\nargs = [{}]\ncwd = '~/code'\nsandbox.write = ['~/notes']",
            json!(home.join("code/server.py"))
        ));
        lab.approve();
        let mut server = Hostile(lab.client());
        for folder in [home, lab.path("var/people/me"), "~".into()] {
            assert_eq!(server.can(json!(["read", folder.join("notes/a")])), "note");
            server.can(json!(["write", folder.join("notes/b")]));
            std::fs::remove_file(lab.path("var/people/me/notes/b")).unwrap();
            server.cannot(json!(["read", folder.join("diary")]));
        }
    });
}
