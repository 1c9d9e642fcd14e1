//! Times calls on HTTP: direct, through nginx, through Toolweir and through other gateways. Also runs the soak test.

use std::collections::HashMap;
use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use toolweir_e2e::served::{Headers, HttpConnection, Served, rpc};
use toolweir_e2e::web::HttpMessage;
use toolweir_e2e::{Lab, eventually, processes};
use toolweir_scripted::{respond, text_of};

use crate::report::Table;
use crate::{Common, fixture};

const PHASE: Duration = Duration::from_millis(700);

#[derive(clap::Args)]
pub struct SoakOptions {
    #[arg(long, default_value_t = 1000)]
    sessions: usize,
    #[arg(long, default_value_t = 600)]
    seconds: u64,
}

pub fn run(options: &Common) -> io::Result<()> {
    let (lab, upstream, served) = set_up()?;
    let config = format!(
        "user root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{ access_log off; keepalive_requests 10000000; client_body_temp_path body; proxy_temp_path proxy;
          fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
          upstream bench {{ server 127.0.0.1:{upstream}; keepalive 16; keepalive_requests 10000000; }}
          server {{ listen 127.0.0.1:$PORT;
            location / {{ proxy_pass http://bench; proxy_http_version 1.1; proxy_set_header Connection ''; proxy_buffering off; }} }} }}"
    );
    let nginx = format!("echo \"{config}\" >nginx.conf; exec nginx -p . -c nginx.conf");
    let peers = [("nginx".into(), nginx)].into_iter().chain(options.http_peer.clone());
    let peers =
        peers.map(|(name, script)| Ok((name, start_peer(&lab, &script, upstream)?))).collect::<io::Result<Vec<_>>>()?;
    let mut ports = vec![("direct", upstream), ("toolweir", served.port)];
    ports.extend(peers.iter().map(|(name, (port, _))| (name.as_str(), *port)));

    let mut table = Table::new("nginx");
    for _ in 0..options.rounds {
        let caller = |port: u16| HttpCaller::new(port, served.headers(&[("host", &format!("127.0.0.1:{port}"))]));
        let mut callers =
            ports.iter().map(|&(name, port)| Ok((name, caller(port)?))).collect::<io::Result<Vec<_>>>()?;
        table.time_in_turns("small call, µs", &mut callers, HttpCaller::echo)?;
        for &(name, port) in &ports {
            let calls = in_parallel((0..8).map(|_| caller(port)).collect::<Result<_, _>>()?, PHASE, Duration::ZERO)?;
            table.add("calls a second, 8 connections", name, calls as f64 / PHASE.as_secs_f64());
        }
        let blob = fixture::blob(1 << 20);
        table.time_in_turns("1 MiB result, µs", &mut callers, |caller| {
            caller.call("read_blob", json!({"bytes": 1 << 20}), &blob)
        })?;
    }
    table.print();
    Ok(())
}

/// Starts another gateway. Returns its port, and a guard that ends all its processes when it is dropped.
fn start_peer(lab: &Lab, script: &str, upstream: u16) -> io::Result<(u16, impl Drop + use<>)> {
    let (port, mut command) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(), fixture::behind(lab, script));
    command.env("PORT", port.to_string()).env("UPSTREAM", format!("http://127.0.0.1:{upstream}/mcp"));
    let mut peer = scopeguard::guard(command.stdout(Stdio::null()).process_group(0).spawn()?, |mut peer| {
        let _ = kill_process_group(Pid::from_child(&peer), Signal::KILL).map(|()| peer.wait());
    });
    eventually(&format!("`{script}` listens"), || match peer.try_wait() {
        Ok(None) => TcpStream::connect(("127.0.0.1", port)).ok().map(Ok),
        ended => Some(Err(io::Error::other(format!("`{script}` ended before it listened: {ended:?}")))),
    })?;
    Ok((port, peer))
}

/// Keeps many sessions open for a long time. Each has its own connection and calls once a second.
pub fn soak(options: &SoakOptions) -> io::Result<()> {
    let (_lab, _, served) = set_up()?;
    let callers =
        (0..options.sessions).map(|_| HttpCaller::new(served.port, served.headers(&[]))).collect::<Result<_, _>>()?;
    let (pid, length) = (served.child.id(), Duration::from_secs(options.seconds));
    thread::spawn(move || {
        for tenth in 1..10 {
            thread::sleep(length / 10);
            println!("{tenth}0%: {} kB resident", processes::field(pid, "status", "VmRSS").unwrap_or(0));
        }
    });
    println!("{} calls, each with its own answer", in_parallel(callers, length, Duration::from_secs(1))?);
    Ok(())
}

fn set_up() -> io::Result<(Lab, u16, Served)> {
    let (lab, listener) = (Lab::new(), TcpListener::bind("127.0.0.1:0")?);
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(stream));
        }
    });
    lab.configure(&format!("[servers.bench]\nurl = 'http://127.0.0.1:{port}/mcp'"));
    lab.approve();
    let served = Served::new(&lab);
    Ok((lab, port, served))
}

