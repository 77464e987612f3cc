//! Gathers one payment from its PaymentIntent and its Session.

use futures::future::try_join;

use super::event::{About, Event};
use super::objects::{self, Units, link};
use crate::providers::api::{Api, in_answer};
use crate::providers::json::{Object, missing};
use crate::providers::reference::{FILTERED, Reference};
use crate::providers::{ProviderError, Reading};
use crate::rules::ids::PaymentId;
use crate::rules::payment::{Chooser, Claim, Moment, Observation, State};

pub struct Lookup<'a> {
    pub api: Api<'a>,
    pub reference: &'a Reference,
}

/// The event that prompted a look-up, and its object.
#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    event: &'a Event<'a>,
    object: &'a Object<'a>,
}

impl<'a> Prompt<'a> {
    pub fn about(prompt: Option<Self>, about: About) -> Option<&'a Object<'a>> {
        prompt.filter(|prompt| prompt.event.about == about).map(|prompt| prompt.object)
    }
}

impl Lookup<'_> {
    pub async fn event(&self, event: &Event<'_>) -> Result<Reading, ProviderError> {
        let fetched;
        let object = match &event.snapshot {
            Some(snapshot) => snapshot.clone(),
            None => {
                fetched = self.api.get(&event.about.path(&event.object_id), &[]).await?;
                Object::parse(&fetched).map_err(in_answer)?
            }
        };
        let prompt = Some(Prompt { event, object: &object });
        let intent = if event.about == About::Intent {
            object.text("id")
        } else {
            link(&object, "payment_intent")
        };
        let mut reading = match intent {
            Some(intent) => self.intent(&intent, prompt).await.map_err(in_answer)?,
            None if event.about == About::Session => self.lone_session(&object)?,
            None => Reading::Ignored("its charge was made without a PaymentIntent"),
        };
        if let (Reading::Observed(seen), Some(at)) = (&mut reading, event.final_at()) {
            seen.iter_mut().for_each(|seen| seen.facts.final_at = Some(Moment::Exact(at)));
        }
        Ok(reading)
    }

    pub async fn payment(&self, id: &PaymentId) -> Result<Reading, ProviderError> {
        if id.as_str().starts_with("cs_") {
            let session = self.api.get(&About::Session.path(id.as_str()), &[]).await?;
            return self.lone_session(&Object::parse(&session)?);
        }
        self.intent(id.as_str(), None).await
    }

    fn lone_session(&self, session: &Object<'_>) -> Result<Reading, ProviderError> {
        let claim = match self.session_claim(session) {
            Ok(claim) => claim,
            Err(why) => return Ok(Reading::Ignored(why)),
        };
        let Some(mut facts) = objects::session_facts(session)? else {
            return Ok(Reading::Ignored("its Session is still open"));
        };
        facts.refs.insert("checkout_session".into(), session.require("id")?);
        Ok(Reading::Observed(vec![Observation { id: session.require("id")?, facts, claim }]))
    }

    async fn intent(&self, id: &str, prompt: Option<Prompt<'_>>) -> Result<Reading, ProviderError> {
        let signed_session = Prompt::about(prompt, About::Session);
        let find_session = async {
            if signed_session.is_some() {
                return Ok(None);
            }
            self.api.get(&["v1", "checkout", "sessions"], &[("payment_intent", id)]).await.map(Some)
        };
        let path = About::Intent.path(id);
        let (intent, sessions) =
            try_join(self.api.get(&path, &[("expand[]", "latest_charge")]), find_session).await?;
        let intent = Object::parse(&intent)?;
        let sessions = sessions.as_deref().map(rows).transpose()?.unwrap_or_default();
        let session = signed_session
            .or(sessions.iter().find(|s| link(s, "payment_intent").as_deref() == Some(id)));
        // An API that lags may still show the cart as it was before the payer changed it.
        let has_succeeded = |intent: &&Object<'_>| intent.is("status", "succeeded");
        let as_paid = [Some(&intent), Prompt::about(prompt, About::Intent)]
            .into_iter()
            .flatten()
            .find(has_succeeded)
            .unwrap_or(&intent);
        let claim =
            match session.map_or_else(|| self.intent_claim(as_paid), |s| self.session_claim(s)) {
                Ok(claim) => claim,
                Err(why) => return Ok(Reading::Ignored(why)),
            };
        if session.is_none() && claim.order.is_none() && self.pays_invoice(id, as_paid).await? {
            return Ok(Reading::Ignored("it pays an invoice and names no order"));
        }
        let units = Units::new(as_paid, session)?;
        let mut facts = objects::intent_facts(&intent, session, &units)?;
        // A debit that the API does not show yet looks like one that has bounced. So that is believed
        // only after an event about a failure, or in a later look.
        let is_hasty = prompt.is_some_and(|prompt| !prompt.event.kind.ends_with("failed"));
        if is_hasty && facts.state == State::Failed {
            facts.state = State::Pending;
        }
        // A signed snapshot moves the payment ahead of an API that lags.
        let signed = Prompt::about(prompt, About::Intent)
            .map(|signed| objects::intent_facts(signed, None, &units));
        if let Some(signed) = signed
            .transpose()?
            .filter(|signed| signed.state == State::Final || facts.state.is_under_way())
        {
            facts.merge(&signed);
        }
        facts
            .refs
            .extend(session.and_then(|s| s.text("id")).map(|id| ("checkout_session".into(), id)));
        self.add_deductions(&mut facts, &intent, prompt, &units).await?;
        Ok(Reading::Observed(vec![Observation { id: intent.require("id")?, facts, claim }]))
    }

    /// An error is the reason to ignore the Session.
    fn session_claim(&self, session: &Object<'_>) -> Result<Claim, &'static str> {
        if session.text("mode").is_some_and(|mode| mode != "payment") {
            return Err("its Session is for a subscription or a set-up");
        }
        // A Payment Link's buyer chooses what to buy, and can edit its `client_reference_id`.
        let chooser =
            if session.raw("payment_link").is_some() { Chooser::Payer } else { Chooser::Shop };
        let claim = Claim { decisive: true, ..self.reference.claim(session, chooser) };
        self.reference.admits(session).then_some(claim).ok_or(FILTERED)
    }

    fn intent_claim(&self, intent: &Object<'_>) -> Result<Claim, &'static str> {
        let claim = self.reference.claim(intent, Chooser::Shop);
        self.reference.admits(intent).then_some(claim).ok_or(FILTERED)
    }

    /// For a read that can only clear a payment of suspicion. If the key may not make it, the money
    /// is shown as unmatched or held, which tells an operator more than a failing event would.
    pub async fn if_allowed(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Option<bytes::Bytes>, ProviderError> {
        match self.api.get(path, query).await {
            Err(ProviderError::NotFound(_) | ProviderError::Unavailable { passing: false, .. }) => {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// Every subscription is paid by invoices. Only an event in an API version before 2025-03-31
    /// names the invoice, and there is none without a customer.
    async fn pays_invoice(&self, id: &str, intent: &Object<'_>) -> Result<bool, ProviderError> {
        let has = |field| intent.raw(field).is_some();
        if has("invoice") || !(has("customer") || has("customer_account")) {
            return Ok(has("invoice"));
        }
        let query = [("payment[type]", "payment_intent"), ("payment[payment_intent]", id)];
        let Some(page) = self.if_allowed(&["v1", "invoice_payments"], &query).await? else {
            return Ok(false);
        };
        Ok(rows(&page)?.iter().any(|row| row.is("payment.payment_intent", id)))
    }
}

pub fn rows(page: &[u8]) -> Result<Vec<Object<'_>>, ProviderError> {
    Object::parse(page)?.objects("data").ok_or_else(|| missing("data"))
}

/// The `starting_after` of the next page, if there is one.
pub fn next_after(page: &[u8]) -> Result<Option<String>, ProviderError> {
    if !Object::parse(page)?.is("has_more", "true") {
        return Ok(None);
    }
    rows(page)?.last().ok_or_else(|| missing("data"))?.require("id").map(Some)
}
