//! The one conditional write of an order, which the API, the worker and the operator share.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::records::page_key;
use super::table::Slot;
use super::{Error, Receiver};
use crate::ports::Key;
use crate::rules::ids::OrderId;
use crate::rules::ledger::{Page, Share};
use crate::rules::order::{Context, Order, Refusal};
use crate::rules::snapshot::Snapshot;
use crate::rules::time::Time;

/// How often an order's pages are read again because they changed while being read.
const PAGE_READS: usize = 8;

pub(super) type Pages = BTreeMap<u8, Page>;

/// Why a change was not written.
enum Halt {
    Refused(Refusal),
    /// The order cannot be judged until these pages are read.
    NeedsPages(Vec<u8>),
}

impl Receiver {
    /// Applies `change`, recomputes the status from all the facts, lets `then` act on the order and
    /// on what `change` returned, and writes it all at once.
    pub(crate) async fn change_order<T: Copy + Send>(
        &self,
        (id, slot): (&OrderId, &mut Slot<Order>),
        mut pages: Pages,
        change: &(impl Fn(&mut Order, Context<'_>) -> Result<T, Refusal> + Sync),
        mut then: impl FnMut(&mut Order, T, Time) + Send,
    ) -> Result<Result<T, Refusal>, Error> {
        let policies = &self.starts(self.clock.now()).await?.policies;
        let idempotent = self.config.fulfill.as_ref().is_some_and(|target| target.idempotent);
        let notify = self.config.notify.is_some();
        for _ in 0..PAGE_READS {
            let step = |known: Option<&Order>| {
                let context = Context { now: self.clock.now(), policies, idempotent, notify };
                let mut order =
                    known.cloned().unwrap_or_else(|| Order::new(id.clone(), context.now));
                let result = match judge(&mut order, &pages, change, context) {
                    Ok(result) => result,
                    Err(halt) => return (None, Err(halt)),
                };
                then(&mut order, result, context.now);
                let was = known.map(|known| (known.status, known.hold));
                let moved = Some((order.status, order.hold)).filter(|is| Some(*is) != was);
                (Some(order), Ok((result, moved)))
            };
            match self.table.update(slot, step).await? {
                Ok((result, moved)) => {
                    if let Some((status, hold)) = moved {
                        let hold = hold.map(tracing::field::display);
                        tracing::info!(order_id = %id, %status, hold, "order moved");
                    }
                    return Ok(Ok(result));
                }
                Err(Halt::Refused(refusal)) => return Ok(Err(refusal)),
                Err(Halt::NeedsPages(numbers)) => {
                    let reads =
                        numbers.iter().map(|n| self.table.read::<Page>(page_key(slot.key(), *n)));
                    let read = try_join_all(reads.collect::<Vec<_>>()).await?;
                    pages
                        .extend(read.iter().filter_map(Slot::value).map(|p| (p.number, p.clone())));
                }
            }
        }
        Err(Error::Contended(slot.key().pk.clone()))
    }

    /// Stores a share for which the ledger at `owner` has no room.
    pub(crate) async fn write_page(&self, owner: &Key, share: &Share) -> Result<Page, Error> {
        let mut slot = self.table.read(page_key(owner, share.page())).await?;
        let add = |known: Option<&Page>| {
            let mut page = known.cloned().unwrap_or_else(|| Page::new(share.page()));
            page.record(share);
            (Some(page.clone()), page)
        };
        self.table.update(&mut slot, add).await
    }
}

fn judge<T>(
    order: &mut Order,
    pages: &Pages,
    change: impl Fn(&mut Order, Context<'_>) -> Result<T, Refusal>,
    context: Context<'_>,
) -> Result<T, Halt> {
    let before = Snapshot::of(order);
    let result = change(order, context).map_err(Halt::Refused)?;
    let expires_at = order.expires_at();
    pages.values().for_each(|page| order.ledger.record_page(page, expires_at));
    let stale = order.ledger.stale_pages(expires_at);
    if !stale.is_empty() {
        return Err(Halt::NeedsPages(stale));
    }
    order.review(&before, context);
    Ok(result)
}