fn answer(stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut stream, mut results) = (BufReader::new(stream), HashMap::new());
    loop {
        let request = HttpMessage::read(&mut stream)?;
        let message = serde_json::from_str(&request.body).unwrap_or_default();
        let body = respond(&message, "bench", fixture::tools, |name, arguments| {
            fixture::answer(name, arguments, &mut results)
        });
        let (status, body) =
            body.map_or((if request.body.is_empty() { 405 } else { 202 }, String::new()), |body| (200, body));
        let response = format!(
            "HTTP/1.1 {status} OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.get_mut().write_all(response.as_bytes())?;
    }
}

fn in_parallel(callers: Vec<HttpCaller>, length: Duration, pause: Duration) -> io::Result<usize> {
    let threads: Vec<_> =
        callers.into_iter().map(|mut caller| thread::spawn(move || caller.echo_for(length, pause))).collect();
    threads.into_iter().map(|thread| thread.join().expect("a caller returns its errors")).sum()
}

struct HttpCaller {
    connection: HttpConnection,
    headers: Headers,
    last_id: u64,
    /// Goes into each text that it sends, so that an answer meant for another connection is noticed.
    own_port: u16,
}

impl HttpCaller {
    fn new(port: u16, mut headers: Headers) -> io::Result<Self> {
        let mut connection = HttpConnection::to(port)?;
        connection.open_session(&mut headers)?;
        Ok(Self { own_port: connection.0.get_ref().local_addr()?.port(), connection, headers, last_id: 0 })
    }

    /// Calls `echo` again and again for `length`, and returns the number of calls.
    fn echo_for(&mut self, length: Duration, pause: Duration) -> io::Result<usize> {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < length {
            self.echo()?;
            calls += 1;
            thread::sleep(pause);
        }
        Ok(calls)
    }

    fn echo(&mut self) -> io::Result<Duration> {
        let text = fixture::sentence(format!("{}.{}", self.own_port, self.last_id));
        self.call("echo", json!({"text": text}), &text)
    }

    fn call(&mut self, tool: &str, arguments: Value, expected: &str) -> io::Result<Duration> {
        self.last_id += 1;
        let (request, start) =
            (rpc(self.last_id, "tools/call", json!({"name": tool, "arguments": arguments})), Instant::now());
        let (answer, took) = (self.connection.exchange("POST /mcp", &self.headers, &request)?, start.elapsed());
        let event = answer.body.lines().rev().find_map(|line| line.strip_prefix("data:"));
        if text_of(&serde_json::from_str(event.unwrap_or(&answer.body))?) != expected {
            return Err(io::Error::other(format!("a wrong answer: {:.300}", answer.body)));
        }
        Ok(took)
    }
}
