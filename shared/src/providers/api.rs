//! Reads from a provider's REST API.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, Method, Request, Response, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::ProviderError;
use crate::ports::{Http, HttpRequest, describe};
use crate::rules::ids::Mode;
use crate::rules::time::Time;
use crate::secret::Secret;

pub const AGENT: &str = concat!("paylatch/", env!("CARGO_PKG_VERSION"));
const TIMEOUT: Duration = Duration::from_secs(5);
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
const FILE_NAME: &AsciiSet = &PATH_SEGMENT.remove(b'.');

/// One source's access to its provider.
#[derive(Clone)]
pub struct Api<'a> {
    pub http: &'a dyn Http,
    pub base_url: &'a str,
    /// Sent as a bearer token, unless `headers` has its own `authorization`.
    pub key: Option<Secret>,
    pub now: Time,
    /// Sent with every request.
    pub headers: Vec<(&'static str, String)>,
}

impl Api<'_> {
    /// Refuses a key of the other mode, whose money would be taken for this mode's.
    pub fn check_mode(
        &self,
        mode: Mode,
        test: &[&str],
        live: &[&str],
    ) -> Result<(), ProviderError> {
        let other = if mode == Mode::Live { test } else { live };
        match other
            .iter()
            .find(|prefix| self.key.as_ref().is_some_and(|key| key.expose().starts_with(**prefix)))
        {
            Some(prefix) => Err(ProviderError::unavailable(format!(
                "api_key starts with {prefix}, but mode is \"{mode}\"; change one of them"
            ))),
            None => Ok(()),
        }
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Bytes, ProviderError> {
        self.call(Method::GET, path, query, Bytes::new()).await?.body(self.now)
    }

    /// Every segment of `path` and every part of `query` is escaped, so an id stays an id.
    pub async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Answer, ProviderError> {
        let path: String = path.iter().map(|part| format!("/{}", escape(part))).collect();
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let url =
            format!("{}{path}{}{query}", self.base_url, if query.is_empty() { "" } else { "?" });
        // The first use of a connection that was kept while the function slept can fail.
        let response = match self.http.send(self.request(&method, &url, &body)?).await {
            Err(_) if method.is_safe() => self.http.send(self.request(&method, &url, &body)?).await,
            answered => answered,
        };
        match response {
            Ok(response) => Ok(Answer { method, path, response }),
            Err(error) => {
                let why = format!("{method} {path}: {}", describe(&error));
                Err(ProviderError::Unavailable { why, retry_after: None, passing: true })
            }
        }
    }

    fn request(
        &self,
        method: &Method,
        url: &str,
        body: &Bytes,
    ) -> Result<HttpRequest, ProviderError> {
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header(USER_AGENT, AGENT)
            .header(ACCEPT, "application/json");
        if let Some(key) = self
            .key
            .as_ref()
            .filter(|_| self.headers.iter().all(|(name, _)| *name != AUTHORIZATION))
        {
            request = request.header(AUTHORIZATION, format!("Bearer {}", key.expose()));
        }
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let request = request.body(body.clone()).map_err(|error| {
            ProviderError::unavailable(format!("cannot make a request ({error}); check api_key"))
        })?;
        Ok(HttpRequest { request, timeout: TIMEOUT, repeatable: true })
    }
}

/// A dot between words stays, since a router may not take `statement%2Ejson` for `statement.json`.
fn escape(segment: &str) -> impl std::fmt::Display {
    let may_climb = segment.split('.').any(str::is_empty);
    utf8_percent_encode(segment, if may_climb { PATH_SEGMENT } else { FILE_NAME })
}

pub struct Answer {
    method: Method,
    pub path: String,
    pub response: Response<Bytes>,
}

impl Answer {
    /// The body of a success; any other status is an error.
    pub fn body(self, now: Time) -> Result<Bytes, ProviderError> {
        let Self { method, path, response } = self;
        let status = response.status();
        let fix = match status {
            _ if status.is_success() => return Ok(response.into_body()),
            StatusCode::NOT_FOUND => return Err(ProviderError::NotFound(path)),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "; check api_key and its permissions"
            }
            _ => "",
        };
        Err(ProviderError::Unavailable {
            why: format!("{method} {path} answered {status}{fix}"),
            retry_after: retry_after(response.headers(), now),
            passing: status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        })
    }
}

/// `Retry-After`, in either of its forms.
pub fn retry_after(headers: &HeaderMap, now: Time) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(Time::from_millis(date.as_millisecond()).since(now))
    })
}

/// Turns a failure to read the API's answer into one worth retrying: the next answer may differ.
pub fn in_answer(error: ProviderError) -> ProviderError {
    match error {
        ProviderError::Unreadable(why) => {
            ProviderError::unavailable(format!("cannot read the provider's answer: {why}"))
        }
        other => other,
    }
}
