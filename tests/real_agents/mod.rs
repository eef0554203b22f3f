//! The five real agents, through their built-in profiles, against a mock model and with no network.
//!
//! The first run installs the agents from npm.
//! Prompts are directives to the mock model, listed in its `--help`.

mod agent;
mod conversation;
mod delegation;
mod failures;
mod handoff;
mod import;
mod mocked;
mod overlay;
mod settings;
mod survival;
mod takeover;
mod terminal;

/// Makes `AGENT::SCENARIO` a test for each scenario that all agents share, and for those listed.
macro_rules! suite {
    ($name:ident: $agent:ident $(, $module:ident::$scenario:ident)*) => {
        mod $name {
            suite!(@tests $agent,
                conversation::a_command_writes_a_file,
                conversation::approvals_reach_the_user,
                conversation::cancel_ends_the_turn_and_keeps_the_run,
                conversation::stop_ends_a_detached_job,
                conversation::context_is_recalled_after_stop,
                delegation::a_child_is_started_and_its_answer_read,
                overlay::a_lent_header_serves_one_turn,
                takeover::what_is_said_in_its_own_interface_joins_once
                $(, $module::$scenario)*
            );
        }
    };
    (@tests $agent:ident $(, $module:ident::$scenario:ident)*) => {$(
        #[test]
        fn $scenario() {
            super::$module::$scenario(&super::mocked::Mocked::new(super::agent::Agent::$agent));
        }
    )*};
}

suite!(codex: Codex,
    terminal::its_own_interface_is_a_session,
    import::its_own_conversation_is_adopted,
    survival::a_turn_outlives_a_killed_daemon,
    failures::a_model_error_fails_the_turn,
    failures::a_rate_limit_is_a_usage_limit
);
suite!(claude: Claude,
    terminal::its_own_interface_is_a_session,
    import::its_own_conversation_is_adopted,
    survival::a_turn_outlives_a_killed_daemon,
    settings::model_and_mode_survive_a_stop,
    settings::edits_stop_at_the_workspace
);
suite!(gemini: Gemini,
    settings::model_and_mode_survive_a_stop,
    settings::edits_stop_at_the_workspace
);
suite!(opencode: OpenCode,
    import::its_own_conversation_is_adopted,
    settings::edits_stop_at_the_workspace,
    settings::the_users_own_rules_still_hold
);
suite!(qwen: Qwen,
    import::its_own_conversation_is_adopted,
    settings::edits_stop_at_the_workspace
);
