//! A client that sends whatever it is told to, in either era.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

pub const MODERN: &str = "2026-07-28";

/// Gets a question's method and params. `None` leaves the question unanswered.
type Answerer = Box<dyn FnMut(&str, &Value) -> Option<Value> + Send>;

pub struct Client {
    pub child: Child,
    pub patience: Duration,
    pub answerer: Answerer,
    /// The `_meta` of each request, beside what the revision requires.
    pub meta: Value,
    /// Everything received that no caller has taken yet, questions too.
    pub inbox: Vec<Value>,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    revision: String,
    capabilities: Value,
    last_id: u64,
}

impl Client {
    pub fn spawn(command: &mut Command, revision: &str, capabilities: Value) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::with_capacity(256 << 10, child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Self {
            input: child.stdin.take(),
            child,
            patience: Duration::from_secs(60),
            answerer: Box::new(|_, _| None),
            meta: json!({}),
            inbox: Vec::new(),
            output,
            revision: revision.into(),
            capabilities,
            last_id: 0,
        })
    }

    /// The server's introduction.
    pub fn open(&mut self) -> io::Result<Value> {
        if self.revision == MODERN {
            return Ok(self.request("server/discover", json!({}))?["result"].take());
        }
        let info = json!({"name": "scripted", "version": "1"});
        let mut answer = self.request(
            "initialize",
            json!({"protocolVersion": self.revision, "capabilities": self.capabilities, "clientInfo": info}),
        )?;
        self.notify("notifications/initialized", json!({}))?;
        Ok(answer["result"].take())
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> io::Result<Value> {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The whole response, once every question on the way has been answered.
    pub fn request(&mut self, method: &str, mut params: Value) -> io::Result<Value> {
        loop {
            let id = self.send(method, params.clone())?;
            let response = self.response(id)?;
            if response["result"]["resultType"] != "input_required" {
                return Ok(response);
            }
            params["inputResponses"] = json!({});
            params["requestState"] = response["result"]["requestState"].clone();
            for (key, question) in response["result"]["inputRequests"].as_object().into_iter().flatten() {
                self.inbox.push(question.clone());
                let Some(answer) =
                    (self.answerer)(question["method"].as_str().unwrap_or_default(), &question["params"])
                else {
                    return Ok(response);
                };
                params["inputResponses"][key] = answer;
            }
        }
    }

    pub fn send(&mut self, method: &str, params: Value) -> io::Result<u64> {
        let (id, line) = self.encode(method, params);
        self.write_line(line.as_bytes())?;
        Ok(id)
    }

    /// A request's id and text.
    pub fn encode(&mut self, method: &str, mut params: Value) -> (u64, String) {
        for (key, value) in self.meta.as_object().into_iter().flatten() {
            params["_meta"][key] = value.clone();
        }
        if self.revision == MODERN {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.last_id += 1;
        (self.last_id, json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string())
    }

    pub fn notify(&mut self, method: &str, params: Value) -> io::Result<()> {
        self.write_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string().as_bytes())
    }

    pub fn response(&mut self, id: u64) -> io::Result<Value> {
        self.take(|message| message["id"] == id && message.get("method").is_none())
    }

    /// The first message that `is_wanted`, from the inbox or when it arrives.
    pub fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> io::Result<Value> {
        let deadline = Instant::now() + self.patience;
        let mut line = Vec::new();
        loop {
            if let Some(position) = self.inbox.iter().position(&is_wanted) {
                return Ok(self.inbox.remove(position));
            }
            self.read_line(&mut line, deadline)?;
            let message: Value = serde_json::from_slice(&line)?;
            if let (Some(method), Some(id)) = (message["method"].as_str(), message.get("id"))
                && let Some(result) = (self.answerer)(method, &message["params"])
            {
                self.write_line(json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string().as_bytes())?;
            }
            self.inbox.push(message);
        }
    }

    pub fn write_line(&mut self, line: &[u8]) -> io::Result<()> {
        self.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&[line, b"\n"].concat())
    }

    pub fn read_line(&mut self, line: &mut Vec<u8>, deadline: Instant) -> io::Result<()> {
        line.clear();
        let left = deadline.saturating_duration_since(Instant::now()).try_into().map_err(io::Error::other)?;
        if self.output.buffer().is_empty()
            && poll(&mut [PollFd::new(self.output.get_ref(), PollFlags::IN)], Some(&left))? == 0
        {
            return Err(io::ErrorKind::TimedOut.into());
        }
        if self.output.read_until(b'\n', line)? == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// Closes the server's input, as a client does when it leaves.
    pub fn hang_up(&mut self) {
        self.input = None;
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.hang_up();
        let deadline = Instant::now() + Duration::from_secs(5);
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// What a model would read of a response: a result's text, or an error's message.
pub fn text_of(response: &Value) -> String {
    let blocks =
        response["result"]["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    blocks.chain(response["error"]["message"].as_str()).collect::<Vec<_>>().join("\n")
}
