//! `toolweir serve` in a lab, and a plain HTTP client for it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use toolweir_scripted::MODERN;

use crate::Lab;
use crate::web::HttpMessage;

pub struct Served {
    pub child: Child,
    pub port: u16,
    pub token: String,
}

/// One connection, kept open.
pub struct HttpConnection(pub BufReader<TcpStream>);

pub type Headers = Vec<(String, String)>;

impl Served {
    pub fn new(lab: &Lab) -> Self {
        Self::with(lab, &[])
    }

    pub fn with(lab: &Lab, options: &[&str]) -> Self {
        let mut child =
            lab.command(&["serve", "--listen", "127.0.0.1:0"]).args(options).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let line = lines.next().unwrap().unwrap();
        let port = line.split("/mcp").next().and_then(|address| address.rsplit(':').next()?.parse().ok());
        std::thread::spawn(move || lines.count());
        Self {
            child,
            port: port.unwrap_or_else(|| panic!("{line}")),
            token: lab.run(&["token"]).exits(0).stdout.trim().into(),
        }
    }

    /// Makes an honest client's headers, and applies `changes`. An empty value leaves a header out.
    pub fn headers(&self, changes: &[(&str, &str)]) -> Headers {
        let (host, bearer) = (format!("127.0.0.1:{}", self.port), format!("Bearer {}", self.token));
        let usual = [
            ("host", host.as_str()),
            ("authorization", &bearer),
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        let kept = usual.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        kept.chain(changes)
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| ((*name).into(), (*value).into()))
            .collect()
    }

    pub fn send(&self, line: &str, changes: &[(&str, &str)], body: &str) -> HttpMessage {
        HttpConnection::to(self.port).unwrap().exchange(line, &self.headers(changes), body).unwrap()
    }

    /// Calls a tool as a 2026-07-28 client does.
    pub fn call(&self, path: &str, tool: &str, arguments: Value, changes: &[(&str, &str)]) -> HttpMessage {
        let mirrored = [("mcp-protocol-version", MODERN), ("mcp-method", "tools/call"), ("mcp-name", tool)];
        let mirrored = mirrored.into_iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        self.send(
            &format!("POST {path}"),
            &mirrored.chain(changes.iter().copied()).collect::<Vec<_>>(),
            &modern_call(tool, arguments),
        )
    }
}

pub fn modern_call(tool: &str, arguments: Value) -> String {
    let meta =
        json!({"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}});
    rpc(1, "tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}))
}

pub fn rpc(id: u64, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl HttpConnection {
    pub fn to(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn write(&mut self, line: &str, headers: &Headers, body: &str) -> io::Result<()> {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        self.0
            .get_mut()
            .write_all(format!("{line} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()).as_bytes())
    }

    /// Sends a request and reads the whole response. It would hang on a stream that stays open.
    pub fn exchange(&mut self, line: &str, headers: &Headers, body: &str) -> io::Result<HttpMessage> {
        self.write(line, headers, body)?;
        let (mut response, mut chunks) = (HttpMessage::read(&mut self.0)?, Vec::new());
        while response.header("transfer-encoding").is_some() {
            let mut size = String::new();
            self.0.read_line(&mut size)?;
            let size = u64::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
            (&mut self.0).take(size).read_to_end(&mut chunks)?;
            self.0.read_exact(&mut [0; 2])?;
            if size == 0 {
                response.body = String::from_utf8(chunks).map_err(io::Error::other)?;
                break;
            }
        }
        Ok(response)
    }

    /// Opens a legacy session, and adds its header.
    pub fn open_session(&mut self, headers: &mut Headers) -> io::Result<()> {
        let opening = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let answer = self.exchange("POST /mcp", headers, &rpc(0, "initialize", opening))?;
        headers.extend(answer.header("mcp-session-id").map(|id| ("mcp-session-id".into(), id.into())));
        headers.push(("mcp-protocol-version".into(), "2025-11-25".into()));
        self.exchange("POST /mcp", headers, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#).map(drop)
    }

    /// Reads from a stream until `end` has arrived.
    pub fn read_to(&mut self, end: &str) -> String {
        let mut text = Vec::new();
        while !text.ends_with(end.as_bytes()) {
            text.push(
                (&mut self.0)
                    .bytes()
                    .next()
                    .unwrap_or_else(|| panic!("no {end} in {}", String::from_utf8_lossy(&text)))
                    .unwrap(),
            );
        }
        String::from_utf8_lossy(&text).into()
    }
}
