//! Every acknowledged event reaches its `forward` target, under one key and with one true body.

use serde_json::Value;

use super::{Check, require};
use crate::coverage::Coverage;
use crate::history::{Answer, Call, History};
use crate::scenario::{Millis, Scenario, message_id};

pub fn check(scenario: &Scenario, history: &History, coverage: &mut Coverage) -> Check {
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
    let mut sent: Vec<Vec<&Call>> = vec![Vec::new(); scenario.changes.len()];
    for call in &history.forwards {
        let body = parse(&call.body);
        let data = &body["data"];
        let is_it = |number: &usize| {
            body["type"] == "event.received"
                && data["key"] == call.key
                && data["event_id"] == message_id(*number)
                && data["payload"] == parse(&scenario.changes[*number].body(*number))
        };
        let number = (0..sent.len()).find(is_it);
        require(number.is_some(), 3, || format!("nobody sent what was forwarded: {body}"))?;
        number.into_iter().for_each(|number| sent[number].push(call));
    }
    let offered_at = |number| history.offered_at.get(&message_id(number)).unwrap_or(&Millis::MAX);
    for (number, (change, calls)) in scenario.changes.iter().zip(&sent).enumerate() {
        let id = message_id(number);
        let is_owed = history.acknowledged.iter().any(|webhook| webhook.event == id);
        let has_arrived = calls.iter().any(|call| call.answer == Answer::Done);
        require(has_arrived || !is_owed, 1, || {
            format!("{id} was acknowledged, and never arrived")
        })?;
        let Some(first) = calls.first() else { continue };
        let is_same = calls.iter().all(|call| call.key == first.key && call.body == first.body);
        let under_its_key = history.forwards.iter().filter(|call| call.key == first.key).count();
        require(is_same && under_its_key == calls.len(), 2, || {
            format!("{id} has two keys, two bodies or another event's key")
        })?;
        let all = scenario.changes.iter().enumerate();
        let mut newer = all.filter(|(_, c)| c.object == change.object && c.at > change.at);
        let is_superseded = parse(&first.body)["data"]["superseded"] == true;
        // Of two events that were in paylatch's hands together, either may count as the first.
        let is_true = match is_superseded {
            true => newer.any(|(other, _)| *offered_at(other) <= first.began_at),
            false => !newer.any(|(o, _)| sent[o].iter().any(|c| c.began_at < *offered_at(number))),
        };
        require(is_true, 4, || format!("{id} came with superseded = {is_superseded}"))?;
        if is_superseded {
            coverage.reach("forward: an event was superseded");
        }
        if calls.len() > 1 {
            coverage.reach("forward: an event was sent again");
        }
    }
    Ok(())
}
