//! Starting an agent outside any session: to log it in, or to ask it something.

use std::path::PathBuf;

use tokio::sync::mpsc;

use super::Host;
use crate::{
    model::{Login, LoginState, Placement, Prepared, Question, Result, check_words},
    prepare::{Launch, Spent},
};

impl Host {
    /// Logs an agent in by one of its ACP methods, and finds out whether it still needs a login.
    /// Each page that the person is to open goes to `links`; dropping their receiver gives up.
    pub async fn log_in(
        &self,
        agent: &str,
        Login { method, environment }: Login,
        links: mpsc::Sender<Question>,
    ) -> Result<LoginState> {
        check_words([("method", &method)])?;
        let (host, agent) = (self.with_environment(environment)?, agent.to_owned());
        self.shared
            .uncancellable(async move {
                let (shared, env) = (&host.shared, host.environment().await);
                let agent = shared.preparer.choose_agent(Some(&agent), &env).await?;
                let dir = PathBuf::from(env.get("HOME").unwrap_or("/"));
                let launch = Launch::stand_in("login", agent, Placement::of(None), dir, env)?;
                let log_in = |prepared| shared.driver.log_in(prepared, method, links);
                host.with_brief_run(Launch { for_login: true, ..launch }, log_in).await
            })
            .await
    }

    pub(super) async fn with_brief_run<T, F: Future<Output = Result<T>>>(
        &self,
        launch: Launch,
        run: impl FnOnce(Prepared) -> F,
    ) -> Result<T> {
        let spent = Spent { session: launch.session.clone(), launch: 1, keep_recoverable: true };
        let result = run(self.shared.preparer.prepare(launch).await?).await;
        self.shared.preparer.clean_up(spent).await;
        result
    }
}
