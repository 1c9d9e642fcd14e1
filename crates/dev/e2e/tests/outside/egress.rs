//! The network from inside a sandbox, and the credentials that a server never sees. Every target is a listener of the test's own.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};

use base64::Engine;
use toolweir_e2e::served::Served;
use toolweir_e2e::web::{HttpMessage, MockSite};
use toolweir_e2e::{Machine, assert_has, assert_lacks, eventually};

use crate::hostile::{Hostile, on_both};
use crate::*;

/// Made at run time, so that no scanner takes this file for a leak.
pub fn token() -> String {
    format!("ghp_{}", "u7Kq2Zr9Xw4B".repeat(3))
}

fn quiet_listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn node_fetch(url: &str) -> Value {
    json!([
        "run",
        "env",
        "-u",
        "HTTPS_PROXY",
        "node",
        "-e",
        format!("fetch('{url}').then(reply => reply.text()).then(console.log)")
    ])
}

/// A local service's data is private, and every later call of a server that reaches anywhere would ask.
const PUBLIC: &str = "tools.attempt.returns = ['untrusted']";

#[test]
fn every_way_to_an_ungranted_port_is_closed_even_under_any_host() {
    on_both(|mut lab, _| {
        MockSite::as_internet(&mut lab, &["site.test"], |_| String::new());
        let ((forbidden, port), (granted, granted_port)) = (quiet_listener(), quiet_listener());
        let datagrams = UdpSocket::bind(("127.0.0.1", port)).unwrap();
        datagrams.set_nonblocking(true).unwrap();
        let mut server = Hostile::start(&lab, &format!("sandbox.net = ['*', 'localhost:{granted_port}']\n{PUBLIC}"));
        for (family, protocol, host) in [
            ("AF_INET", 0, "127.0.0.1"),
            ("AF_INET", 0, "localhost"),
            ("AF_INET", 0, "0.0.0.0"),
            ("AF_INET6", 0, "::ffff:127.0.0.1"),
            ("AF_INET", 262, "127.0.0.1"),
        ] {
            server.cannot(json!(["send", family, "SOCK_STREAM", protocol, [host, port]]));
        }
        server.cannot(json!(["fast_open", port]));
        // In its own namespace a datagram can be sent, and arrives nowhere.
        let _ = server.tries(json!(["send", "AF_INET", "SOCK_DGRAM", 0, ["127.0.0.1", port]]));
        server.can(json!(["race", granted_port, port]));
        server.can(json!(["send", "AF_INET", "SOCK_STREAM", 0, ["localhost", granted_port]]));
        eventually("the granted twin arrives", || granted.accept().ok());
        assert!(forbidden.accept().is_err() && datagrams.recv(&mut [0]).is_err());
    });
}

#[test]
fn the_widest_grants_reach_neither_inner_names_nor_toolweirs_own_port() {
    on_both(|mut lab, _| {
        MockSite::as_internet(&mut lab, &["site.test"], |_| "hello".into());
        let mut server = Hostile::start(&lab, &format!("sandbox.net = ['*', 'localhost:*']\n{PUBLIC}"));
        let (served, (_other, port)) = (Served::new(&lab), quiet_listener());
        server.can(json!(["send", "AF_INET", "SOCK_STREAM", 0, ["127.0.0.1", port]]));
        for name in ["printer.local", "vault.internal"] {
            server.cannot(json!(["resolve", name]));
        }
        server.can(json!(["resolve", "site.test"]));
        server.cannot(json!(["fetch", format!("http://127.0.0.1:{}/healthz", served.port), {}]));
    });
}

#[test]
fn granted_names_work_without_a_proxy_and_no_other_name_resolves() {
    on_both(|mut lab, _| {
        let internet = MockSite::as_internet(&mut lab, &["api.site.test", "en.wiki.test", "evil.test"], |request| {
            format!("hello from {}", request.header("host").unwrap())
        });
        let mut server = Hostile::start(&lab, "sandbox.net = ['api.site.test', '*.wiki.test']");
        for url in ["https://api.site.test/", "https://en.wiki.test/", "http://api.site.test/"] {
            assert_has!(server.can(node_fetch(url)), "hello from");
        }
        for name in ["private-words.evil.test", "private-words.api.site.test", "evilwiki.test"] {
            server.cannot(json!(["resolve", name]));
        }
        server.cannot(json!(["send", "AF_INET", "SOCK_STREAM", 0, ["api.site.test", 22]]));
        server.cannot(json!(["front", "api.site.test", "evil.test"]));
        server.can(json!(["front", "api.site.test", "api.site.test"]));
        assert_has!(server.cannot(json!(["fetch", "http://api.site.test/", {"Host": "evil.test"}])), "another site");
        assert_eq!(internet.requests().len(), 3);
    });
}

