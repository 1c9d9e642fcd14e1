//! A review's findings, in the form in which the page draws them.

use serde_json::{Value, json};
use toolweir_admin::review::{Assessment, Examination, PackageChange, StartFailure, UnapprovedLaunch, VersionChange};
use toolweir_admin::text::diff;
use toolweir_policy::class::Effect;
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::Definition;
use toolweir_policy::proposal::{Danger, Grant, Proposal};
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::review::Item;
use toolweir_wire::Json;

/// `digest` is what the page sends back to approve this launch.
pub fn launch(launch: &UnapprovedLaunch, digest: &str) -> Value {
    let server = &launch.server;
    let old = (server.status != ReviewStatus::Unreviewed).then(|| nested(&server.pins.launch));
    json!({"launch": {
        "digest": digest,
        "title": launch.title,
        "fields": changed(old, nested(&Launch::of(&server.settings))),
        "notes": launch.notes,
        "proposals": proposals(server, &launch.proposals),
        "flags": launch.flags,
        "unconfined": server.settings.sandbox.danger_unconfined,
    }})
}

/// The grants that a start has shown the server to lack, after the reason for which it failed, if it did.
pub fn needs(examination: &Examination) -> Value {
    let failure = examination.failure().map(|failure| describe_failure(failure, &[]));
    json!({"needs": proposals(&examination.server, &examination.proposals), "failure": failure})
}

pub fn failure(examination: &Examination, failure: StartFailure) -> Value {
    json!({"failure": describe_failure(failure, &examination.advice())})
}

fn describe_failure(StartFailure { summary, output }: StartFailure, advice: &[String]) -> Value {
    json!({"summary": summary, "output": output.join("\n"), "advice": advice})
}

fn proposals(server: &Server, proposals: &[Proposal]) -> Value {
    let describe = |proposal: &Proposal| {
        json!({
            "text": proposal.describe(&server.settings),
            "warning": proposal.danger.map(Danger::warning),
            "writes": matches!(proposal.grant, Grant::Write(_)),
            "onlyAdvice": (!proposal.can_be_taken()).then(|| proposal.advice()),
        })
    };
    proposals.iter().map(describe).collect()
}

pub fn assessment(assessment: &Assessment<'_>, access: Value) -> Value {
    let examination = assessment.examination;
    let (mut notes, code) = (examination.advice(), examination.code_changes());
    notes.extend(examination.unpinned_warning().map(String::from));
    notes.extend(code.notes);
    let packages = match code.packages {
        Some(PackageChange::Moved(versions)) => versions.iter().map(version_change).collect(),
        Some(PackageChange::First { .. }) | None => Vec::new(),
    };
    json!({
        "items": assessment.items().iter().map(|each| item(assessment, each)).collect::<Value>(),
        "failures": examination.failed_lists(),
        "notes": notes,
        "isLaunchNew": examination.has_new_launch(),
        "packages": packages,
        "access": access,
    })
}

fn version_change(VersionChange { package, before, after }: &VersionChange) -> Value {
    let sides = [("-", before), ("+", after)].into_iter().filter(|(_, versions)| !versions.is_empty());
    json!({"path": package, "pieces": sides.map(|(tag, versions)| json!([tag, versions.join(", ")])).collect::<Value>()})
}

fn item(assessment: &Assessment<'_>, item: &Item<'_>) -> Value {
    let class_with = |effect| assessment.class_with(item, effect).map(|class| class.to_string());
    let exceptions = assessment.writing_arguments(item).join(" or ");
    let exceptions =
        if exceptions.is_empty() { exceptions } else { format!("; it asks if its {exceptions} can write") };
    let effect = assessment.class_of(item).map(|class| {
        json!({
            "reads": class.effect == Effect::Read,
            "fixed": assessment.why_effect_is_fixed(item),
            "ifRead": class_with(Effect::Read).map(|class| class + &exceptions),
            "ifWrite": class_with(Effect::Write),
        })
    });
    let (old, new) = item.definitions();
    json!({
        "name": item.name(),
        "label": item.label(),
        "flags": item.flags.iter().map(|flag| json!({"why": flag.rule.why(), "quote": flag.quote})).collect::<Value>(),
        "notes": item.notes,
        "fields": fields(old, new),
        "effect": effect,
        "approved": item.is_approved,
        "approvable": item.can_be_approved(),
        "declined": assessment.was_declined(item),
        "varies": item.varies(),
    })
}

/// The fields in which two JSON values differ.
fn changed(old: Option<Value>, new: Value) -> Value {
    let definition = |value: Value| Definition::new(&value.to_string());
    fields(old.map(definition).as_ref(), Some(&definition(new)))
}

/// The fields in which two definitions differ, each as pieces that are kept (` `), removed (`-`) or added (`+`).
fn fields(old: Option<&Definition>, new: Option<&Definition>) -> Value {
    let [before, after] = [old, new].map(|text| text.map_or(Json::ABSENT, Definition::json));
    let describe = |field: diff::FieldDiff| {
        let pieces = field.pieces.iter().map(|(tag, text)| json!([old.map_or(" ".into(), |_| tag.to_string()), text]));
        json!({"path": field.path, "pieces": pieces.collect::<Value>()})
    };
    diff::fields(before, after).into_iter().map(describe).collect()
}

/// A launch's dotted names as tables, so that they read as the config has them.
fn nested(launch: &Launch) -> Value {
    launch.0.iter().fold(json!({}), |mut tables, (name, value)| {
        *name.splitn(2, '.').fold(&mut tables, |table, key| &mut table[key]) = value.clone();
        tables
    })
}
