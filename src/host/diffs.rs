//! Reading a session's changes.

use super::Host;
use crate::model::{
    Code, Diff, DiffQuery, DiffSide, Error, Result, SessionId, TurnOrigin, limits,
    node::{Checkout, DiffExtent, DiffTurn, DiffWork, DiffWorktrees},
    record::Follows,
};

impl Host {
    /// The session's changes that have not landed, committed or not; or those of one `turn`.
    pub async fn diff(&self, id: &SessionId, turn: Option<u32>) -> Result<Diff> {
        self.diff_with(id, DiffQuery { turn, ..DiffQuery::default() }).await
    }

    /// As [`diff`](Self::diff) with an empty `patch`, and so with no limit on the changes' size.
    pub async fn diff_stat(&self, id: &SessionId, turn: Option<u32>) -> Result<Diff> {
        self.diff_with(id, DiffQuery { turn, stat: true, ..DiffQuery::default() }).await
    }

    /// As [`diff`](Self::diff), with every option.
    pub async fn diff_with(&self, id: &SessionId, query: DiffQuery) -> Result<Diff> {
        check_paths(&query.paths)?;
        let extent =
            DiffExtent { with_patch: !query.stat, paths: query.paths.clone(), content: None };
        self.read_diff(id, &query, extent).await
    }

    /// The bytes of one file on one side of a diff, such as a picture to show.
    pub async fn diff_file(
        &self,
        id: &SessionId,
        query: DiffQuery,
        path: &str,
        side: DiffSide,
    ) -> Result<Vec<u8>> {
        check_paths(&[path.to_owned()])?;
        let extent = DiffExtent { content: Some((path.to_owned(), side)), ..DiffExtent::default() };
        let content = self.read_diff(id, &query, extent).await?.content;
        content.ok_or_else(|| Error::new(Code::Internal, "the diff came without the file"))
    }

    async fn read_diff(
        &self,
        id: &SessionId,
        query: &DiffQuery,
        extent: DiffExtent,
    ) -> Result<Diff> {
        let store = &self.shared.store;
        let checkout = store.header(id).await?.workspace.checkout()?;
        match (query.turn, &query.from) {
            (None, None) => self.call_for(id, DiffWork { checkout, extent }).await,
            (Some(turn), None) => self.diff_of_turn(id, turn, checkout, extent).await,
            (None, Some(other)) => {
                let from = store.header(other).await?.workspace.checkout()?;
                if from.repository != checkout.repository {
                    return Err(Error::invalid("the two sessions are in different repositories"));
                }
                self.call_for(id, DiffWorktrees { from, to: checkout, extent }).await
            }
            (Some(_), Some(_)) => Err(Error::invalid("`turn` and `from` do not go together")),
        }
    }

    async fn diff_of_turn(
        &self,
        id: &SessionId,
        turn: u32,
        checkout: Checkout,
        extent: DiffExtent,
    ) -> Result<Diff> {
        let stored = self.turn(id, turn).await?;
        let (turn, is_open) =
            (stored.steered_into.unwrap_or(turn), stored.delivered || !stored.status.has_ended());
        let follows = self.shared.store.snapshot(id).await?.session.last_saved;
        let follows =
            follows.filter(|_| stored.origin == TurnOrigin::Agent && !stored.status.has_ended());
        let follows =
            follows.zip(stored.started_at).map(|(turn, began_at)| Follows { turn, began_at });
        let session = id.clone();
        self.call_for(id, DiffTurn { checkout, session, turn, follows, is_open, extent }).await
    }
}

/// Git's own refusals of these would name the main checkout, and read as Hostler's failure.
fn check_paths(paths: &[String]) -> Result<()> {
    const PATH_BYTES: usize = 4096;
    if paths.len() > limits::DIFF_PATHS {
        return Err(Error::new(
            Code::TooLarge,
            format!("a diff takes at most {} paths", limits::DIFF_PATHS),
        ));
    }
    let is_unfit = |path: &&String| {
        path.is_empty()
            || path.len() > PATH_BYTES
            || path.contains('\0')
            || path.starts_with('/')
            || path.split('/').any(|part| part == "..")
    };
    match paths.iter().find(is_unfit) {
        Some(path) => Err(Error::invalid(format!(
            "`{}` is not a path inside the repository",
            crate::model::head(path, 200)
        ))),
        None => Ok(()),
    }
}