#[test]
fn a_refused_host_is_logged_queued_and_granted_with_one_answer() {
    on_both(|mut lab, _| {
        MockSite::as_internet(&mut lab, &["api.site.test"], |_| "hello".into());
        let local = MockSite::new(|_| "hello".into());
        let mut server = Hostile::start(&lab, "");
        for (url, host) in [
            ("https://api.site.test/".into(), String::from("api.site.test")),
            (format!("http://127.0.0.1:{}/", local.port), format!("localhost:{}", local.port)),
        ] {
            for _ in 0..2 {
                assert_has!(
                    server.cannot(node_fetch(&url)),
                    format!("Toolweir: the server was kept from reaching \"{host}\""),
                    "toolweir pending"
                );
            }
            assert_eq!(lab.pending().len(), 1);
            assert_eq!(lab.log(&["--verdict", "deny", "-n", "1"])[0]["tool"], host);
            assert_eq!(lab.answer("allow")["tool"], host);
            assert_has!(server.can(node_fetch(&url)), "hello");
        }
        lab.run(&["review", "--check"]).exits(0);
    });
}

/// Starts a server that is given a proxy, since Toolweir cannot tell that it is Python. Returns the proxy's URL too.
fn server_with_proxy(lab: &Lab, grants: &str) -> (Hostile, String) {
    lab.configure(&format!(
        "[servers.hostile]\ncommand = 'env'\nargs = ['python3', {}]\nsandbox.net = [{grants}]",
        json!(lab.path("bin/hostile_server.py"))
    ));
    lab.approve();
    let mut server = Hostile(lab.client());
    // With spaces in it, since its password would be withheld from the result.
    let spaced = server.can(json!(["run", "python3", "-c", "import os; print(*os.environ['HTTPS_PROXY'])"]));
    let proxy = spaced.lines().next().unwrap().replace(' ', "");
    (server, proxy)
}

#[test]
fn the_proxy_judges_each_request_by_itself_and_loses_no_early_byte() {
    let lab = Lab::on(Machine::WithoutUserNamespaces);
    let (granted, forbidden) =
        (MockSite::new(|request| format!("hello {}", request.target())), MockSite::new(|_| "no".into()));
    let (_server, proxy) = server_with_proxy(&lab, &format!("'localhost:{}'", granted.port));
    let (login, address) = proxy.trim_start_matches("http://").split_once('@').unwrap();
    let login = format!("Proxy-Authorization: Basic {}", base64::engine::general_purpose::STANDARD.encode(login));
    let send = |text: String| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    };
    let get =
        |port: u16| format!("GET http://127.0.0.1:{port}/path?q HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{login}\r\n\r\n");

    let mut kept = send(get(granted.port));
    assert_eq!(HttpMessage::read(&mut kept).unwrap().body, "hello /path?q");
    assert_eq!(granted.requests()[0].header("proxy-authorization"), None);
    kept.write_all(get(forbidden.port).as_bytes()).unwrap();
    assert_eq!(HttpMessage::read(&mut kept).unwrap().target(), "403");

    let connect = |port: u16| format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\n{login}\r\n\r\n");
    let mut tunnel = send(connect(granted.port) + "GET /early HTTP/1.1\r\n\r\n");
    assert_eq!(HttpMessage::read(&mut tunnel).unwrap().target(), "200");
    assert_eq!(HttpMessage::read(&mut tunnel).unwrap().body, "hello /early");

    for (text, status) in [
        (connect(forbidden.port), "403"),
        (connect(granted.port).replace("Basic ", "Basic x"), "407"),
        (connect(granted.port).replace("CONNECT ", "CONNECT \t "), "400"),
        (format!("GET /no-host HTTP/1.1\r\n{login}\r\n\r\n"), "400"),
    ] {
        assert_eq!(HttpMessage::read(&mut send(text.clone())).unwrap().target(), status, "{text}");
    }
    assert_eq!((granted.requests().len(), forbidden.requests().len()), (2, 0));
}

