//! `paylatch resolve`, `assign`, `dismiss`, `pause` and `resume`.

use std::collections::BTreeSet;
use std::io::{IsTerminal, stdin};

use anyhow::{Context, bail, ensure};
use futures::future::try_join_all;
use paylatch_core::pipeline::records::{Followed, order_key, payment_key};
use paylatch_core::pipeline::table::Lane;
use paylatch_core::ports::Queue;
use paylatch_core::rules::ids::OrderId;
use paylatch_core::rules::money::Amount;
use paylatch_core::rules::order::Ruling;
use paylatch_core::rules::time::Time;
use serde_json::json;

use super::site::{Place, Reason, Site, Unused};
use super::story::{self, ANY_ORDER, Story};
use super::{find, show, status};
use crate::dev::doorbell::SWEEP;
use crate::print::{line, quoted, safe};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("ruling").required(true).args(["fulfill", "mark_fulfilled", "reject"]))]
pub struct Resolve {
    order: OrderId,
    /// Lift its hold, so that the shop is called
    #[arg(long)]
    fulfill: bool,
    /// Record that the shop has fulfilled it; the shop is not called
    #[arg(long)]
    mark_fulfilled: bool,
    /// Close it unfulfilled; any refund is yours to make
    #[arg(long)]
    reject: bool,
    /// Refuse if the order has changed since this version, as `show` printed it
    #[arg(long, value_name = "N")]
    if_version: Option<u64>,
    #[command(flatten)]
    why: Reason,
    #[command(flatten)]
    place: Place,
}

impl Resolve {
    pub async fn run(self) -> anyhow::Result<()> {
        let ruling = match (self.fulfill, self.mark_fulfilled) {
            (true, _) => Ruling::Fulfill,
            (_, true) => Ruling::MarkFulfilled,
            _ => Ruling::Reject,
        };
        let site = self.place.open().await?;
        let story = resolve(&site, &self.order, ruling, self.if_version, &self.why.reason).await?;
        site.output.print(&story, || show::headline(&story).and_then(|()| show::next_steps(&story)))
    }
}

/// Rules on an order, and tells where that leaves it.
pub async fn resolve(
    site: &Site,
    id: &OrderId,
    ruling: Ruling,
    version: Option<u64>,
    reason: &str,
) -> anyhow::Result<Story> {
    let (operator, act) = (&site.operator, site.act(reason).await?);
    let command =
        format!("resolve {} --{}", quoted(id.as_str()), ruling.to_string().replace('_', "-"));
    let order =
        operator.journalled(&act, command, operator.rule(id, ruling, version, &act)).await?;
    let mut story = story::order(site, &order);
    story::annotate(site, &mut story).await?;
    Ok(story)
}

#[derive(clap::Args)]
pub struct Assign {
    /// The payment's id, or its transaction hash
    payment: String,
    /// An order and its part. One order may go without an amount, and takes what is not assigned
    /// yet. ORDER=0 takes an earlier part back. End an id that holds `=` with one more
    #[arg(required = true, value_name = "ORDER[=AMOUNT]", value_parser = part)]
    parts: Vec<(OrderId, Option<Amount>)>,
    #[command(flatten)]
    why: Reason,
    #[command(flatten)]
    place: Place,
}

fn part(text: &str) -> anyhow::Result<(OrderId, Option<Amount>)> {
    let (order, amount) = text.rsplit_once('=').unwrap_or((text, ""));
    // Pasted as it was printed, a suggested command would have the shop ship this word.
    ensure!(order != ANY_ORDER, "put the order's id in place of {ANY_ORDER}");
    let amount = (!amount.is_empty()).then(|| amount.parse()).transpose();
    let amount = amount.map_err(|error| anyhow::anyhow!("the amount {error}"))?;
    Ok((order.parse().map_err(|error| anyhow::anyhow!("the order id {error}"))?, amount))
}

impl Assign {
    /// A mistyped id would be shipped, and the money then spent. A script is taken at its word.
    async fn confirm_unknown(&self, site: &Site) -> anyhow::Result<()> {
        for (id, _) in self.parts.iter().filter(|_| stdin().is_terminal()) {
            if story::of(site, &order_key(id)).await?.is_none() {
                eprint!(
                    "Order {} has never been seen here. Assign to it all the same? [y/N] ",
                    safe(id.as_str())
                );
                let answer = stdin().lines().next().transpose()?.unwrap_or_default();
                ensure!(answer.trim().to_lowercase().starts_with('y'), "nothing was assigned");
            }
        }
        Ok(())
    }

