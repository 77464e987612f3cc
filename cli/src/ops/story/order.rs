//! An order's story.

use paylatch_core::pipeline::messages::fulfill_key;
use paylatch_core::pipeline::operator::{JournalEntry, journal_key};
use paylatch_core::pipeline::table::Record;
use paylatch_core::rules::money::Money;
use paylatch_core::rules::order::{Happening, Order, Ruling, Status, Watch};
use paylatch_core::rules::snapshot::{PaymentView, Snapshot};
use paylatch_core::rules::verdict::{Accept, Hold};
use serde_json::json;

use super::next::next;
use super::{Line, REASON, Story, spelled, step};
use crate::ops::site::Site;
use crate::ops::when;

pub fn order(site: &Site, order: &Order) -> Story {
    let shown = Snapshot::of(order);
    let money = shown.currency.clone().map(|currency| Money { amount: shown.amount, currency });
    let key = fulfill_key(site.config().mode, &order.id);
    let told =
        |(at, what): &(_, Happening)| Line { at: *at, text: happened(what), details: json!(what) };
    let mut facts = Vec::new();
    facts.extend(order.account.iter().map(|account| ("Account", account.to_string())));
    facts.extend(order.terms.iter().map(|_| ("Asked", asked(&shown))));
    facts.extend(shown.expires_at.iter().map(|at| ("Expires", at.clone())));
    facts.extend(shown.payments.iter().map(|payment| ("Payment", paid(payment))));
    facts.extend(
        (shown.payments_omitted > 0)
            .then(|| ("Payment", format!("and {} more", shown.payments_omitted))),
    );
    facts.push(("Key", key.clone()));
    let mut details = json!(shown);
    details["key"] = key.into();
    Story {
        kind: "order",
        id: order.id.to_string(),
        status: order.status.to_string(),
        hold: order.hold,
        at: order.updated_at,
        why: why(order, &shown, &money.as_ref().map_or("nothing".into(), spelled)),
        next: next(site, order, &shown),
        timeline: order.timeline.iter().map(told).collect(),
        list: order.list().map(|(list, _)| list),
        leads: Vec::new(),
        money,
        facts,
        details,
    }
}

/// Adds what takes more reads: a pause, and who assigned the order its money.
pub async fn annotate(site: &Site, story: &mut Story) -> anyhow::Result<()> {
    if story.status == Status::Fulfilling.to_string()
        && let Some(pause) = site.operator.paused().await?
    {
        story.why = format!(
            "It is paid, and waits: {} paused calls to the shop ({}).",
            pause.by, pause.reason
        );
        story.next = vec![step("To call the shop again", site.command("resume", &[], REASON))];
    }
    for line in &mut story.timeline {
        if let Some(key) = line.details["event_id"].as_str().and_then(journal_key)
            && let Some(JournalEntry { act, .. }) = site.table().read(key).await?.value()
        {
            line.text += &format!(", assigned by {}: {}", act.by, act.reason);
        }
    }
    Ok(())
}

fn happened(what: &Happening) -> String {
    match what {
        Happening::Registered => "the shop registered it".into(),
        Happening::Amended => "the shop amended it".into(),
        Happening::Canceled => "the shop canceled it".into(),
        Happening::Payment { payment, state, event_id } if event_id.is_found() => {
            format!("payment {payment} is {state} (found by the reconciler)")
        }
        Happening::Payment { payment, state, event_id } => {
            format!("payment {payment} is {state} ({event_id})")
        }
        Happening::Status { status, hold: None } => format!("it is {status}"),
        Happening::Status { status, hold: Some(hold) } => format!("it is {status} ({hold})"),
        Happening::CallFailed { why, may_have_acted: true } => {
            format!("a call failed, and may have taken effect: {why}")
        }
        Happening::CallFailed { why, .. } => format!("a call failed, with no effect: {why}"),
        Happening::Rejected { why } => format!("the shop rejected it: {why}"),
        Happening::Operator { action, by, reason, .. } => {
            let did = match action {
                Ruling::Fulfill => "released it",
                Ruling::MarkFulfilled => "marked it fulfilled",
                Ruling::Import => "imported it as fulfilled",
                Ruling::Reject => "closed it",
                Ruling::Retry => "had it retried",
                Ruling::Dismiss => "took it off the lists",
            };
            format!("{by} {did}: {reason}")
        }
    }
}

fn asked(shown: &Snapshot) -> String {
    let entry = |Accept { amount, currency, source, .. }: &Accept| {
        let amount = amount.map_or("the provider's price".into(), |amount| amount.to_string());
        let currency = currency.as_ref().map(|currency| format!(" {currency}"));
        let source = source.as_ref().map(|source| format!(" through {source}"));
        [Some(amount), currency, source].into_iter().flatten().collect::<String>()
    };
    shown.accept.iter().flatten().map(entry).collect::<Vec<_>>().join(" or ")
}