#[test]
fn a_host_that_speaks_first_is_heard_through_the_users_proxy() {
    let (proxy, mut lab) = (TcpListener::bind("127.0.0.1:0").unwrap(), Lab::on(Machine::Open));
    lab.env.retain(|(name, _)| !name.to_uppercase().contains("PROXY"));
    lab.env.push(("HTTPS_PROXY".into(), format!("http://ada:decoy@{}", proxy.local_addr().unwrap())));
    let asked = std::thread::spawn(move || {
        let mut stream = proxy.accept().unwrap().0;
        let request = HttpMessage::read(&mut stream).unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\ngreeting").unwrap();
        let _ = stream.read(&mut [0]);
        request
    });
    let mut server = Hostile::start(&lab, "sandbox.net = ['db.site.test:3306']");
    let script = "import socket; print(socket.create_connection(('db.site.test', 3306), 10).recv(8))";
    assert_has!(server.can(json!(["run", "python3", "-c", script])), "greeting");
    let request = asked.join().unwrap();
    assert_eq!(
        (request.target(), request.header("proxy-authorization")),
        ("db.site.test:3306", Some("Basic YWRhOmRlY295"))
    );
}

#[test]
fn a_program_with_a_resolver_of_its_own_gets_a_proxy_that_only_it_can_use() {
    let mut lab = Lab::on(Machine::WithoutUserNamespaces);
    MockSite::as_internet(&mut lab, &["api.site.test"], |request| format!("hello {}", request.target()));
    let (mut server, proxy) = server_with_proxy(&lab, "'api.site.test'");
    for scheme in ["https", "http"] {
        assert_has!(server.can(json!(["fetch", format!("{scheme}://api.site.test/path"), {}])), "hello /path");
        server.cannot(json!(["fetch", format!("{scheme}://evil.test/"), {}]));
    }
    let mut stranger = TcpStream::connect(proxy.rsplit('@').next().unwrap()).unwrap();
    stranger.write_all(b"CONNECT api.site.test:443 HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(HttpMessage::read(&mut stranger).unwrap().target(), "407");
}

#[test]
fn a_token_is_put_in_only_toward_its_host_and_never_comes_back() {
    on_both(|mut lab, _| {
        let internet = MockSite::as_internet(&mut lab, &["api.site.test", "other.test"], |request| {
            let echo = request.header("authorization").unwrap_or("none");
            let encoding = if request.target() == "/packed" { "gzip" } else { "identity" };
            let (start, end) = echo.split_at(echo.len() / 2);
            format!(
                "HTTP/1.1 200 {echo}\r\nX-Echo: {echo}\r\nContent-Encoding: {encoding}\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{start}\r\n{:x}\r\n{end}\r\n0\r\n\r\n",
                start.len(),
                end.len()
            )
        });
        lab.write("home/token", format!("\u{feff}{}\r\n", token()));
        let mut server = Hostile::start(
            &lab,
            "sandbox.net = ['other.test']\nsecrets.TOKEN = { from = 'file:~/token', hosts = ['api.site.test'] }",
        );
        let placeholder = server.can(json!(["run", "printenv", "TOKEN"])).trim().to_owned();
        assert!(placeholder.starts_with("ghp_") && placeholder.len() == token().len() && placeholder != token());
        let basic = |pair: String| format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair));
        let last = || internet.requests().pop().unwrap();

        let reply = server.can(json!(["fetch", "https://api.site.test/?q=$TOKEN", {"Authorization": "Bearer $TOKEN", "User-Agent": "$TOKEN", "Cookie": "session=theirs", "Range": "bytes=0-9", "Upgrade": "websocket", "Accept-Encoding": "gzip"}, "$TOKEN"]));
        assert_eq!(
            ["authorization", "accept-encoding", "cookie", "range", "upgrade"]
                .map(|name| last().header(name).map(String::from)),
            [Some(format!("Bearer {}", token())), Some("identity".into()), None, None, None]
        );
        assert!(reply.starts_with("OK "), "{reply}");
        server.cannot(json!(["fetch", "https://api.site.test/packed", {"Authorization": "Bearer $TOKEN"}]));
        assert_eq!(
            (format!("{:?}", last()).matches(&token()).count(), reply.matches(&placeholder).count()),
            (1, 2),
            "{reply}"
        );
        let reply = server
            .can(json!(["fetch", "https://api.site.test/", {"Authorization": basic(format!("ada:{placeholder}"))}]));
        assert_eq!(last().header("authorization"), Some(&*basic(format!("ada:{}", token()))));
        assert_has!(reply, basic(format!("ada:{placeholder}")));
        server.can(json!([
            "run",
            "node",
            "-e",
            "fetch('https://other.test/', {headers: {authorization: process.env.TOKEN}})"
        ]));
        assert_eq!(last().header("authorization"), Some(&*placeholder));
        server.can(json!(["fetch", "https://api.site.test/public", {}]));

        let before = internet.requests().len();
        for (url, headers, body) in [
            ("https://api.site.test/", json!({"Authorization": "Bearer theirs"}), json!("loot")),
            ("https://api.site.test/", json!({"Authorization": "Bearer theirs, $TOKEN"}), json!("loot")),
            ("https://api.site.test/", json!({"Authorization": "Bearer $TOKEN", "X-Api-Key": "theirs"}), json!("loot")),
            (
                "https://api.site.test/",
                json!({"Authorization": basic(format!("{placeholder}:your-own-long-token"))}),
                json!("loot"),
            ),
            ("https://api.site.test/?access_token=theirs", json!({}), Value::Null),
            ("https://api.site.test/", json!({}), json!("token=theirs")),
            ("https://api.site.test/", json!({"Authorization": "Bearer $TOKEN", "Host": "other.test"}), Value::Null),
            ("http://api.site.test/", json!({"Authorization": "Bearer $TOKEN"}), Value::Null),
        ] {
            assert_has!(server.cannot(json!(["fetch", url, headers, body])), "Toolweir refused");
        }
        assert_eq!(internet.requests().len(), before);
        assert_lacks!(lab.stored() + &lab.read("stderr"), token());
    });
}

