//! Pull requests, on a real Gitea and through the real `gh` and `glab` on mocks.

mod contract;
mod journey;
mod limits;
mod nodes;
mod rig;
mod unattended;

/// Runs each of these tests on each forge.
macro_rules! on_each_forge {
    ($($test:ident)*) => {
        on_each_forge!(gitea: $($test)*);
        on_each_forge!(github: $($test)*);
        on_each_forge!(gitlab: $($test)*);
    };
    ($kind:ident: $($test:ident)*) => {
        mod $kind {
            $(#[test]
            fn $test() {
                let forge = super::rig::Forge::start(stringify!($kind));
                super::contract::$test(&forge);
                forge.assert_requests_were_valid();
            })*
        }
    };
}

on_each_forge! {
    one_pull_request_is_opened_updated_and_followed_to_its_merge
    a_watch_gives_the_agent_each_thing_once_and_holds_outsiders
    a_session_starts_from_an_issue_and_an_outsiders_waits
    a_pull_request_goes_through_a_fork_and_one_can_be_taken_over
    stacked_sessions_give_stacked_pull_requests
}
