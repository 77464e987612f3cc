//! The configuration file. The input is its text.

#![no_main]

use std::net::IpAddr;
use std::time::Duration;

use http::Uri;
use paylatch_core::config::{Config, Destination, Target};
use paylatch_core::rules::ids::Mode;
use paylatch_core::secret::SecretRef;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let read = text.parse::<Config>();
    match &read {
        Ok(config) => check_accepted(config),
        Err(error) => assert!((1..=text.split('\n').count()).contains(&error.line), "{error}"),
    }
    if text.contains(['\r', '\u{feff}']) {
        return;
    }
    let verdict = |text: String| text.parse().as_ref().ok().map(meaning);
    let plain = read.as_ref().ok().map(meaning);
    assert_eq!(verdict(format!("\u{feff}{text}")), plain, "a byte order mark changed it");
    // Inside a multi-line string, a line ending is part of the value.
    if !text.contains("\"\"\"") && !text.contains("'''") {
        assert_eq!(verdict(text.replace('\n', "\r\n")), plain, "CRLF changed it");
    }
});

fn meaning(config: &Config) -> String {
    let sources = config
        .sources
        .values()
        .map(|s| (&s.name, s.kind.name, &s.api_url, s.require_registration, &s.tolerance, s.since));
    let (sources, secrets): (Vec<_>, Vec<_>) = (sources.collect(), config.secret_refs().collect());
    format!("{:?}", (config.mode, sources, secrets, &config.fulfill, &config.notify))
}

fn check_accepted(config: &Config) {
    assert!(!config.sources.is_empty());
    for source in config.sources.values() {
        let route: Uri = format!("/webhooks/{}", source.name).parse().expect("a name fits a URL");
        assert_eq!(route.path().rsplit('/').next(), Some(source.name.as_str()));
        let has_public_keys = ["wise", "adobe"].contains(&source.kind.name);
        assert!(has_public_keys || !source.secrets.is_empty(), "a source with no secret");
        if source.api_key.is_some() {
            check_url(&source.api_url, config.mode);
        }
    }
    for reference in config.secret_refs() {
        assert_eq!(reference.to_string().parse::<SecretRef>().ok().as_ref(), Some(reference));
    }
    config.targets().for_each(|target| check_target(target, config.mode));
    if let Some(fulfill) = &config.fulfill {
        let is_same =
            |target: &&Target| target.destination.address() == fulfill.destination.address();
        assert_eq!(
            config.targets().filter(is_same).count(),
            1,
            "[fulfill] would get other messages"
        );
    }
}

fn check_target(target: &Target, mode: Mode) {
    assert!(!target.timeout.is_zero() && target.timeout <= Duration::from_secs(60));
    assert!(target.concurrency > 0, "no call could ever start");
    match &target.destination {
        Destination::Url { url, .. } => check_url(&url.to_string(), mode),
        Destination::Lambda(arn) => assert!(arn.starts_with("arn:")),
        Destination::Queue(url) => {
            assert!(target.idempotent, "a queue may deliver twice");
            check_url(url, mode);
        }
    }
}

/// In live mode, nothing leaves the machine unencrypted.
fn check_url(url: &str, mode: Mode) {
    let url: Uri = url.parse().expect("an accepted URL can be read again");
    let host = url.host().expect("an accepted URL has a host");
    let is_local = host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    assert!(url.scheme_str() == Some("https") || mode == Mode::Test || is_local, "{url}");
}
