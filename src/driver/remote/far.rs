//! A node's answers to the requests about its runs.

use super::{Action, Request};
use crate::{
    keeper::{Keepers, relay},
    model::{Environment, Error, Result},
    os::tasks::blocking,
    wire::Channel,
};

/// `keepers` are those of the request's place, and `own_env` is what programs here begin with.
pub async fn serve(
    keepers: &Keepers,
    own_env: &Environment,
    Request { name, action, .. }: Request,
    mut channel: Channel,
) -> Result<()> {
    let (keeper, writer) = (keepers.named(&name), &mut channel.writer);
    match action {
        Action::Spawn => {
            let spawned = keeper.spawn().await;
            writer.send(&spawned.as_ref().map(|spawned| &spawned.0)).await?;
            let (identity, link) = spawned?;
            relay::serve((&keeper, &identity, Some(link)), own_env, channel).await
        }
        Action::Attach(identity) => {
            writer.send(&Ok::<_, Error>(())).await?;
            let link = keeper.attach(&identity).await;
            relay::serve((&keeper, &identity, link), own_env, channel).await
        }
        Action::Close(identity) => writer.send(&keeper.close(&identity).await).await,
        Action::ListProcesses { identity, with_args } => {
            writer.send(&blocking(move || identity.processes(with_args)).await).await
        }
        Action::IsSilentAfter(offset) => {
            let has_more = move || keeper.spool(offset)?.read(None, |_, _| {});
            writer.send(&blocking(move || Ok(!has_more().unwrap_or(false))).await).await
        }
        Action::CheckEdit(check) => {
            let checked = check.run(own_env).await;
            writer.send(&checked.map_err(|error| Error::io("check the paths", error))).await
        }
        Action::Discard => {
            let discard = move || {
                keeper.discard();
                Ok(())
            };
            writer.send(&blocking(discard).await).await
        }
    }
}
