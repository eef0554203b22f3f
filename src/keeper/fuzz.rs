//! What must hold for any bytes on a keeper's socket or in its files.

use super::{
    Identity, Mark, Receipt,
    protocol::{HEADER_BYTES, Status, ToHost, ToKeeper, Welcome, first_message},
    spool::{checksum, first_record},
};

/// Whatever is read can be written, and then reads the same.
pub fn protocol(mut bytes: &[u8]) {
    let rewritten = |kind, body: &[u8]| {
        let to_keeper = ToKeeper::decode(kind, body).ok().flatten().map(|message| message.encode());
        to_keeper.or(ToHost::decode(kind, body).ok().flatten().map(|message| message.encode()))
    };
    while let Ok(Some((kind, body))) = first_message(bytes) {
        if let Some(once) = rewritten(kind, body) {
            assert_eq!(
                rewritten(once[HEADER_BYTES - 1], &once[HEADER_BYTES..]).as_ref(),
                Some(&once)
            );
        }
        bytes = &bytes[HEADER_BYTES + body.len()..];
    }
}

pub fn protocol_samples() -> Vec<Vec<u8>> {
    let to_keeper = [
        ToKeeper::Input { lane: 1, number: 2, frame: b"{}\n" },
        ToKeeper::Free(9),
        ToKeeper::Resize { rows: 3, cols: 4 },
    ];
    let to_host = [
        ToHost::Welcome(Welcome { version: 1, note: Some("note".into()) }),
        ToHost::Status(Status::default()),
    ];
    vec![
        to_keeper.map(|message| message.encode()).concat(),
        to_host.map(|message| message.encode()).concat(),
    ]
}

fn record(kind: u8, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes()[..], &checksum(kind, body).to_le_bytes(), &[kind], body]
        .concat()
}

/// Only whole records are read, whatever follows one; and no identity names process 0 or 1.
pub fn recovery(bytes: &[u8]) {
    let mut rest = bytes;
    while let Some((kind, body)) = first_record(rest) {
        let _ = serde_json::from_slice::<Mark>(body);
        rest =
            rest.strip_prefix(record(kind, body).as_slice()).expect("a record is what was written");
    }
    assert_eq!(first_record(&[&record(1, b"whole"), bytes].concat()), Some((1, &b"whole"[..])));
    if let Ok(receipt) = serde_json::from_slice::<Receipt>(bytes) {
        assert_eq!(
            serde_json::from_value::<Receipt>(serde_json::json!(receipt)).ok(),
            Some(receipt)
        );
    }
    if let Ok(identity) = Identity::parse(&serde_json::from_slice(bytes).unwrap_or_default()) {
        assert!(identity.agent.iter().chain([&identity.keeper]).all(|process| process.pid > 1));
    }
}

pub fn recovery_samples() -> Vec<Vec<u8>> {
    vec![
        [record(3, br#"{"mark":"started","agent":{"pid":7,"start":1}}"#), record(1, b"out")]
            .concat(),
        br#"{"proof":"kernel","cause":"agent_ended","exit_code":0,"lost_bytes":0}   "#.into(),
        format!(
            r#"{{"boot":"b","keeper":{{"pid":21,"start":1}},"token":"{:032}","sweeps":false}}"#,
            0
        )
        .into(),
    ]
}
