//! The stories of everything but orders.

use paylatch_core::pipeline::chain::records::{Disabled, Transaction, Watched};
use paylatch_core::pipeline::records::{
    Content, Event, Followed, Origin, Progress, account_key, key, order_key, payment_key,
};
use paylatch_core::pipeline::table::Record;
use paylatch_core::rules::account::Account;
use paylatch_core::rules::chain::Holder;
use paylatch_core::rules::ledger::Funds;
use paylatch_core::rules::money::Money;
use paylatch_core::rules::snapshot::PaymentView;
use serde_json::json;

use super::order::paid;
use super::{ANY_ORDER, REASON, Step, Story, line, spelled, step};
use crate::ops::site::Site;
use crate::ops::when;

fn dismiss(site: &Site, when: &str, id: &str) -> Step {
    step(when, site.command("dismiss", &[id], REASON))
}

fn replay(site: &Site, id: &str) -> Step {
    step("Once the cause is fixed", site.command("replay", &[id], &format!("--apply {REASON}")))
}

pub fn payment(site: &Site, followed: &Followed) -> Story {
    let payment = &followed.payment;
    let (id, funds) = (payment.key.id.as_str(), Funds::of(payment));
    let view = PaymentView::new(&payment.key, &funds, &payment.facts.refs);
    let orders: Vec<_> =
        payment.orders().into_iter().filter(|order| payment.funds_for(order).is_some()).collect();
    let rest = payment.unclaimed().filter(|_| payment.is_unmatched());
    let money =
        Money { amount: rest.as_ref().unwrap_or(&funds).net(), currency: funds.currency.clone() };
    let hints = &payment.claim.hints;
    let words: Vec<&str> = hints.by_bank.union(&hints.by_payer).map(|hint| hint.as_str()).collect();
    let names: Vec<&str> = orders.iter().map(|order| order.as_str()).collect();
    let (mut facts, mut next) = (vec![("Payment", paid(&view))], Vec::new());
    facts.extend((!words.is_empty()).then(|| ("Mentions", words.join(", "))));
    let why = match &followed.dismissed {
        Some(act) if rest.is_some() => {
            format!("It names no order; {} dismissed it: {}", act.by, act.reason)
        }
        _ if rest.is_some() => {
            next.push(step(
                "To give it to an order",
                site.command("assign", &[id, ANY_ORDER], REASON),
            ));
            next.push(dismiss(site, "If it is for no order", id));
            format!("{} of it is final, and names no order.", spelled(&money))
        }
        _ if payment.dormant => {
            "It was final before the source's start, so it is left alone.".into()
        }
        _ if names.is_empty() => "It names no order, and holds no final money.".into(),
        _ => format!("It counts for {}.", names.join(", ")),
    };
    let times = [(funds.paid_at, "the payer paid"), (funds.final_at, "it became final")];
    let mut timeline: Vec<_> =
        times.into_iter().filter_map(|(at, text)| Some(line(at?, text.into()))).collect();
    let acts = payment.division.iter().map(|division| &division.act);
    timeline
        .extend(acts.map(|act| line(act.at, format!("{} assigned it: {}", act.by, act.reason))));
    Story {
        kind: "payment",
        id: id.into(),
        status: if rest.is_some() { "unmatched".into() } else { funds.state.to_string() },
        money: Some(money),
        at: payment.changed_at,
        details: json!({"payment": view, "order_ids": orders, "mentions": words, "metadata": payment.claim.metadata}),
        leads: orders.into_iter().map(order_key).collect(),
        why,
        next,
        timeline,
        facts,
        ..Story::default()
    }
}

pub fn event(site: &Site, event: &Event) -> Story {
    let (id, mut leads) = (event.id.as_str(), Vec::new());
    let came = if event.origin == Origin::Webhook {
        "it came by webhook"
    } else {
        "the reconciler found it"
    };
    let mut timeline = vec![line(event.received_at, came.into())];
    let (status, mut why) = match &event.progress {
        Progress::New => ("new", "It is stored, and waits for a worker.".into()),
        Progress::Failing { failures, why, retry_at } => (
            "failing",
            format!(
                "It has failed {failures} times, and is tried again at {}: {why}",
                when::shown(*retry_at)
            ),
        ),
        Progress::Unreadable { why } => ("unreadable", format!("It needs a person: {why}")),
        Progress::Ignored { why, .. } => ("ignored", format!("It had no effect: {why}")),
        Progress::Done { at, about } => {
            timeline.push(line(*at, "it was taken in".into()));
            leads.extend(about.iter().cloned().map(key));
            ("done", "It has been taken in.".into())
        }
    };
    if let Some(forward) = event.forward.as_ref().filter(|forward| forward.notice.due().is_some()) {
        why += &format!(
            " Its forward target has not taken it, after {} attempts.",
            forward.notice.failures()
        );
    }
    let mut next = Vec::new();
    next.extend(
        (!event.is_gap() && (event.list().is_some() || status == "failing"))
            .then(|| replay(site, id)),
    );
    next.extend(event.list().map(|_| dismiss(site, "If it does not matter", id)));
    let body = match &event.content {
        Content::Body(body) => Some(String::from_utf8_lossy(&body.bytes()).into_owned()),
        _ => None,
    };
    let delivery = event.delivery.iter().map(|delivery| ("Delivery", delivery.to_string()));
    Story {
        kind: "event",
        id: id.into(),
        status: status.into(),
        at: event.received_at,
        facts: [("Source", event.source.to_string())].into_iter().chain(delivery).collect(),
        details: json!({
            "source": event.source, "delivery_id": event.delivery, "origin": event.origin,
            "gap": event.is_gap(), "body": body,
        }),
        why,
        next,
        timeline,
        leads,
        ..Story::default()
    }
}

