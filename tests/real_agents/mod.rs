//! The five real agents, through their built-in profiles, against a mock model and with no network.
//!
//! The first run installs the agents from npm.
//! Prompts are directives to the mock model, listed in its `--help`.

mod agent;
mod asking;
mod confined;
mod conversation;
mod delegation;
mod failures;
mod handoff;
mod import;
mod login;
mod mocked;
mod overlay;
mod overnight;
mod own_work;
mod settings;
mod survival;
mod takeover;
mod terminal;

/// Makes `AGENT::SCENARIO` a test for each scenario that all agents share, and for those listed.
macro_rules! suite {
    ($name:ident: $agent:ident $(, $module:ident::$scenario:ident)*) => {
        mod $name {
            suite!(@tests $agent,
                asking::a_prompt_is_steered_or_said_to_be_queued,
                settings::it_takes_instructions_and_says_what_else_it_has,
                conversation::a_command_writes_a_file,
                conversation::approvals_reach_the_user,
                conversation::cancel_ends_the_turn_and_keeps_the_run,
                conversation::stop_ends_a_detached_job,
                conversation::context_is_recalled_after_stop,
                delegation::a_child_is_started_and_its_answer_read,
                overnight::it_reviews_and_is_refused_a_command,
                overnight::its_usage_adds_up_across_a_stop,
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
    asking::a_question_is_answered_after_a_kill,
    own_work::its_own_work_is_seen_kept_from_merging_and_cancelled,
    settings::effort_survives_a_stop,
    own_work::a_sub_agent_is_nested,
    own_work::a_stop_pauses_its_goal,
    settings::a_copied_profile_is_held_to_the_policy,
    terminal::its_own_interface_is_a_session,
    import::its_own_conversation_is_adopted,
    survival::a_turn_outlives_a_killed_daemon,
    failures::a_model_error_fails_the_turn,
    failures::a_rate_limit_is_a_usage_limit
);
suite!(claude: Claude,
    asking::a_question_is_answered_after_a_kill,
    own_work::its_own_work_is_seen_kept_from_merging_and_cancelled,
    own_work::a_sub_agent_is_nested,
    own_work::it_cannot_leave_for_a_worktree_of_its_own,
    settings::effort_survives_a_stop,
    settings::what_its_commands_set_survives_a_stop,
    terminal::its_own_interface_is_a_session,
    import::its_own_conversation_is_adopted,
    survival::a_turn_outlives_a_killed_daemon,
    settings::model_and_mode_survive_a_stop,
    settings::edits_stop_at_the_workspace
);
suite!(gemini: Gemini,
    own_work::it_has_no_goals,
    own_work::a_sub_agent_is_one_tool_call,
    asking::it_offers_its_model_no_way_to_ask,
    settings::model_and_mode_survive_a_stop,
    settings::edits_stop_at_the_workspace
);
suite!(opencode: OpenCode,
    own_work::it_has_no_goals,
    own_work::a_sub_agent_is_one_tool_call,
    asking::it_offers_its_model_no_way_to_ask,
    import::its_own_conversation_is_adopted,
    settings::edits_stop_at_the_workspace,
    settings::the_users_own_rules_still_hold
);
suite!(qwen: Qwen,
    own_work::its_own_work_is_seen_kept_from_merging_and_cancelled,
    own_work::a_sub_agent_is_nested,
    own_work::it_cannot_leave_for_a_worktree_of_its_own,
    asking::a_question_is_answered_after_a_kill,
    import::its_own_conversation_is_adopted,
    settings::edits_stop_at_the_workspace
);
