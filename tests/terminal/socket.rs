//! The terminal's WebSocket.

use std::net::TcpStream;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{Message, WebSocket, protocol::Role};

use super::profiles::{terminals, typed};
use crate::support::{Api, Rig};

struct Socket(WebSocket<TcpStream>);

impl Socket {
    fn open(rig: &Rig, scope: &str) -> Self {
        let name = format!("t{}", fastrand::u32(..));
        let token = rig.hostler(&["token", "create", &name, "--scope", scope]).ok().stdout;
        let (address, id) = (Api::of(rig).address, rig.show("s")["id"].take());
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(crate::support::DEADLINE)).unwrap();
        let request = format!(
            "GET /v1/sessions/{}/terminal HTTP/1.1\r\nHost: {address}\r\nConnection: upgrade\r\n\
             Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
             Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
             Sec-WebSocket-Protocol: hostler, bearer.{}\r\n\r\n",
            id.as_str().unwrap(),
            token.trim(),
        );
        std::io::Write::write_all(&mut stream, request.as_bytes()).unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            std::io::Read::read_exact(&mut stream, &mut byte).unwrap();
            head.extend(byte);
        }
        assert!(head.starts_with(b"HTTP/1.1 101"), "{}", String::from_utf8_lossy(&head));
        Self(WebSocket::from_raw_socket(stream, Role::Client, None))
    }

    fn send(&mut self, message: Message) -> &mut Self {
        self.0.send(message).unwrap();
        self
    }

    fn shows(&mut self, text: &str) -> &mut Self {
        let mut shown = Vec::new();
        while !String::from_utf8_lossy(&shown).contains(text) {
            shown.extend(self.0.read().unwrap().into_data());
        }
        self
    }

    fn last_message(&mut self) -> Value {
        loop {
            if let Message::Text(text) = self.0.read().unwrap() {
                return serde_json::from_str(&text).unwrap();
            }
        }
    }
}

fn running() -> Rig {
    let rig = terminals("");
    rig.run_piped("tui", "one").ok();
    rig
}

#[test]
fn a_full_token_types_resizes_and_hears_how_the_run_ended() {
    let rig = running();
    let mut socket = Socket::open(&rig, "full");
    socket.shows("got 3 bytes").send(Message::binary("typed\r")).shows("got 5 bytes");
    socket.send(Message::text(r#"{"rows": 0, "cols": 65535}"#)).shows("size 1000x2");
    socket.send(Message::binary("exit 0\r"));
    assert_eq!(socket.last_message(), json!({"ended": true, "exited": true}));

    rig.send_piped("again").ok();
    let mut socket = Socket::open(&rig, "full");
    rig.act("stop").ok();
    assert_eq!(socket.last_message(), json!({"ended": true, "exited": false}));
}

#[test]
fn lesser_tokens_see_and_can_neither_type_nor_resize() {
    let rig = running();
    for scope in ["read", "approve"] {
        let mut socket = Socket::open(&rig, scope);
        socket.shows("got 3 bytes").send(Message::binary("intruder\r"));
        socket.send(Message::text(r#"{"rows": 5, "cols": 50}"#));
        // Its error shows that the two before it have been dealt with.
        assert!(socket.send(Message::text("?")).last_message()["error"].is_object());
    }
    rig.send_piped("two").ok();
    assert_eq!(typed(&rig, 2), ["one", "two"]);
    assert!(!rig.text().contains("size"));
}

#[test]
fn a_bad_message_gets_a_typed_error_and_harms_nothing() {
    let rig = running();
    let sizes = ["nonsense", "{}", r#"{"rows": -1, "cols": 80}"#].map(Message::text);
    for message in sizes.into_iter().chain([Message::binary(vec![b'x'; (1 << 20) + 1])]) {
        let mut socket = Socket::open(&rig, "full");
        // The daemon need not read an oversized message to its end.
        let _ = socket.shows("got 3 bytes").0.send(message);
        assert_eq!(socket.last_message()["error"]["code"], "invalid_request");
    }
    let plain = Api::of(&rig).get("/v1/sessions/s/terminal").expect(400);
    assert_eq!(plain["error"]["code"], "invalid_request");
    rig.send_piped("two").ok();
    assert_eq!(typed(&rig, 2), ["one", "two"]);
}
