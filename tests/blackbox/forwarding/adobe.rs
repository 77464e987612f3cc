//! Adobe: its keys, its recipient, its batches and its checks of an endpoint.

use std::sync::{Arc, Mutex};

use http::{HeaderMap, Method};
use paylatch::standin::Webhook;
use paylatch_core::pipeline::{Request, Response};
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{DAY, MINUTE};
use serde_json::{Value, json};

use super::signers::{KEY_PATHS, RSA_PUBLIC, adobe, rsa};
use super::{Host, complaint, reply, send, taken, taken_ids, world};
use crate::harness::{World, logs};

pub const WITH_PEMS: &str = "provider = 'adobe'\nrecipient = 'ours'
    secrets = ['env:PEM1', 'env:PEM2']\napi_url = 'http://127.0.0.1:9'";

pub fn event(id: &str, recipient: &str) -> Value {
    json!({ "specversion": "1.0", "id": "other", "eventid": id, "recipientclientid": recipient })
}

fn ours(id: &str) -> Webhook {
    adobe(&event(id, "ours").to_string())
}

/// A source that downloads its keys, from a host that answers with `fault` while there is one.
async fn downloading(fault: Arc<Mutex<Option<u16>>>) -> (Host, World) {
    let host = Host::start(move |request| {
        let key = KEY_PATHS.iter().position(|path| request.uri() == *path);
        match (*fault.lock().unwrap(), key) {
            (Some(status), _) => reply(status, "<html>Sorry</html>"),
            (None, Some(n)) => reply(200, RSA_PUBLIC[n]),
            (None, None) => reply(404, ""),
        }
    })
    .await;
    let keys = format!("provider = 'adobe'\nrecipient = 'ours'\napi_url = '{}'", host.url());
    (host, world(&keys).await)
}

fn with_paths(webhook: Webhook, path: &str) -> Webhook {
    webhook.with("x-adobe-public-key1-path", path).with("x-adobe-public-key2-path", path)
}

#[tokio::test]
async fn a_key_is_downloaded_once_a_day() {
    let (host, world) = downloading(Arc::default()).await;
    assert_eq!(send(&world, &ours("e1")).await, 200);
    assert_eq!(send(&world, &ours("e2")).await, 200);
    assert_eq!(host.asked(), [KEY_PATHS[0]]);
    world.clock.advance(DAY);
    assert_eq!(send(&world, &ours("e3").with("x-adobe-digital-signature-1", "AAAA")).await, 200);
    assert_eq!(host.asked(), [KEY_PATHS[0], KEY_PATHS[0], KEY_PATHS[1]]);
    assert_eq!(taken_ids(&world), ["e1", "e2", "e3"]);
}

#[tokio::test]
async fn a_wrong_key_path_is_refused_without_a_download() {
    let (host, world) = downloading(Arc::default()).await;
    let good = KEY_PATHS[0];
    let paths = [
        format!("{}{good}", host.url()),
        format!("/uploads/..{good}"),
        format!("{good}?x=.pem"),
        good.replace("prod", "stage"),
        good.replace("00000000-", "../../aa-"),
        String::new(),
    ];
    for path in paths {
        assert_eq!(send(&world, &with_paths(ours("e1"), &path)).await, 400, "{path}");
    }
    assert!(host.asked().is_empty());
    assert_eq!(send(&world, &with_paths(ours("e1"), &good.replace("1.", "9."))).await, 400);
    assert!(taken(&world).is_empty());
}

#[tokio::test]
async fn each_signature_goes_with_its_own_key() {
    let body = event("e1", "ours").to_string();
    let swapped = adobe(&body)
        .with("x-adobe-digital-signature-1", &rsa(1, &body))
        .with("x-adobe-digital-signature-2", &rsa(0, &body));
    let (_host, downloading) = downloading(Arc::default()).await;
    assert_eq!(send(&downloading, &swapped).await, 400);
    assert_eq!(send(&world(WITH_PEMS).await, &swapped).await, 400);
    let first_unset = world(&WITH_PEMS.replace("PEM1", "UNSET")).await;
    assert_eq!(send(&first_unset, &adobe(&body)).await, 200);
}