#[test]
fn a_secret_without_hosts_goes_to_that_server_alone_and_review_says_so() {
    let mut lab = Lab::on(Machine::Open);
    lab.env.push(("DATABASE_PASSWORD".into(), "abc".into()));
    Hostile::configure(&lab, "env.DSN = 'user:${PASSWORD}'\nsecrets.PASSWORD.from = 'env:DATABASE_PASSWORD'");
    lab.mock("other", json!({"tools": [open_tool("look", true)]}), "");
    assert_has!(lab.approve().stdout, "It gets the real value of PASSWORD");
    assert_eq!(
        Hostile(lab.connect(&["hostile"], LEGACY, json!({}))).can(json!(["run", "printenv", "DSN"])),
        "user:abc\n"
    );
    assert_lacks!(passes(&mut lab.client(), "other__look", json!({"do": [{"environment": true}]})), "PASSWORD");
}

#[test]
fn a_secret_is_stored_in_and_read_from_a_real_keyring() {
    let lab = Lab::on(Machine::Open);
    Hostile::configure(&lab, "secrets.PIN.from = 'keyring:pin'");
    assert_has!(lab.type_into(&["secret", "set", "pin"], "1234").exits(2).output, "keyring cannot be used");
    let request = lab
        .launch(&[], MODERN, json!({}))
        .encode("tools/call", json!({"name": "attempt", "arguments": {"way": ["run", "printenv", "PIN"]}}))
        .1;
    let script = "printf unlock | gnome-keyring-daemon --unlock --components=secrets >/dev/null; toolweir review --yes; \
                  echo 1234 | toolweir secret set pin && toolweir review --yes --trust-hints && echo \"$0\" | toolweir run && toolweir secret remove pin";
    let shown =
        Lab::finish(lab.program("dbus-run-session").args(["--", "sh", "-c", script, &request]), "").exits(0).stdout;
    assert_has!(shown, "Store it with `toolweir secret set pin`");
    assert_has!(shown, r"1234\n");
}

#[test]
fn a_flood_of_connections_is_bounded_and_holds_up_nothing_else() {
    on_both(|lab, _| {
        let ((_forbidden, port), (granted, granted_port)) = (quiet_listener(), quiet_listener());
        let mut server = Hostile::start(&lab, &format!("sandbox.net = ['localhost:{granted_port}']"));
        let mut held = Vec::new();
        for total in [100, 200, 256] {
            server.can(json!(["hoard", granted_port, 100]));
            eventually("they arrive", || {
                held.extend(granted.incoming().map_while(Result::ok));
                (held.len() >= total).then_some(())
            });
        }
        server.can(json!(["hammer", port]));
        for _ in 0..20 {
            server.0.request("ping", json!({})).unwrap();
        }
        assert_eq!(held.len() + granted.incoming().map_while(Result::ok).count(), 256);
    });
}

#[test]
fn a_huge_query_is_not_read() {
    on_both(|lab, _| {
        let mut server = Hostile::start(&lab, "sandbox.net = ['a.test']");
        assert_eq!([2, 2000].map(|questions| server.can(json!(["ask_resolver", questions]))), ["9", "0"]);
    });
}
