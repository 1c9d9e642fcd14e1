//! The tests that every database behind [`toolweir_store::Store`] must pass. They know the traits and no database.
//!
//! A database's crate implements [`TestDatabase`] in an integration test, and writes
//! `toolweir_store_contract::contract_tests!(ThatType);`. See `crates/sqlite/tests/contract.rs`.
#![forbid(unsafe_code)]

mod answers;
mod budgets;
mod contexts;
mod fixture;
mod principals;
mod queue;
mod reviews;
mod sharing;
mod untrusted_writes;

pub use fixture::{Fixture, TestDatabase, run};

/// Declares a `#[test]` for each test of the contract, which runs it on the given [`TestDatabase`].
#[macro_export]
macro_rules! contract_tests {
    (@export; $($module:ident { $($test:ident)* })*) => {
        $(pub use $module::{$($test),*};)*
    };
    (@declare $database:ty; $($module:ident { $($test:ident)* })*) => {
        $($(
            #[test]
            fn $test() {
                $crate::run::<$database>($crate::$test);
            }
        )*)*
    };
    (@list $($action:tt)*) => {
        $crate::contract_tests! { $($action)*;
            answers {
                of_answers_that_come_at_once_one_counts_and_is_logged
                an_answer_that_cannot_be_logged_does_not_count
                a_yes_cannot_stand_in_for_a_review
                a_yes_lasts_as_long_as_the_user_said_and_a_no_grants_nothing
                a_yes_to_a_folder_grants_that_folder_to_that_server
                a_yes_to_a_host_reaches_the_config_and_closes_everyones_question_about_it
                yeses_to_the_same_targets_are_counted_for_a_day
            }
            budgets {
                visits_are_never_overdrawn
                an_allowance_is_never_overdrawn_and_is_for_one_server
                of_servers_that_are_kept_apart_only_one_enters_a_context
            }
            contexts {
                labels_reach_their_own_context_and_no_other
                a_context_that_was_never_entered_is_not_an_empty_one
                gateways_that_start_at_once_under_one_client_share_a_context
                a_resumed_conversation_merges_labels_and_drops_what_was_allowed
                a_relay_and_the_client_above_it_share_a_context
                a_program_goes_on_in_its_last_context_until_that_has_been_idle
                a_reset_empties_one_context_and_keeps_what_lasts_for_good
                findings_are_bounded_and_are_dismissed_without_the_other_labels
                a_long_rest_is_reported_once_and_ages_the_labels
                an_old_conversation_keeps_its_labels_and_knows_that_its_fingerprints_are_gone
                contexts_are_listed_by_their_last_use
            }
            principals {
                a_yes_to_one_principal_does_not_answer_anothers_identical_question
                grants_hold_and_are_forgotten_for_one_principal
                a_local_client_that_names_a_tokens_context_gets_none_of_its_grants
                a_finding_is_dismissed_in_all_of_one_principals_contexts_and_in_no_others
                a_name_has_one_token_and_rotating_changes_only_its_secret
                a_revoked_tokens_successor_inherits_its_labels_and_nothing_that_was_allowed
                revoking_the_default_token_keeps_the_local_users_answers
            }
            queue {
                questions_read_back_as_they_were_asked_and_in_order
                identical_questions_that_come_at_once_are_one
                a_yes_is_spent_once
                a_yes_waits_for_the_repeated_call_until_it_expires
                a_no_reaches_every_call_that_waited
                a_full_queue_stops_only_its_own_server_context_and_principal
                a_cancelled_call_takes_its_question_and_its_yes_with_it
                a_question_stays_while_another_call_waits_or_once_it_is_released
                a_call_that_is_cancelled_while_it_asks_leaves_no_question
                withdrawing_takes_only_one_servers_questions_of_one_kind
                questions_leave_after_a_day_but_a_finding_stays_while_it_stops_a_job
            }
            reviews {
                a_no_lasts_until_its_item_is_approved_and_only_the_latest_review_is_counted
            }
            sharing {
                each_change_that_bears_on_a_call_is_noticed_by_every_connection
                a_snapshot_stays_current_while_others_only_read
                connections_that_open_an_empty_database_at_once_get_one_key
            }
            untrusted_writes {
                a_file_counts_for_every_server_and_a_folder_for_its_writer
                marks_are_listed_and_cleared_by_server_and_path
            }
        }
    };
    ($database:ty) => {
        $crate::contract_tests! { @list @declare $database }
    };
}

// Only the listed tests are exported, so the compiler reports one that is missing from the list as dead code.
contract_tests! { @list @export }