#[tokio::test]
async fn a_failing_key_host_is_our_fault_and_is_not_remembered() {
    let fault = Arc::default();
    let (_host, world) = downloading(Arc::clone(&fault)).await;
    for status in [500, 403, 302, 200] {
        *fault.lock().unwrap() = Some(status);
        assert_eq!(send(&world, &ours("e1")).await, 503, "{status}");
    }
    *fault.lock().unwrap() = None;
    assert_eq!(send(&world, &ours("e1")).await, 200);
}

#[tokio::test]
async fn made_up_key_paths_cause_few_downloads_and_keep_no_event_out() {
    let (host, world) = downloading(Arc::default()).await;
    assert_eq!(send(&world, &ours("e1")).await, 200);
    let event = ours("e2");
    for n in 10..40 {
        let path = KEY_PATHS[0].replace("01.", &format!("{n}."));
        assert_ne!(world.post_to("app", &with_paths(event.clone(), &path)).await, 200);
    }
    assert_eq!(host.asked().len(), 10);
    assert_eq!(send(&world, &event).await, 200);
}

#[tokio::test]
async fn another_recipients_event_is_ignored_and_does_not_hide_ours() {
    let world = world(WITH_PEMS).await;
    assert_eq!(send(&world, &adobe(&event("e1", "theirs").to_string())).await, 200);
    assert!(taken(&world).is_empty());
    assert_eq!(send(&world, &ours("e1")).await, 200);
    assert_eq!(taken(&world)[0]["payload"], event("e1", "ours"));
    assert!(complaint("provider = 'adobe'").contains("recipient` is missing"));
}

#[tokio::test]
async fn an_unreadable_member_does_not_lose_the_rest_of_its_batch() {
    let world = world(WITH_PEMS).await;
    let old_names = json!({ "event_id": "e2", "recipient_client_id": "ours" });
    let nobodys = json!({ "eventid": "e4" });
    let first = event("e1", "ours");
    let batch = json!([first, 7, old_names, event("e3", "theirs"), nobodys, first]);
    assert_eq!(send(&world, &adobe(&batch.to_string())).await, 200);
    assert_eq!(send(&world, &ours("e1")).await, 200);
    assert_eq!(taken_ids(&world), ["e1", "e2"]);
    assert_eq!(world.reconcile_after(MINUTE).await.stuck, 2);
}

async fn challenge(world: &World, path: &str, text: &str) -> Response {
    let (method, headers, received_at) = (&Method::GET, &HeaderMap::new(), world.clock.now());
    let request = Request { method, path, challenge: Some(text), headers, body: &[], received_at };
    world.pipeline().receiver().ingest(request).await
}

#[tokio::test]
async fn a_challenge_is_echoed_only_as_inert_text() {
    let world = world(WITH_PEMS).await;
    for text in ["8ec8d794-e0ab-42df-9017-e3dada8e84f7", "<script>alert(1)</script>"] {
        let answer = challenge(&world, "/webhooks/app", text).await;
        assert_eq!((answer.status().as_u16(), answer.body().as_str()), (200, text));
        assert_eq!(answer.headers()["content-type"], "text/plain; charset=utf-8");
        assert_eq!(answer.headers()["x-content-type-options"], "nosniff");
    }
    for text in ["", "zz\r\nzz", &"z".repeat(513)] {
        let answer = challenge(&world, "/webhooks/app", text).await;
        assert_eq!(answer.status(), 400);
        assert!(!answer.body().contains("zz"));
    }
    assert_eq!(challenge(&world, "/webhooks/usdc", "abc").await.status(), 404);
}

#[tokio::test]
async fn a_validation_url_is_logged_only_if_it_is_adobes() {
    let (host, world) = downloading(Arc::default()).await;
    let urls = [
        ("https://csm.adobe.io/csm/registrations/validate?id=1&challenge=2", true),
        ("https://csm.adobe.io.invalid/validate", false),
        (&format!("{}/validate", host.url()), false),
    ];
    for (url, is_logged) in urls {
        let request = Webhook::json(json!({ "validationUrl": url }).to_string());
        assert_eq!(send(&world, &request).await, 200);
        assert_eq!(logs::captured().contains(url), is_logged, "{url}");
    }
    assert!(host.asked().is_empty());
    let mut event = event("e1", "ours");
    event["validationUrl"] = "a field like any other".into();
    assert_eq!(send(&world, &adobe(&event.to_string())).await, 200);
    assert_eq!(taken_ids(&world), ["e1"]);
}
