//! A receiver of notifications that answers when and as the test says.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
};

use serde_json::Value;

use crate::support::{DEADLINE, eventually};

pub struct Hook(TcpListener);

pub struct Delivery {
    pub headers: HashMap<String, String>,
    pub body: Value,
    stream: TcpStream,
}

impl Hook {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.0.local_addr().unwrap())
    }

    /// A `[[notify]]` table for it. Keys may be appended.
    pub fn entry(&self) -> String {
        format!("[[notify]]\nurl = '{}'\n", self.url())
    }

    pub fn is_quiet(&self) -> bool {
        self.0.accept().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    #[track_caller]
    pub fn next(&self) -> Delivery {
        self.next_with(|body| serde_json::from_slice(body).unwrap())
    }

    /// For a body that is not JSON.
    #[track_caller]
    pub fn next_with(&self, parse: impl Fn(&[u8]) -> Value) -> Delivery {
        let (stream, _) = eventually("a notification", || self.0.accept().ok());
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let mut reader = BufReader::new(&stream);
        let mut lines = reader.by_ref().lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "POST /hook HTTP/1.1");
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into()));
        let headers: HashMap<String, String> = lines.map_while(header).collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        Delivery { body: parse(&body), headers, stream }
    }
}

impl Delivery {
    /// Returns the body. `status` may be followed by lines of headers.
    pub fn answer(mut self, status: &str) -> Value {
        write!(self.stream, "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").unwrap();
        self.body
    }

    pub fn accept(self) -> Value {
        self.answer("200 OK")
    }
}
