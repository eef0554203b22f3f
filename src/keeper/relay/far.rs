//! The node's end of a relay.

use std::time::Duration;

use super::{Event, Greeting};
use crate::{
    keeper::{
        Identity, Keeper, Link, SpoolReader,
        protocol::{MESSAGE_BYTES, Start, Status, ToKeeper, first_message},
    },
    model::{Environment, Error, Result},
    os::tasks::blocking,
    wire::{Channel, Reader, Writer},
};

/// A keeper closes its socket as it exits. One that is still there after this has another host.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Relays until the keeper has exited or the stream has ended. The agent's environment is `own_env`
/// with the host's variables on top.
pub async fn serve(
    (keeper, identity, link): (&Keeper, &Identity, Option<Link>),
    own_env: &Environment,
    Channel { mut reader, mut writer }: Channel,
) -> Result<()> {
    let status = link.as_ref().map(|link| *link.status.borrow());
    writer.send(&Greeting { status, note: link.as_ref().and_then(|it| it.note.clone()) }).await?;
    let from: Option<u64> = reader.receive().await?;
    let spool = from.and_then(|from| keeper.spool(from).ok());
    tokio::select! {
        ended = forward_input(keeper, link.as_ref(), own_env, &mut reader) => ended,
        ended = send_output(keeper, identity, link.as_ref(), spool, &mut writer) => ended,
    }
}

async fn forward_input(
    keeper: &Keeper,
    link: Option<&Link>,
    own_env: &Environment,
    reader: &mut Reader,
) -> Result<()> {
    loop {
        let frame = reader.frame(2 * MESSAGE_BYTES).await?;
        let message = first_message(&frame).ok().flatten();
        let message = message.and_then(|(kind, body)| ToKeeper::decode(kind, body).ok().flatten());
        match (link, message) {
            (Some(link), Some(ToKeeper::Start(start))) => {
                let mut env = own_env.clone();
                env.0.extend(start.env.0);
                let start = keeper.with_options(Start { env, ..*start });
                link.send(ToKeeper::Start(Box::new(start))).await;
            }
            (Some(link), Some(message)) => link.send(message).await,
            _ => {}
        }
    }
}

async fn send_output(
    keeper: &Keeper,
    identity: &Identity,
    link: Option<&Link>,
    mut spool: Option<SpoolReader>,
    writer: &mut Writer,
) -> Result<()> {
    if let Some(mut statuses) = link.map(|link| link.status.clone()) {
        let mut told = None;
        loop {
            let status = *statuses.borrow_and_update();
            // The host goes by the records that it has, so only the rest of a status is news.
            let news = Status { spooled: 0, ..status };
            if told.replace(news) != Some(news) {
                writer.send(&Event::Status(news)).await?;
            }
            if !send_records(&mut spool, Some(status.spooled), writer).await?
                && statuses.changed().await.is_err()
            {
                break;
            }
        }
        // The host attaches again, and so learns what has become of it.
        if tokio::time::timeout(EXIT_TIMEOUT, identity.keeper_exit()).await.is_err() {
            return Ok(());
        }
    }
    identity.keeper_exit().await;
    while send_records(&mut spool, None, writer).await? {}
    writer.send(&Event::Exited(keeper.receipt())).await
}

/// Sends the next records that end by `end`, and says whether there were any.
async fn send_records(
    spool: &mut Option<SpoolReader>,
    end: Option<u64>,
    writer: &mut Writer,
) -> Result<bool> {
    /// The keeper has just written these, so they are in the page cache.
    const INLINE_BYTES: u64 = 64 * 1024;
    let Some(spool) = spool else { return Ok(false) };
    let is_small = end.is_some_and(|end| end.saturating_sub(spool.offset()) <= INLINE_BYTES);
    let mut lent = spool.clone();
    let mut read = move || match lent.read_whole(end) {
        Ok(records) => Ok((records, lent.clone())),
        Err(error) => Err(Error::io("read a run's output", error)),
    };
    let records;
    (records, *spool) = if is_small { read()? } else { blocking(read).await? };
    if !records.is_empty() {
        writer.send(&Event::Records).await?;
        writer.frame(&records).await?;
    }
    Ok(!records.is_empty())
}
