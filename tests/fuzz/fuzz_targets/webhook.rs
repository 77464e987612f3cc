//! Everything that a provider sends. The input's first line is a signature header, in which `MAC`
//! stands for the right digest; the second is an event; each further one is an answer of the API.

#![no_main]

use http::{HeaderMap, HeaderName, HeaderValue};
use paylatch_core::providers::api::Api;
use paylatch_core::providers::{Provider, Reading, Rejection, Webhook, Window, signature};
use paylatch_core::rules::metadata::MAX_BYTES;
use paylatch_core::rules::payment::{Observation, State};
use paylatch_fuzz::{API_URL, Answers, CONFIG, NOW, SENDERS, finish, secret};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let lines: Vec<&[u8]> = input.split(|byte| *byte == b'\n').collect();
    let [header, event, answers @ ..] = &lines[..] else { return };
    check_signature(&String::from_utf8_lossy(header), event);
    for source in CONFIG.sources.values().chain(SENDERS.sources.values()) {
        check_forgery(&*source.provider, header, event);
        for member in source.provider.members(event) {
            check_identity(source.kind.name, &*source.provider, member);
            check_event(&*source.provider, member, answers);
        }
        check_listing(&*source.provider, answers);
    }
});

fn check_signature(template: &str, body: &[u8]) {
    let verify = |header: &str, body: &[u8]| {
        let mut headers = HeaderMap::new();
        headers.insert("signature", HeaderValue::from_str(header).ok()?);
        let webhook = Webhook { headers: &headers, body, received_at: NOW };
        Some(signature::Scheme::timestamped("signature").verify(webhook, &[secret()]))
    };
    let genuine = signature::sign(&secret(), NOW.seconds(), body);
    let (_, mac) = genuine.rsplit_once('=').expect("it ends with the digest");
    let header = template.replace("MAC", mac);
    let Some(verdict) = verify(&header, body) else { return };
    if verdict.is_ok() {
        assert!(header.contains(&format!("v1={mac}")), "passed without the digest: {header}");
        assert!(header.contains(&NOW.seconds().to_string()), "passed without its time: {header}");
        assert_eq!(verify(&header, &[body, b" "].concat()), Some(Err(Rejection::Mismatch)));
    }
    // Pieces that we do not know, such as a later scheme's, never hide a good signature. Only the
    // first 16 signatures are tried.
    if header.is_ascii() && header.matches("v1=").count() < 16 {
        assert_eq!(verify(&format!("{header},{genuine}"), body), Some(Ok(())));
    }
}

/// The headers besides the signature that any provider needs.
fn headers() -> HeaderMap {
    let ids = ["x-event-id", "webhook-id", "x-td-webhook-id"].map(|name| (name, 1));
    let times = ["webhook-timestamp", "x-probo-webhook-timestamp", "x-td-webhook-timestamp"];
    let all = ids.into_iter().chain(times.map(|name| (name, NOW.seconds())));
    all.map(|(name, value)| (HeaderName::from_static(name), value.into())).collect()
}

/// Here `MAC` stays as it is, so no signature is right.
fn check_forgery(provider: &dyn Provider, signature: &[u8], body: &[u8]) {
    let Ok(signature) = HeaderValue::from_bytes(signature) else { return };
    let mut headers = headers();
    for scheme in provider.schemes() {
        headers.insert(&scheme.header, signature.clone());
    }
    let verdict =
        provider.verify(Webhook { headers: &headers, body, received_at: NOW }, &[secret()]);
    assert!(verdict.is_err(), "passed without the secret");
}

fn check_identity(kind: &str, provider: &dyn Provider, body: &[u8]) {
    match provider.identify(Webhook { headers: &headers(), body, received_at: NOW }) {
        // One signs nothing but its `txid`; the other must not take a webhook for a statement.
        Err(Rejection::Field(_)) if ["chaingateway", "wise"].contains(&kind) => {}
        identity => assert!(identity.is_ok(), "{kind} refused an authentic event for its body"),
    }
}

fn api(http: &Answers) -> Api<'_> {
    Api { http, base_url: API_URL, key: Some(secret()), now: NOW, headers: Vec::new() }
}

fn check_event(provider: &dyn Provider, body: &[u8], answers: &[&[u8]]) {
    let http = Answers::new(answers);
    let observations = match (finish(provider.read(body, NOW, &api(&http))), provider.chain()) {
        (Ok(Reading::Observed(seen) | Reading::Contested(seen, _)), _) => seen,
        (Ok(Reading::Transaction(tx)), Some(chain)) => {
            let sighting = finish(chain.transaction(&tx, &api(&http))).ok().flatten();
            for transfer in sighting.iter().flat_map(|sighting| &sighting.transfers) {
                let is_listed = chain.profile().asset(&transfer.money.currency).is_some();
                assert!(is_listed, "an unlisted asset was read");
            }
            return;
        }
        _ => return,
    };
    for seen in observations {
        check_observation(&seen);
        let is_said = |line: &&[u8]| {
            let line = String::from_utf8_lossy(line).to_lowercase();
            ["finalized", "succeeded", "complete", "deposit", "\\u"]
                .iter()
                .any(|word| line.contains(word))
        };
        let said = answers.iter().chain([&body]).any(is_said);
        assert!(said || seen.facts.state != State::Final, "final, though nobody said so");
    }
}

fn check_observation(seen: &Observation) {
    let is_dated = seen.facts.final_at.is_some();
    assert!(is_dated || seen.facts.state != State::Final, "the start rule needs a time");
    assert!(stored(&seen.claim.metadata).len() <= MAX_BYTES, "metadata is bounded");
    assert_eq!(serde_json::from_str::<Observation>(&stored(seen)).ok().as_ref(), Some(seen));
    let mut twice = seen.facts.clone();
    twice.merge(&seen.facts);
    assert_eq!(twice, seen.facts);
}

fn stored(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("records are plain data")
}

/// A listing must end once the API has no more to say.
fn check_listing(provider: &dyn Provider, answers: &[&[u8]]) {
    const MOST_LISTS: usize = 8;
    let (http, window, mut cursor) =
        (Answers::new(answers), Window { from: NOW, until: NOW }, None);
    for _ in 0..answers.len() + MOST_LISTS {
        let page = finish(provider.list(window, cursor.as_deref(), &api(&http)));
        let Some(next) = page.ok().and_then(|page| page.next) else { return };
        cursor = Some(next);
    }
    panic!("the listing does not end; its cursor is {cursor:?}");
}
