//! Counts in Prometheus's text format. No label holds foreign text.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hyper::StatusCode;

use super::{TokenHolder, TokenHolders};

#[derive(Default)]
pub struct Metrics {
    responses: RefCell<BTreeMap<u16, u64>>,
}

impl Metrics {
    pub fn count(&self, status: StatusCode) {
        *self.responses.borrow_mut().entry(status.as_u16()).or_default() += 1;
    }

    pub fn render(&self, holders: &TokenHolders, asker: &TokenHolder) -> String {
        let mut text = String::from("# TYPE toolweir_http_responses_total counter\n");
        text.extend(
            self.responses
                .borrow()
                .iter()
                .map(|(status, count)| format!("toolweir_http_responses_total{{status=\"{status}\"}} {count}\n")),
        );
        text += "# TYPE toolweir_verdicts_total counter\n";
        text.extend(
            holders
                .engine
                .audit
                .counts()
                .iter()
                .map(|(verdict, count)| format!("toolweir_verdicts_total{{verdict=\"{verdict}\"}} {count}\n")),
        );
        text + &format!("# TYPE toolweir_sessions gauge\ntoolweir_sessions {}\n", asker.legacy_sessions.borrow().len())
    }
}
