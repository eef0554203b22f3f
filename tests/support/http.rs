//! A client of the sandbox's daemon that sends exactly the headers that it is given.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Instant,
};

use serde_json::Value;

use super::{DEADLINE, Sandbox};

#[derive(Clone)]
pub struct Api {
    pub address: String,
    headers: Vec<(&'static str, String)>,
}

pub struct Response {
    pub status: u16,
    body: BufReader<TcpStream>,
}

impl Api {
    /// With the owner's token. The daemon is started if need be.
    pub fn of(sandbox: &Sandbox) -> Self {
        sandbox.hostler(&["ls"]).ok();
        let address = sandbox.daemon_info()["url"].as_str().unwrap().replace("http://", "");
        let token = std::fs::read_to_string(sandbox.hostler_home.join("token")).unwrap();
        Self { headers: vec![("Host", address.clone())], address }.with_token(&token)
    }

    /// Replaces a header, or with no value leaves it out.
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.retain(|header| header.0 != name);
        api.headers.extend((!value.is_empty()).then(|| (name, value.to_owned())));
        api
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("Authorization", &format!("Bearer {token}"))
    }

    /// HTTP/1.0, so that a body simply lasts until the connection closes.
    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> Response {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head =
            format!("{method} {path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        let mut body = BufReader::new(stream);
        let head: Vec<_> =
            body.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        Response { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), body }
    }

    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, b"")
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.send("POST", path, body.to_string().as_bytes())
    }

    pub fn stream(&self, path: &str) -> Response {
        self.with("Accept", "text/event-stream").get(path)
    }
}

impl Response {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        serde_json::from_str(&self.text(status)).unwrap_or_default()
    }

    #[track_caller]
    pub fn text(mut self, status: u16) -> String {
        let mut body = String::new();
        self.body.read_to_string(&mut body).unwrap();
        assert_eq!(self.status, status, "{body}");
        body
    }

    /// The next server-sent event of a stream that has no ids; none at its end.
    pub fn change(&mut self) -> Option<Value> {
        // Keep-alives would put the socket's own timeout off for ever.
        let deadline = Instant::now() + DEADLINE;
        self.body.by_ref().lines().map(Result::unwrap).find_map(|line| {
            assert!(Instant::now() < deadline, "no change came");
            Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap())
        })
    }

    /// Reads little further than `needle`, however long the line that has it.
    pub fn until_bytes(&mut self, needle: &str) {
        let mut seen = Vec::new();
        while !seen.ends_with(needle.as_bytes()) {
            seen.push(self.body.by_ref().bytes().next().unwrap().unwrap());
        }
    }

    /// Reads a stream until the daemon ends it.
    pub fn wait_for_end(mut self) {
        assert_eq!(self.status, 200);
        while self.change().is_some() {}
    }

    /// The next server-sent event; none at the end of the stream.
    pub fn event(&mut self) -> Option<Value> {
        let mut lines = self.body.by_ref().lines().map(Result::unwrap);
        let id = lines.find_map(|line| line.strip_prefix("id: ").map(str::to_owned))?;
        let event: Value =
            serde_json::from_str(lines.next()?.strip_prefix("data: ").unwrap()).unwrap();
        assert_eq!(event["seq"].to_string(), id);
        Some(event)
    }

    pub fn until_kind(&mut self, kind: &str) -> Value {
        std::iter::from_fn(|| self.event()).find(|event| event["kind"] == kind).unwrap()
    }
}
