//! What must hold for any bytes from a node.

use std::{io::Cursor, sync::Arc, time::Duration};

use serde_json::json;

use super::validate;
use crate::{
    link::mux,
    model::{Repo, Workspace, node::Answer, refs},
    node::protocol::{Done, Outcome, Progress},
    wire::Channel,
    workspace::transfer::is_object_id,
};

const ID: &str = "0123456789012345678901234567890123456789";

fn block_on(work: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.expect("a runtime can be made").block_on(work);
}

fn channel_of(bytes: &[u8]) -> Channel {
    let stream = tokio::io::join(Cursor::new(bytes.to_vec()), tokio::io::sink());
    Channel::new(stream, "the node", Arc::new(()))
}

fn allowed_ref() -> String {
    refs::after(&"s".to_owned().into(), 1)
}

/// An answer that is believed names objects only by id, and no ref or directory but its own.
pub fn answers(bytes: &[u8]) {
    let repo = Repo::new("/repo".into(), Some("own".into()), Some(ID.into()), None);
    let workspace = Workspace::new("w".into(), "/here/own-w".into(), true, Some(repo));
    let checkout = workspace.checkout().expect("it has a repository");
    // The length in front would make most changes to a message end at the framing.
    let framed = [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
    block_on(async {
        for mut channel in [channel_of(bytes), channel_of(&framed)] {
            while let Ok(progress) = channel.reader.receive::<Progress>().await {
                let Progress::Ended(ended) = progress else { continue };
                let Ok(outcome) = *ended else { continue };
                validate::outcome(outcome, &checkout, &[allowed_ref()]).iter().for_each(check);
            }
        }
    });
}

fn check(outcome: &Outcome) {
    assert!(outcome.refs.keys().all(|name| *name == allowed_ref()));
    assert!([outcome.commits(), outcome.trees()].concat().iter().all(|id| is_object_id(id)));
    let path = outcome.path.to_string_lossy();
    assert!(outcome.path.ends_with("own-w") && path.starts_with('/') && !path.contains("/../"));
    match &outcome.done {
        Err(error) => assert!(!matches!(error.code, crate::model::Code::NodeUnreachable)),
        Ok(Done::Copies(copies)) => {
            let leaves =
                |path: &String| path.starts_with('/') || path.split('/').any(|it| it == "..");
            assert!(!copies.paths().iter().any(leaves));
        }
        Ok(Done::Answer(answer)) => {
            if let Answer::RunScript(end) = &**answer {
                assert!(end.excerpt.len() <= 64 * 1024);
            }
        }
        Ok(_) => {}
    }
}

pub fn answer_samples() -> Vec<Vec<u8>> {
    let copies =
        crate::model::node::Copies { ignored: vec!["a/.env".into()], ..Default::default() };
    let all = [
        Ok(Done::Copies(copies)),
        Ok(Done::Answer(Box::new(Answer::CommitTurn(Some(ID.into()))))),
        Ok(Done::Answer(Box::new(Answer::PlanRewind(ID.into())))),
        Ok(Done::Ignored(vec!["target".into()])),
        Err(crate::model::Error::invalid("no")),
    ];
    let ended = |done| {
        let (refs, path) = ([(allowed_ref(), ID.into())].into(), "/there/own-w".into());
        let outcome =
            Outcome { done, path, refs, branch_tip: Some(ID.into()), mirror: Some(Ok(ID.into())) };
        json!(Progress::Ended(Box::new(Ok(outcome)))).to_string().into_bytes()
    };
    all.into_iter().map(ended).collect()
}

/// Whatever comes, the link ends with its input, and each of its streams with the link.
pub fn link(bytes: &[u8]) {
    block_on(async {
        let ((_opener, requests), mut streams) = (mux::opener(), Vec::new());
        let (io, timeout) = ((bytes, tokio::io::sink()), || Duration::from_secs(60));
        mux::drive(io, mux::Mode::Client, requests, timeout, |stream| streams.push(stream)).await;
        for stream in streams {
            let mut channel = Channel::new(stream, "the node", Arc::new(()));
            while channel.reader.frame(1024).await.is_ok() {}
        }
    });
}

pub fn link_samples() -> Vec<Vec<u8>> {
    // A yamux header: version, type, flags, stream and length.
    let frame = |kind: u8, flags: u16, stream: u32, length: u32, body: &[u8]| {
        [&[0, kind][..], &flags.to_be_bytes(), &stream.to_be_bytes(), &length.to_be_bytes(), body]
            .concat()
    };
    let (open, data) = (frame(1, 1, 2, 0, &[]), frame(0, 0, 2, 6, &[2, 0, 0, 0, b'{', b'}']));
    vec![
        [open, data, frame(2, 1, 0, 7, &[]), frame(0, 4, 2, 0, &[]), frame(3, 0, 0, 0, &[])]
            .concat(),
    ]
}
