//! A lean HTTP client, so that the figures are the server's.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::mpsc::{self, Receiver},
};

use serde_json::Value;

use crate::figures::now_ns;

/// Pieces of output, each with the time at which it arrived.
pub type Arrivals = Receiver<(u64, Vec<u8>)>;

pub struct Http {
    stream: BufReader<TcpStream>,
    address: String,
    token: String,
}

impl Http {
    pub fn connect(address: &str, token: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream: BufReader::with_capacity(1 << 20, stream),
            address: address.into(),
            token: token.into(),
        })
    }

    pub fn another(&self) -> Self {
        Self::connect(&self.address, &self.token).unwrap()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        let _ = self.stream.read_line(&mut line);
        line.trim_end().to_lowercase()
    }

    /// Returns the length of the answer's body, unless that comes in chunks.
    fn send(&mut self, method: &str, path: &str, accept: &str, body: &str) -> Option<usize> {
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {}\r\naccept: {accept}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            self.address,
            self.token,
            body.len()
        );
        self.stream.get_mut().write_all(request.as_bytes()).unwrap();
        let head: Vec<_> =
            std::iter::repeat_with(|| self.line()).take_while(|line| !line.is_empty()).collect();
        assert!(
            head.first().is_some_and(|status| status.contains(" 20")),
            "{method} {path}: {head:?}"
        );
        head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
    }

    fn take(&mut self, bytes: usize) -> Option<Vec<u8>> {
        let mut body = vec![0; bytes];
        self.stream.read_exact(&mut body).ok().map(|()| body)
    }

    fn chunk(&mut self) -> Option<Vec<u8>> {
        let bytes = usize::from_str_radix(&self.line(), 16).ok()?;
        let mut chunk = self.take(bytes + 2)?;
        chunk.truncate(bytes);
        Some(chunk).filter(|chunk| !chunk.is_empty())
    }

    pub fn call(&mut self, method: &str, path: &str, body: &Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let answer = match self.send(method, path, "application/json", &body) {
            Some(bytes) => self.take(bytes).unwrap(),
            None => std::iter::from_fn(|| self.chunk()).flatten().collect(),
        };
        serde_json::from_slice(&answer).unwrap_or_default()
    }

    pub fn get(&mut self, path: &str) -> Value {
        self.call("GET", path, &Value::Null)
    }

    /// Reads a stream of server-sent events on a thread of its own.
    pub fn stream(&self, path: &str) -> Arrivals {
        let (mut own, (sender, arrivals)) = (self.another(), mpsc::channel());
        own.send("GET", path, "text/event-stream", "");
        std::thread::spawn(move || {
            while own.chunk().is_some_and(|chunk| sender.send((now_ns(), chunk)).is_ok()) {}
        });
        arrivals
    }
}

pub fn read_pipe(mut pipe: impl Read + Send + 'static) -> Arrivals {
    let (sender, arrivals) = mpsc::channel();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(bytes @ 1..) = pipe.read(&mut buffer)
            && sender.send((now_ns(), buffer[..bytes].to_vec())).is_ok()
        {}
    });
    arrivals
}

/// What arrived in one turn. It is parsed only afterwards.
#[derive(Default)]
pub struct Heard {
    pub pieces: Vec<(u64, Vec<u8>)>,
    pub asked_at: u64,
    /// When the client knew that the turn was over.
    pub ended_at: u64,
}

impl Heard {
    pub fn until(arrivals: &Arrivals, asked_at: u64, mark: &str) -> Self {
        let mut pieces: Vec<(u64, Vec<u8>)> = Vec::new();
        loop {
            let (at, piece) =
                arrivals.recv_timeout(crate::support::DEADLINE).expect("the turn ends");
            let before = pieces
                .last()
                .map_or(&[][..], |last| &last.1[last.1.len().saturating_sub(mark.len())..]);
            let has_ended =
                memchr::memmem::find(&[before, &piece].concat(), mark.as_bytes()).is_some();
            pieces.push((at, piece));
            if has_ended {
                return Self { pieces, asked_at, ended_at: at };
            }
        }
    }

    /// Each JSON line with the time at which its end arrived.
    fn messages(&self) -> Vec<(u64, Value)> {
        let (mut messages, mut line) = (Vec::new(), Vec::new());
        for (at, piece) in &self.pieces {
            for part in piece.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(part);
                if line.ends_with(b"\n") {
                    let json = line.strip_prefix(b"data:").unwrap_or(&line);
                    messages
                        .extend(serde_json::from_slice(json).ok().map(|message| (*at, message)));
                    line.clear();
                }
            }
        }
        messages
    }

    /// Each line of the agent's text and each tool call's id, in Hostler's events or in plain ACP.
    pub fn items(&self) -> Vec<(u64, String)> {
        let mut items = Vec::new();
        for (at, message) in self.messages() {
            let update = &message["params"]["update"];
            let text = match (message["kind"].as_str(), update["sessionUpdate"].as_str()) {
                (Some("text"), _) => &message["text"],
                (Some("tool"), _) => &message["tool"]["id"],
                (_, Some("agent_message_chunk")) => &update["content"]["text"],
                (_, Some("tool_call")) => &update["toolCallId"],
                _ => continue,
            };
            items.extend(
                text.as_str().unwrap_or_default().lines().map(|line| (at, line.to_owned())),
            );
        }
        items
    }

    /// How long each tick took from the agent to here, in milliseconds.
    pub fn latencies(&self) -> Vec<f64> {
        let took = |(at, line): (u64, String)| {
            Some((at - line.split_once(' ')?.1.parse::<u64>().ok()?) as f64 / 1e6)
        };
        self.items().into_iter().filter_map(took).collect()
    }

    pub fn millis(&self) -> f64 {
        (self.ended_at - self.asked_at) as f64 / 1e6
    }
}
