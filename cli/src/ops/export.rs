//! `paylatch export`: one row for each payment that an order has, streamed from a scan.

use std::collections::BTreeMap;
use std::io::{self, StdoutLock};

use futures::TryStreamExt;
use paylatch_core::pipeline::messages::fulfill_key;
use paylatch_core::pipeline::records::{Followed, Job, key};
use paylatch_core::ports::Item;
use paylatch_core::rules::ledger::{Funds, Page, Share};
use paylatch_core::rules::money::{Amount, Currency};
use paylatch_core::rules::order::{Happening, Order, Status};
use paylatch_core::rules::payment::State;
use paylatch_core::rules::time::Time;
use serde::Serialize;

use super::site::{Place, Site};
use super::when::Span;
use crate::print::{JsonArray, safe};

#[derive(clap::Args)]
pub struct Options {
    /// [default: csv, or json with --json]
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    span: Span,
    #[command(flatten)]
    place: Place,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Json,
}

const COLUMNS: [&str; 17] = [
    "date",
    "order_id",
    "account_id",
    "status",
    "hold",
    "fulfilled_at",
    "key",
    "source",
    "provider",
    "payment_id",
    "state",
    "amount",
    "refunded",
    "disputed",
    "net",
    "currency",
    "refs",
];

/// A payment's part in an order; or an order with no payment, or money with no order.
#[derive(Default)]
struct Row<'a> {
    order: Option<&'a Order>,
    payment: Option<(&'a Share, &'a Funds)>,
}

impl Row<'_> {
    /// When the money became final, or else was paid, or else the order was first seen.
    fn date(&self) -> Time {
        let paid = self.payment.and_then(|(_, funds)| funds.final_at.or(funds.paid_at));
        paid.or_else(|| Some(self.order?.timeline.first()?.0)).unwrap_or_default()
    }

    fn net(&self) -> Option<(&Currency, Amount)> {
        let (_, funds) = self.payment?;
        let nothing = Amount::ZERO.shown_like(funds.amount);
        Some((&funds.currency, if funds.state == State::Final { funds.net() } else { nothing }))
    }

    /// In the order of [`COLUMNS`], but for `refs`.
    fn cells(&self, site: &Site) -> [Option<String>; 16] {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        let (order, (share, funds)) = (self.order, self.payment.unzip());
        let is_done = |(_, what): &&(_, Happening)| {
            matches!(what, Happening::Status { status: Status::Fulfilled, .. })
        };
        [
            text(Some(self.date())),
            text(order.map(|order| &order.id)),
            text(order.and_then(|order| order.account.as_ref())),
            text(order.map(|order| order.status)).or(text(Some("unmatched"))),
            text(order.and_then(|order| order.hold)),
            text(order.and_then(|order| Some(order.timeline.iter().find(is_done)?.0))),
            order.map(|order| fulfill_key(site.config().mode, &order.id)),
            text(funds.map(|funds| &funds.source)),
            text(share.map(|share| &share.payment.provider)),
            text(share.map(|share| &share.payment.id)),
            text(funds.map(|funds| funds.state)),
            text(funds.map(|funds| funds.amount)),
            text(funds.map(|funds| funds.refunded.shown_like(funds.amount))),
            text(funds.map(|funds| funds.disputed.shown_like(funds.amount))),
            text(self.net().map(|(_, net)| net)),
            text(funds.map(|funds| &funds.currency)),
        ]
    }
}

enum Sink {
    Csv(Box<csv::Writer<StdoutLock<'static>>>),
    Json(JsonArray),
}

/// A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first. One that
/// expects semicolons begins a cell after each, whatever the quotation marks say.
fn inert(cell: &str) -> String {
    let guard = |part: &str| {
        let text = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    safe(cell).split_inclusive(';').map(guard).collect()
}

/// The library's error hides its cause, by which a reader that has had enough is known.
fn unwrapped(error: csv::Error) -> anyhow::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), cause.to_string()).into(),
        _ => error.into(),
    }
}

