//! Puts an order's record into words.

use std::io::{IsTerminal, Write, stdout};

use http::StatusCode;
use paylatch_core::rules::ids::EventId;
use serde_json::Value;

use super::stage::{Actor, Deed, Record, status};
use super::stories::Story;
use crate::standin::shop::Call;

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const BLUE: &str = "34";
const MAGENTA: &str = "35";
const CYAN: &str = "36";

pub struct Narrator {
    has_colour: bool,
}

impl Narrator {
    pub fn for_stdout() -> Self {
        let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { has_colour: stdout().is_terminal() && !is_declined }
    }

    pub fn introduce(&self) {
        say(&self.paint(BOLD, "paylatch demo"));
        say("The real pipeline, between stand-in providers and a shop that ships on every call");
        say("it accepts. Nothing leaves this machine.");
    }

    pub fn title(&self, number: usize, story: &Story) {
        say(&format!("\n{}", self.paint(BOLD, &format!("{number}. {}", story.title))));
    }

    pub fn tell(&self, record: &Record) {
        let deeds = in_order(record);
        for deed in &deeds {
            let millis = deed.at.since(deeds[0].at).as_millis();
            let time = format!("{:>2}.{:02}s", millis / 1000, millis % 1000 / 10);
            let actor = match deed.actor {
                Actor::Provider => self.paint(CYAN, "provider"),
                Actor::Chain => self.paint(BLUE, "chain   "),
                Actor::Forger => self.paint(RED, "forger  "),
                Actor::Paylatch => self.paint(MAGENTA, "paylatch"),
                Actor::Shop => self.paint(YELLOW, "shop    "),
            };
            say(&format!("  {}  {actor}  {}", self.paint(DIM, &time), abridge(&deed.what)));
        }
    }

    pub fn conclude(&self, record: &Record, verdict: &anyhow::Result<()>) {
        let money =
            |field| format!("{} {}", text(&record.order, field), text(&record.order, "currency"));
        let has_surplus = text(&record.order, "surplus").contains(|c| ('1'..='9').contains(&c));
        let surplus =
            if has_surplus { format!(" ({} too much)", money("surplus")) } else { String::new() };
        let done = if record.order["account_id"].is_null() { "shipped" } else { "credited" };
        let shipped = match record.shipments() {
            0 => format!("nothing {done}"),
            1 => format!("{done} once"),
            times => format!("{done} {times} times"),
        };
        let (id, status, paid) = (abridge(&record.id), record.status(), money("amount"));
        let outcome = format!("{id} is {status}: {paid} paid{surplus}, {shipped}");
        say(&match verdict {
            Ok(()) => self.paint(GREEN, &format!("   ✓ {outcome}")),
            Err(why) => self.paint(RED, &format!("   ✗ {outcome}\n     BROKEN: {why:#}")),
        });
    }

    pub fn sum_up(&self, paid: usize, shipments: usize) {
        let sum = format!("Every promise held: {paid} paid orders, {shipments} shipments.");
        say(&format!("\n{}", self.paint(BOLD, &sum)));
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.has_colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
}

/// A reader that has left, such as `head`, is no reason to panic.
fn say(line: &str) {
    drop(writeln!(stdout(), "{line}"));
}

/// Shortens hashes and addresses.
fn abridge(line: &str) -> String {
    let shorten = |piece: &str| match piece.trim_end_matches([' ', ':', '/']) {
        word if word.starts_with("0x") && word.len() >= 42 && word.is_ascii() => {
            format!("{}…{}", &word[..8], &piece[word.len()..])
        }
        _ => piece.into(),
    };
    line.split_inclusive([' ', ':', '/']).map(shorten).collect()
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}

/// Within one millisecond, causes come before their effects.
fn in_order(record: &Record) -> Vec<Deed> {
    let timeline = record.order["timeline"].as_array().into_iter().flatten();
    let (answers, causes): (Vec<_>, Vec<_>) =
        timeline.partition(|line| line["type"] == "call_failed" || line["status"] == "fulfilled");
    let ours = |line: &Value| {
        let (at, what) = (text(line, "at").parse().ok()?, happening(line, &record.order));
        Some(Deed { at, actor: Actor::Paylatch, what })
    };
    let mut deeds = record.deeds.clone();
    deeds.extend(causes.into_iter().filter_map(ours));
    deeds.extend(record.calls.iter().map(shops));
    deeds.extend(answers.into_iter().filter_map(ours));
    deeds.sort_by_key(|deed| deed.at);
    deeds
}

fn happening(line: &Value, order: &Value) -> String {
    match text(line, "type") {
        "payment" => {
            let mut payments = order["payments"].as_array().into_iter().flatten();
            let payment = payments.find(|p| p["id"] == line["payment"]).unwrap_or(&Value::Null);
            let [id, amount, currency] = ["id", "amount", "currency"].map(|f| text(payment, f));
            let is_found = EventId::new(text(line, "event_id")).is_ok_and(|id| id.is_found());
            let how = if is_found { " (found by the reconciler)" } else { "" };
            format!("payment {id} of {amount} {currency} is {}{how}", text(line, "state"))
        }
        "status" => format!("order is {}", status(line)),
        "call_failed" if line["may_have_acted"] == true => "the call may have taken effect".into(),
        "call_failed" => "the call had no effect, so it is safe to repeat".into(),
        other => format!("order is {other}"),
    }
}

fn shops(call: &Call) -> Deed {
    let answer = StatusCode::from_u16(call.status).unwrap_or_default();
    let did = match call.message["data"]["account_id"].as_str() {
        _ if !call.shipped => "turns away".into(),
        Some(account) => format!("credits {account} with"),
        None => "ships".into(),
    };
    Deed {
        at: call.at, actor: Actor::Shop, what: format!("{did} {} → {answer}", call.order_id())
    }
}
