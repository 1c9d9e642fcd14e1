//! The one gate for text that a server wrote, on its way to the client. The context is labelled before anything passes.

mod excerpts;
mod findings;
mod inspected;
mod new_keys;
mod notices;
mod origin;
mod reading;
mod scan;
mod withhold;

use std::collections::BTreeSet;
use std::sync::Arc;

use toolweir_inspect::secrets::{LONGEST_WORD, SecretFile, changed_files};
use toolweir_policy::class::Effect;
use toolweir_policy::config::OnFinding;
use toolweir_policy::decide::provenance::Provenance;
use toolweir_policy::schema::Fitted;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Call, Refusal, RefusalCode, check_apart, path_arguments};
use toolweir_wire::{Doc, Json, bridge};

use crate::authorize::Authorized;
use crate::caller::Caller;
use excerpts::{MOST_FILES, may_ask_for_excerpt};
pub use inspected::Inspected;
use reading::Reading;

impl Caller {
    /// Inspects the result of a call, and holds it to the tool's pinned output schema.
    pub async fn inspect_result<'a>(
        &self,
        authorized: &Authorized,
        provenance: Provenance<'_>,
        call: Call<'_>,
        result: Json<'a>,
    ) -> Result<Inspected<'a>, Refusal> {
        let writing_tool = (authorized.permit().class().effect == Effect::Write).then_some(call.name);
        let broken = authorized.permit().schema_broken_by(result);
        let mut inspected = self.inspect_text(provenance, writing_tool, call.arguments, result).await?;
        if let Some(schema) = broken
            && let Some(Fitted { result, notice }) = schema.fit_result(inspected.json())?
        {
            inspected = Inspected::changed(result);
            inspected.add_notice(&notice);
        }
        Ok(inspected)
    }

    /// Inspects what a server sends of its own accord. No call was judged for it, so `context.apart` is checked here.
    pub async fn inspect_notification<'a>(
        &self,
        server: &Server,
        provenance: Provenance<'_>,
        params: Json<'a>,
    ) -> Result<Inspected<'a>, Refusal> {
        check_apart(server, &*self.context().await?)?;
        self.inspect(provenance, params).await
    }

    /// Labels the context, withholds secrets and hidden text, and looks for injected instructions.
    pub async fn inspect<'a>(&self, provenance: Provenance<'_>, json: Json<'a>) -> Result<Inspected<'a>, Refusal> {
        self.inspect_text(provenance, None, Json::ABSENT, json).await
    }

    async fn inspect_text<'a>(
        &self,
        provenance: Provenance<'_>,
        writing_tool: Option<&str>,
        arguments: Json<'_>,
        json: Json<'a>,
    ) -> Result<Inspected<'a>, Refusal> {
        let (Provenance { server, tool, .. }, before) = (provenance, self.snapshot().await?);
        self.label_after(&before.context, server, tool, provenance.returns).await?;
        let changed: BTreeSet<_> = changed_files(json.raw()).take(MOST_FILES).collect();
        let mut secret_file = secret_file_among(writing_tool.is_some(), arguments, &changed);
        if !changed.is_empty() || may_ask_for_excerpt(writing_tool.is_some(), arguments) {
            secret_file = Box::pin(self.learn_from_whole_files(server, arguments, changed, json)).await.or(secret_file);
        }

        let detects = self.engine.catalog().config.detection.results != OnFinding::DangerOff;
        let mut reading = Reading::new(self, &before, provenance, arguments);
        reading.read(json, secret_file.as_ref(), detects).await?;
        let findings = std::mem::take(&mut reading.findings);
        // The scan has learned a new secret. Scan again, since its value may also appear without its name.
        if !Arc::ptr_eq(&reading.scanner, &self.vault.scanner(&self.engine, server)) {
            reading = Reading::new(self, &before, provenance, arguments);
            Box::pin(reading.read(json, secret_file.as_ref(), false)).await?;
        }
        let Reading { withholding, edits, extracts, .. } = reading;

        if withholding.has_signed_link {
            Box::pin(self.label(server, tool, provenance.with_signed_link().returns)).await?;
        }
        if !findings.is_empty() {
            Box::pin(self.report_findings(provenance, &findings)).await?;
        }
        if let Some(tool) = writing_tool.filter(|_| !withholding.changes.secrets.is_empty()) {
            Box::pin(self.report_new_keys(server, tool, arguments, &withholding.changes)).await;
        }
        // While the text was read, the context may have been reset, or joined with that of a resumed conversation.
        let mut now = before.clone();
        if json.raw().len() > scan::BYTES_PER_TURN || !self.is_latest(&before) {
            now = self.snapshot().await?;
            self.label_after(&now.context, server, tool, provenance.returns).await?;
        }
        now.fingerprints.add_private(server, &extracts.fingerprints)?;
        if now.context.epoch == before.context.epoch {
            now.fingerprints.add_given(extracts.addresses.iter().map(String::as_str))?;
        }

        let (mut inspected, changes) = (Inspected::unchanged(json), withholding.changes);
        if !edits.is_empty() {
            inspected = Inspected::changed(Doc::parse(json.with_edits(&edits).into_owned()).map_err(|_| unreadable())?);
        }
        if !changes.binaries.is_empty() {
            inspected.change(|result| changes.without_binaries(result));
        }
        if !findings.is_empty() && json.get("content").items().next().is_some() {
            inspected.change(|result| bridge::with_notice(result, findings::NOTICE));
        }
        // Only a call's result and an error have a place for a notice.
        if let Some(notice) = changes.notice().filter(|_| arguments.is_present() || json.get("code").is_present()) {
            inspected.change(|result| notices::with_notice(result, &notice));
        }
        Ok(inspected)
    }
}

/// Finds a file such as `master.key` among those that a call names, also as a command's last word, or that a diff changes.
fn secret_file_among(is_write: bool, arguments: Json<'_>, changed: &BTreeSet<&str>) -> Option<SecretFile> {
    let named_by = |text: &str| SecretFile::named(text.rsplit(' ').next()?);
    // Every call gets here, and few have a string that could be such a name.
    let could_name_one = arguments
        .strings()
        .filter_map(Json::escaped)
        .any(|text| text.len() <= LONGEST_WORD && named_by(text).is_some());
    // The answer to a write does not show the file, and may be a single word.
    let named = if could_name_one && !(is_write && arguments.get("content").is_present()) {
        let others = ["uri", "command"].into_iter().filter_map(|name| arguments.get(name).as_str());
        let others = others.filter(|text| text.contains(['/', '.'])).map(String::from);
        path_arguments(arguments, false).into_iter().chain(others).find_map(|text| named_by(&text))
    } else {
        None
    };
    named.or_else(|| changed.iter().find_map(|file| SecretFile::named(file)))
}

fn unreadable() -> Refusal {
    Refusal::new(
        RefusalCode::BadResult,
        "the call ran, but its result was withheld: once secrets and hidden text were taken out, two of its keys were the same",
    )
}