impl Sink {
    fn begin(format: Format) -> anyhow::Result<Self> {
        if format == Format::Json {
            return Ok(Self::Json(JsonArray::begin("{\"rows\": ")?));
        }
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::Always)
            .from_writer(io::stdout().lock());
        writer.write_record(COLUMNS.into_iter().chain(["total"]))?;
        Ok(Self::Csv(writer.into()))
    }

    fn write(&mut self, site: &Site, row: &Row<'_>) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Object<'a> {
            #[serde(flatten)]
            cells: BTreeMap<&'a str, Option<String>>,
            refs: &'a BTreeMap<String, String>,
        }
        let (cells, none) = (row.cells(site), BTreeMap::new());
        let refs = row.payment.map_or(&none, |(share, _)| &share.refs);
        match self {
            Self::Json(array) => {
                array.push(&Object { cells: COLUMNS.into_iter().zip(cells).collect(), refs })
            }
            Self::Csv(writer) => {
                let refs: Vec<String> =
                    refs.iter().map(|(name, id)| format!("{name}:{id}")).collect();
                let cells = cells.into_iter().chain([Some(refs.join(" ")), None]);
                writer
                    .write_record(cells.map(|cell| inert(&cell.unwrap_or_default())))
                    .map_err(unwrapped)
            }
        }
    }

    /// A total has a column of its own, so that a sum over `net` does not count it again.
    fn end(self, totals: &BTreeMap<Currency, Amount>) -> anyhow::Result<()> {
        match self {
            Self::Json(array) => {
                Ok(array.end(&format!(", \"totals\": {}}}", serde_json::to_string(totals)?))?)
            }
            Self::Csv(mut writer) => {
                for (currency, total) in totals {
                    let cell = |column| match column {
                        "status" => "total",
                        "currency" => currency.as_str(),
                        _ => "",
                    };
                    writer.write_record(
                        COLUMNS.map(cell).map(inert).into_iter().chain([total.to_string()]),
                    )?;
                }
                Ok(writer.flush()?)
            }
        }
    }
}

/// The order that `item` is or belongs to, and the shares in `item`.
async fn contents(site: &Site, item: Item) -> anyhow::Result<(Option<Order>, Vec<Share>)> {
    let table = site.table();
    Ok(match Job::of(&table.key_of(&item)) {
        Some(Job::Payment) => {
            let (_, Followed { payment, .. }) = table.open(item)?;
            let funds =
                payment.unclaimed().filter(|funds| funds.state == State::Final && !payment.dormant);
            (None, vec![Share { funds, ..Share::of(&payment, false) }])
        }
        Some(_) => {
            let (_, order) = table.open::<Order>(item)?;
            let shares = order.ledger.listed().map(|(share, _)| share.clone()).collect();
            (Some(order), shares)
        }
        None => {
            let (page_key, page) = table.open::<Page>(item)?;
            (table.read(key(page_key.pk)).await?.value().cloned(), page.into_shares())
        }
    })
}

pub async fn run(Options { format, span, place }: Options) -> anyhow::Result<()> {
    span.check()?;
    let site = place.open().await?;
    let mut sink =
        Sink::begin(format.unwrap_or(if site.output.json { Format::Json } else { Format::Csv }))?;
    let (mut items, mut totals) =
        (site.scan(&["order", "payment"]), BTreeMap::<Currency, Amount>::new());
    while let Some(item) = items.try_next().await? {
        let (order, shares) = contents(&site, item).await?;
        let order = order.as_ref();
        let paid = shares.iter().filter_map(|share| Some((share, share.funds.as_ref()?)));
        let unpaid =
            order.filter(|order| shares.is_empty() && order.ledger.unlisted() == 0).map(|_| None);
        for row in paid.map(Some).chain(unpaid).map(|payment| Row { order, payment }) {
            if span.holds(row.date()) && !order.is_some_and(Order::is_dormant) {
                if let Some((currency, net)) = row.net() {
                    let total = totals.entry(currency.clone()).or_default();
                    *total = *total + net;
                }
                sink.write(&site, &row)?;
            }
        }
    }
    sink.end(&totals)
}