pub(super) fn paid(payment: &PaymentView) -> String {
    let PaymentView { id, source, state, amount, currency, refunded, disputed, refs, .. } = payment;
    let mut parts = vec![format!("{id}: {amount} {currency}, {state}, through {source}")];
    let deductions = [("refunded", refunded), ("disputed", disputed)];
    parts.extend(
        deductions
            .iter()
            .filter(|(_, amount)| !amount.is_zero())
            .map(|(name, amount)| format!("{amount} {name}")),
    );
    parts.extend(refs.iter().map(|(name, value)| format!("{name} {value}")));
    parts.join(", ")
}

fn why(order: &Order, shown: &Snapshot, paid: &str) -> String {
    let last = || order.timeline.iter().rev().map(|(_, what)| what);
    // What failed before an operator had the calls start anew explains nothing now.
    let is_fresh =
        |what: &&Happening| order.hold.is_some() || !matches!(what, Happening::Operator { .. });
    let failure = last().take_while(is_fresh).find_map(|what| match what {
        Happening::CallFailed { why, .. } | Happening::Rejected { why } => Some(why.as_str()),
        _ => None,
    });
    let ruling = last().find(
        |what| matches!(what, Happening::Operator { action, .. } if *action != Ruling::Dismiss),
    );
    let by_hand = |wanted: &[Ruling]| {
        ruling.filter(|what| matches!(what, Happening::Operator { action, .. } if wanted.contains(action))).map(happened)
    };
    let (closed, marked) =
        (by_hand(&[Ruling::Reject]), by_hand(&[Ruling::MarkFulfilled, Ruling::Import]));
    match (order.status, order.hold) {
        _ if order.is_dormant() => {
            "It has only money from before the start, which is left alone.".into()
        }
        (_, Some(Hold::Rejected)) if closed.is_some() => {
            format!("More money came after {}", closed.unwrap_or_default())
        }
        (_, Some(hold)) => why_held(hold, shown, paid, failure.unwrap_or_default()),
        (Status::Open, _) if shown.payments.is_empty() => {
            "No payment counts for this order.".into()
        }
        (Status::Open, _) => "Its payment is not final yet.".into(),
        (Status::Fulfilling, _) if order.watch == Watch::Parked => {
            "It is paid, and was kept back by a pause.".into()
        }
        (Status::Fulfilling, _) => match failure.zip(order.call_due()) {
            Some((why, at)) => {
                format!(
                    "It is paid, but a call to the shop failed ({why}). The next is due at {}.",
                    when::shown(at)
                )
            }
            None => "It is paid, and the shop is about to be called, or being called.".into(),
        },
        (Status::Fulfilled, _) if order.has_surplus() => {
            "It is fulfilled, and was paid more than its price.".into()
        }
        (Status::Fulfilled, _) => {
            marked.unwrap_or("The shop confirmed that it is fulfilled.".into())
        }
        (Status::Reversed, _) => {
            "All its money was refunded or disputed after the shop was called.".into()
        }
        (Status::Closed | Status::Held, _) => closed.unwrap_or(match shown.canceled {
            true => "The shop canceled it.".into(),
            false => "It has no money, and no attempt to pay is under way.".into(),
        }),
    }
}

fn why_held(hold: Hold, shown: &Snapshot, paid: &str, failure: &str) -> String {
    let asked = asked(shown);
    match hold {
        Hold::Unregistered => format!("{paid} is paid, but the shop has registered no price to compare it with."),
        Hold::Underpaid => format!("{paid} is paid of {asked}."),
        Hold::WrongCurrency => format!("{paid} is paid, but the shop asked for {asked}."),
        Hold::Late => format!("{paid} is paid, but too little of it before the order expired."),
        Hold::Canceled => format!("{paid} is paid, but the shop canceled the order."),
        Hold::Refunded => format!("{} was refunded before the shop was called, which leaves {paid}.", shown.refunded),
        Hold::Disputed => format!("{} is disputed, which leaves {paid}.", shown.disputed),
        Hold::BeforeStart => "Some of its money is older than the source's start, so it may have been fulfilled before.".into(),
        Hold::Unconfirmed => "The provider suggests a transfer but does not prove it; look at the chain.".into(),
        Hold::Rejected => format!("The shop refused it: {failure}"),
        Hold::OutcomeUnknown => format!("The shop may have fulfilled it ({failure}), and would not ignore a repeat."),
        Hold::GaveUp => format!("Calls to the shop failed for three days: {failure}."),
    }
}
