//! One call on its way to a verdict: gathers the facts for the policy, and pays what the policy charges.

use toolweir_policy::decide::context::Charge;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Call, Consent, Facts, Refusal, RefusalCode, Verdict, judge};

use crate::Caller;

/// Facts that keep changing under a question must not hold a call for ever.
pub const MAX_VERDICTS: usize = 200;

pub struct Case<'a> {
    pub call: Call<'a>,
    pub consent: Option<Consent>,
    paid: Vec<Charge>,
}

impl<'a> Case<'a> {
    pub fn new(call: Call<'a>) -> Self {
        Self { call, consent: None, paid: Vec::new() }
    }

    /// After `Verdict::Costs` the call must be judged again, whether or not there was enough left to pay.
    pub fn judge(
        &mut self,
        caller: &Caller,
        server: &Server,
        offer: Option<&Offer>,
        consented: &[String],
    ) -> Result<Verdict, Refusal> {
        let (engine, holdings, name) = (&caller.engine, caller.holdings()?, &server.name);
        let verdict = judge(&Facts {
            server,
            call: self.call,
            offer,
            context: &holdings,
            lookups: &caller.memory_for(name),
            consent: self.consent,
            paid: &self.paid,
            consented,
            paths: &engine.paths,
        });
        if let Verdict::Costs(charge) = &verdict
            && engine.with_state(|state| state.charge(&holdings.name, name, charge))?
        {
            self.paid.push(charge.clone());
        } else if let Verdict::Pass(permit) = &verdict
            && let Some(renewal) = permit.renewal()
        {
            engine.with_state(|state| state.renew(&holdings.name, name, renewal))?;
        } else if matches!(&verdict, Verdict::Refuse(refusal) if refusal.code == RefusalCode::Apart) {
            caller.advise_on_rival(name);
        }
        Ok(verdict)
    }
}
