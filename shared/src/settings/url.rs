//! URLs that secrets and orders are sent to.

use std::net::IpAddr;

use http::Uri;

use super::{ConfigError, Setting};
use crate::rules::ids::Mode;

/// An https URL; or plain http, on loopback or in test mode.
pub fn read_url(setting: &Setting<'_>, mode: Mode) -> Result<Uri, ConfigError> {
    let malformed = || setting.error("must be a full URL such as \"https://shop.example/fulfill\"");
    let url: Uri = setting.text()?.parse().map_err(|_| malformed())?;
    let authority = url.authority().filter(|a| !a.host().is_empty()).ok_or_else(malformed)?;
    if authority.as_str().contains('@') {
        return Err(setting.error("must not hold a user name or password; they would not be sent"));
    }
    if authority.port().is_none() && authority.as_str() != authority.host() {
        return Err(setting.error("must have a port from 0 to 65535"));
    }
    match url.scheme_str() {
        Some("https") => Ok(url),
        Some("http") if mode == Mode::Test || is_loopback(authority.host()) => Ok(url),
        Some("http") => Err(setting.error("must use https in live mode, unless it is on loopback")),
        _ => Err(malformed()),
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