pub fn account(_: &Site, account: &Account) -> Story {
    let total = |(currency, amount)| format!("{amount} {currency}");
    let totals: Vec<String> = account.totals().into_iter().map(total).collect();
    let deposits: Vec<PaymentView> = (account.latest.iter().rev())
        .filter_map(|share| {
            Some(PaymentView::new(&share.payment, share.funds.as_ref()?, &share.refs))
        })
        .collect();
    let addresses = account
        .addresses
        .iter()
        .map(|(source, address)| ("Address", format!("{address} on {source}")));
    let paid_at = account.ledger.funds().filter_map(|funds| funds.paid_at);
    // A deposit's order has the deposit's id.
    let orders = deposits.iter().take(5).filter_map(|deposit| deposit.id.as_str().parse().ok());
    Story {
        kind: "account",
        id: account.id.to_string(),
        status: "open".into(),
        at: paid_at.max().unwrap_or_default(),
        why: match &totals[..] {
            [] => "It has no final deposit.".into(),
            totals => format!("Its final deposits come to {}.", totals.join(" and ")),
        },
        facts: addresses.chain(deposits.iter().map(|deposit| ("Deposit", paid(deposit)))).collect(),
        details: json!({"totals": account.totals(), "addresses": account.addresses, "deposits": deposits}),
        leads: orders.map(|order| order_key(&order)).collect(),
        ..Story::default()
    }
}

pub fn transaction(site: &Site, record: &Transaction) -> Story {
    let (id, seen) = (record.id.as_str(), &record.transfers.seen);
    let watchers = site.config().sources.values().filter(|source| {
        source.provider.chain().is_some_and(|chain| chain.profile().name == record.chain)
    });
    let sources: Vec<_> = watchers.clone().map(|source| &source.name).collect();
    let (status, why) = match (&record.failures, record.last) {
        (Some((count, why)), _) => ("failing", format!("It could not be read {count} times running: {why}")),
        (_, None) => ("new", "It has not been read from the chain yet.".into()),
        _ if seen.is_empty() => ("ignored", "It pays no listed asset to a bound address, or too little. Binding an address adopts its money.".into()),
        (_, Some(last)) if last.is_final => ("final", "It is final.".into()),
        _ => ("pending", "It does not have all its confirmations yet.".into()),
    };
    Story {
        kind: "transaction",
        id: id.into(),
        status: status.into(),
        at: record.changed_at,
        why,
        next: record
            .list()
            .iter()
            .flat_map(|_| [replay(site, id), dismiss(site, "If it does not matter", id)])
            .collect(),
        facts: vec![("Chain", record.chain.clone())],
        details: json!({"chain": record.chain, "sources": sources}),
        leads: watchers
            .flat_map(|source| seen.iter().map(|seen| payment_key(&source.payment_key(&seen.id))))
            .collect(),
        ..Story::default()
    }
}

pub fn address(site: &Site, watched: &Watched) -> Story {
    let id = watched.address.as_str();
    let (holder, lead) = match &watched.holder {
        Some(Holder::Order(order)) => (format!("order {order}"), Some(order_key(order))),
        Some(Holder::Account(account)) => {
            (format!("account {account}"), Some(account_key(account)))
        }
        None => (String::new(), None),
    };
    let surplus = watched.ceiling.surplus.iter().next();
    let money =
        surplus.map(|(currency, amount)| Money { amount: *amount, currency: currency.clone() });
    let (status, why) = match &money {
        Some(money) => (
            "unexplained",
            format!(
                "It is {holder}'s, and holds {} more than its recorded transfers explain.",
                spelled(money)
            ),
        ),
        None if lead.is_some() => ("bound", format!("It is {holder}'s.")),
        None => (
            "unbound",
            "It was paid, but is bound to nothing. Binding it adopts that money.".into(),
        ),
    };
    Story {
        kind: "address",
        id: id.into(),
        status: status.into(),
        at: watched.turn_at,
        next: money.iter().map(|_| dismiss(site, "Once you have accounted for it", id)).collect(),
        facts: vec![("Chain", watched.chain.clone())],
        details: json!({"chain": watched.chain, "surplus": watched.ceiling.surplus}),
        leads: lead.into_iter().collect(),
        money,
        why,
        ..Story::default()
    }
}

pub fn disabled(_: &Site, Disabled { ids, since }: &Disabled) -> Story {
    Story {
        kind: "subscriptions",
        status: "disabled".into(),
        at: *since,
        why: format!("The provider has switched off {}; switch them on there.", ids.join(", ")),
        details: json!({"subscriptions": ids}),
        ..Story::default()
    }
}