    pub async fn run(self) -> anyhow::Result<()> {
        let site = self.place.open().await?;
        // A chain's payment is found twice: by its hash, and through its transaction.
        let mut payments = BTreeSet::new();
        for (key, story) in find::some(&site, &self.payment, &["payment", "transaction"]).await? {
            for key in if story.kind == "payment" { vec![key] } else { story.leads } {
                let slot = site.table().read::<Followed>(key).await?;
                payments.extend(slot.value().map(|followed| followed.payment.key.clone()));
            }
        }
        ensure!(!payments.is_empty(), "transaction {} has paid nothing here", self.payment);
        let (Some(payment), 1) = (payments.first(), payments.len()) else {
            let names: Vec<String> = payments.iter().map(ToString::to_string).collect();
            bail!(
                "{} names {} payments; give one of: {}",
                self.payment,
                names.len(),
                names.join(", ")
            );
        };
        self.confirm_unknown(&site).await?;
        let spelled = |(order, amount): &(OrderId, Option<Amount>)| {
            format!(
                " {}",
                quoted(&amount.map_or(order.to_string(), |amount| format!("{order}={amount}")))
            )
        };
        let parts: String = self.parts.iter().map(spelled).collect();
        let (operator, act) = (&site.operator, site.act(&self.why.reason).await?);
        let command = format!("assign {}{parts}", quoted(&payment.to_string()));
        let (_, orders) =
            operator.journalled(&act, command, operator.assign(payment, &self.parts, &act)).await?;
        let mut stories = Vec::from_iter(story::of(&site, &payment_key(payment)).await?);
        stories.extend(orders.iter().map(|order| story::order(&site, order)));
        try_join_all(stories.iter_mut().map(|story| story::annotate(&site, story))).await?;
        let tell = |story| show::headline(story).and_then(|()| show::next_steps(story));
        site.output.print(&stories, || stories.iter().try_for_each(tell))
    }
}

#[derive(clap::Args)]
pub struct Dismiss {
    /// An id that `list --attention` shows
    id: String,
    /// Dismiss every one that has this id, such as events of two sources
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    why: Reason,
    #[command(flatten)]
    place: Place,
}

impl Dismiss {
    pub async fn run(self) -> anyhow::Result<()> {
        let (site, id) = (self.place.open().await?, &self.id);
        let mut listed = find::named(&site, id).await?;
        listed.retain(|(_, story)| story.list.is_some());
        let (_, first) =
            listed.first().with_context(|| format!("nothing with the id {id} needs attention"))?;
        ensure!(
            first.hold.is_none(),
            "order {id} is held, and takes a decision: `{}`",
            site.command("show", &[id], "")
        );
        ensure!(first.kind != "subscriptions", "{}", first.why);
        // One kind at a time: an order and an event may share an id by chance.
        let kind = first.kind;
        listed.retain(|(_, story)| story.kind == kind);
        ensure!(
            listed.len() == 1 || self.all,
            "{id} names {} that need attention; see them with `{}`, and add --all to dismiss each",
            listed.len(),
            site.command("show", &[id], "")
        );
        let (operator, act) = (&site.operator, site.act(&self.why.reason).await?);
        let work = async {
            for (key, story) in &listed {
                match kind {
                    "order" => {
                        drop(operator.rule(&story.id.parse()?, Ruling::Dismiss, None, &act).await?)
                    }
                    _ => operator.dismiss(key, &act).await?,
                }
            }
            anyhow::Ok(())
        };
        operator.journalled(&act, format!("dismiss {}", quoted(id)), work).await?;
        site.output.print(&json!({"kind": kind, "id": id, "dismissed": true}), || {
            line(format!("{kind} {id} is off the lists."))
        })
    }
}

#[derive(clap::Args)]
pub struct Switch {
    #[command(flatten)]
    why: Reason,
    #[command(flatten)]
    place: Place,
}

impl Switch {
    pub async fn run(self, paused: bool) -> anyhow::Result<()> {
        let site = self.place.open_or(if paused { Unused::Begin } else { Unused::Refuse }).await?;
        let (operator, act) = (&site.operator, site.act(&self.why.reason).await?);
        let (parked, _) = status::due(&site, &[Lane::Parked], Time::MAX).await?;
        let command = if paused { "pause" } else { "resume" };
        let changed =
            operator.journalled(&act, command.into(), operator.set_paused(paused, &act)).await?;
        if let Some(doorbell) = site.doorbell.as_ref().filter(|_| parked > 0 && !paused) {
            // If this is lost, the next sweep comes all the same.
            drop(doorbell.send(SWEEP.into()).await);
        }
        let text = match (paused, changed) {
            (true, true) => {
                "Paused. Webhooks are still taken in. A call that was under way may still end."
                    .into()
            }
            (true, false) => "It was paused already.".into(),
            (false, true) => {
                format!("Resumed. What was kept back ({parked}) is sent within a minute.")
            }
            (false, false) => "It was not paused.".into(),
        };
        site.output
            .print(&json!({"paused": paused, "changed": changed, "parked": parked}), || line(text))
    }
}
