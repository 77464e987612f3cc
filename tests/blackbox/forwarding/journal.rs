//! Recovery from Adobe's journal.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use http::Response;
use paylatch_core::rules::time::{DAY, HOUR};
use serde_json::{Value, json};

use super::adobe::{WITH_PEMS, event};
use super::{Asked, Host, complaint, reply, send, signers, taken_ids, world};
use crate::harness::{World, logs};

/// It serves one event to a page, whatever `seek` says.
#[derive(Default)]
struct Journal {
    events: Vec<Value>,
    /// What the next link begins with.
    link_host: String,
    token: u32,
    /// Whether the next position that is asked for has expired.
    expires: bool,
}

impl Journal {
    fn answer(&mut self, request: &Asked) -> Response<String> {
        let parse = |text| form_urlencoded::parse(text).into_owned().collect::<BTreeMap<_, _>>();
        if request.uri() == "/token" {
            let form = parse(request.body());
            let given = ["grant_type", "client_id", "client_secret"].map(|name| &form[name]);
            assert_eq!(given, ["client_credentials", "ours", "the-api-key"]);
            return reply(200, json!({ "access_token": self.token, "expires_in": 86399 }));
        }
        assert_eq!(request.headers()["x-api-key"], "ours");
        assert_eq!(request.headers()["x-ims-org-id"], "A1@AdobeOrg");
        if request.headers()["authorization"] != format!("Bearer {}", self.token) {
            return reply(401, "");
        }
        let query = parse(request.uri().query().unwrap_or_default().as_bytes());
        let at: usize = query.get("since").map_or(0, |position| position[2..].parse().unwrap());
        if at > 0 && std::mem::take(&mut self.expires) {
            return reply(410, "");
        }
        let Some(event) = self.events.get(at) else { return reply(204, "") };
        let position = format!("p:{}", at + 1);
        let link = format!("<{}/journal?since={position}>; rel=\"next\"", self.link_host);
        let mut page = reply(200, json!({ "events": [{ "position": position, "event": event }] }));
        page.headers_mut().insert("link", link.parse().unwrap());
        page
    }
}

async fn start(journal: Journal) -> (Arc<Mutex<Journal>>, Host, World) {
    let journal = Arc::new(Mutex::new(journal));
    let served = journal.clone();
    let host = Host::start(move |request| served.lock().unwrap().answer(request)).await;
    let url = host.url();
    let keys = format!(
        "{WITH_PEMS}\napi_key = 'env:KEY'\nims_org_id = 'A1@AdobeOrg'
        journal_url = '{url}/journal'\ntoken_url = '{url}/token'"
    );
    (journal, host, world(&keys).await)
}

fn ours(ids: &[&str]) -> Vec<Value> {
    ids.iter().map(|id| event(id, "ours")).collect()
}

#[tokio::test]
async fn lost_events_are_found_once_and_no_link_is_followed() {
    let elsewhere = Host::start(|_| reply(204, "")).await;
    let (events, link_host) = (ours(&["came", "lost"]), elsewhere.url().into());
    let (_, host, world) = start(Journal { events, link_host, ..Journal::default() }).await;
    send(&world, &signers::adobe(&event("came", "ours").to_string())).await;
    assert_eq!(world.reconcile_after(HOUR).await.found, 1, "{}", logs::captured());
    let pages = ["/journal?seek=-PT3601S", "/journal?since=p%3A1", "/journal?since=p%3A2"];
    assert_eq!(host.asked(), [&["/token"][..], &pages].concat());
    assert_eq!(world.reconcile_after(HOUR).await.found, 0);
    assert_eq!(send(&world, &signers::adobe(&event("lost", "ours").to_string())).await, 200);
    assert_eq!(taken_ids(&world), ["came", "lost"]);
    assert!(elsewhere.asked().is_empty());
    assert!(!logs::captured().contains("the-api-key"));
}

#[tokio::test]
async fn a_refused_or_expired_token_is_replaced() {
    let (journal, host, world) = start(Journal::default()).await;
    let tokens = || host.asked().iter().filter(|path| *path == "/token").count();
    world.reconcile_after(HOUR).await;
    *journal.lock().unwrap() = Journal { events: ours(&["lost"]), token: 1, ..Journal::default() };
    assert_eq!((world.reconcile_after(HOUR).await.failed, tokens()), (1, 1));
    assert_eq!((world.reconcile_after(HOUR).await.found, tokens()), (1, 2));
    assert_eq!((world.reconcile_after(DAY).await.failed, tokens()), (0, 3));
}

#[tokio::test]
async fn an_expired_position_starts_again_from_the_oldest_event() {
    let journal = Journal { events: ours(&["e1", "e2", "e3"]), ..Journal::default() };
    let (_, _host, world) = start(Journal { expires: true, ..journal }).await;
    world.reconcile_after(HOUR).await;
    world.reconcile_after(HOUR).await;
    assert_eq!(taken_ids(&world), ["e1", "e2", "e3"]);
    assert!(logs::captured().contains("events may have been lost"));
}

#[tokio::test]
async fn an_entry_too_large_to_store_is_reported_and_does_not_block_the_journal() {
    let mut events = ours(&["huge", "next"]);
    let mut noise = fastrand::Rng::with_seed(1);
    events[0]["data"] = (0..900_000).map(|_| noise.alphanumeric()).collect::<String>().into();
    let (_, _host, world) = start(Journal { events, ..Journal::default() }).await;
    assert_eq!(world.reconcile_after(HOUR).await.failed, 0);
    assert_eq!(taken_ids(&world), ["next"]);
    assert_eq!(world.reconcile_after(HOUR).await.stuck, 1);
}

#[test]
fn half_a_journal_is_refused() {
    assert!(complaint(&format!("{WITH_PEMS}\napi_key = 'env:KEY'")).contains("journal_url"));
    let keys = format!("{WITH_PEMS}\njournal_url = 'http://127.0.0.1:9/journal'");
    assert!(complaint(&keys).contains("api_key` is missing"));
}

#[tokio::test]
async fn an_entry_without_a_recipient_does_not_swallow_its_webhook() {
    let events = vec![json!({ "eventid": "e1" })];
    let (_, _host, world) = start(Journal { events, ..Journal::default() }).await;
    assert_eq!(world.reconcile_after(HOUR).await.found, 1);
    send(&world, &signers::adobe(&event("e1", "ours").to_string())).await;
    assert_eq!(taken_ids(&world), ["e1"]);
}
