//! The warning about a way out follows the user's rules.

use toolweir_policy::servers::exfiltration_risk::exfiltration_risks;

use crate::scene::catalog;
use crate::*;

/// The warnings about the service `m`, whose tool `change` sends, beside a server of private files.
fn warnings(rules: &str) -> String {
    let server = "sandbox.net = ['mail.example']\ntools.change.returns = []";
    let pins = (*Scene::new(server).server.pins).clone();
    let lines = format!("{server}\n[servers.files]\ncommand = 'f'\nsandbox.read = ['/a']\n{rules}");
    exfiltration_risks(&catalog(&lines, Some(pins))).iter().map(|risk| risk.description()).collect()
}

#[test]
fn a_rule_that_holds_despite_untrusted_text_opens_the_way_out() {
    let allow = "[[rules]]\ntool = 'm/ch*'\nthen = 'allow'\n";
    has(warnings(&format!("{allow}despite = ['*']")), "would not ask first, since your rule for `m/ch*`");
    has(warnings(&format!("{allow}despite = ['files']\nwhen = 'args.to == 1'")), "(when args.to == 1)");
    for closed in ["", "despite = ['other']", "despite = ['*']\n[[rules]]\ntool = '*/change'\nthen = 'ask'"] {
        has(warnings(&format!("{allow}{closed}")), "Toolweir asks before");
    }
}

#[test]
fn only_a_rule_that_always_denies_removes_a_way_out_or_a_source() {
    for tool in ["m/*", "m/change", "files/*"] {
        assert_eq!(warnings(&format!("[[rules]]\ntool = '{tool}'\nthen = 'deny'")), "", "{tool}");
    }
    for rule in ["tool = 'm/look'", "tool = 'm/*'\nwhen = 'args.to == 1'"] {
        has(warnings(&format!("[[rules]]\n{rule}\nthen = 'deny'")), "to `m`");
    }
}
