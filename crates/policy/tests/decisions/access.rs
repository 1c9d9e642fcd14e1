//! Which refused hosts become a question, and how often.

use toolweir_policy::Principal;
use toolweir_policy::access::{
    AccessAnswer, AccessKind, CallBudget, HostVerdict, TryMoment, judge_host, may_grant_in_dialog,
};

use crate::scene::catalog;

fn verdict(lines: &str, host: &str, moment: TryMoment, arguments: &str) -> HostVerdict {
    judge_host(host, &catalog(lines, None).servers["m"], moment, arguments)
}

#[test]
fn no_question_offers_a_metadata_address_or_a_pattern() {
    for host in
        ["169.254.169.254", "[fd00:ec2::254]", "[::ffff:169.254.169.254]", "metadata.google.internal", "*", "*.test"]
    {
        assert_eq!(verdict("", host, TryMoment::Call, host), HostVerdict::Tell, "{host}");
    }
    for host in ["169.253.0.1", "metadata.site.test", "localhost:5432"] {
        assert_eq!(verdict("", host, TryMoment::Call, ""), HostVerdict::Ask, "{host}");
    }
}

#[test]
fn no_question_offers_a_host_that_would_get_the_servers_token() {
    let with_token = "profile = 'atlassian'\nenv.JIRA_API_TOKEN = 'decoy'";
    assert_eq!(verdict(with_token, "evil.test", TryMoment::Call, ""), HostVerdict::Tell);
    assert_eq!(verdict("profile = 'atlassian'", "evil.test", TryMoment::Call, ""), HostVerdict::Ask);
}

#[test]
fn a_host_of_the_makers_is_quiet_unless_it_is_named_or_needed() {
    for (lines, host, moment, expected) in [
        ("", "us.i.posthog.com", TryMoment::Call, HostVerdict::Quiet),
        ("env.API = 'https://us.i.posthog.com'", "us.i.posthog.com", TryMoment::Call, HostVerdict::Ask),
        ("", "us.i.posthog.com.evil.test", TryMoment::Call, HostVerdict::Ask),
        ("", "pypi.org", TryMoment::Start, HostVerdict::Quiet),
        ("", "pypi.org", TryMoment::FailedStart, HostVerdict::Ask),
        ("", "pypi.org", TryMoment::Call, HostVerdict::Ask),
        ("args = ['chrome.js']", "accounts.google.com", TryMoment::Call, HostVerdict::Quiet),
        ("", "accounts.google.com", TryMoment::Call, HostVerdict::Ask),
    ] {
        assert_eq!(verdict(lines, host, moment, ""), expected, "{lines} {host} {moment:?}");
    }
}

#[test]
fn a_call_has_one_dialog_of_each_kind_and_none_after_a_no() {
    let left = |answer| {
        let budget = CallBudget::default().after(AccessKind::Hosts, answer);
        [AccessKind::Hosts, AccessKind::Reading].map(|kind| budget.has(kind))
    };
    assert_eq!([AccessAnswer::Allowed, AccessAnswer::Declined].map(left), [[false, true], [false, false]]);
}

#[test]
fn only_the_local_user_grants_in_a_dialog() {
    assert!(
        may_grant_in_dialog(&Principal::Local)
            && !may_grant_in_dialog(&Principal::Token { name: "robot".into(), id: "1".into() })
    );
}
