//! Why a call was not carried out.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// A stable word for the log.
    pub code: &'static str,
    /// For the model: why, never how to approve, and no unapproved text.
    pub text: String,
}

impl Refusal {
    pub fn new(code: &'static str, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }
}
