//! Who may use the console. Loopback keeps out other machines, but not this one's other users, nor
//! the other pages in the operator's browser.
//!
//! The session is no cookie, because a browser sends a cookie to every port of a host. The page
//! keeps it in storage, which belongs to one port, and sends it in a header of its own accord.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::api::Failure;
use crate::random;

/// Trusted Types make the browser itself refuse to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const CONFINEMENT: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Access {
    host: String,
    origin: String,
    token: String,
    is_spent: AtomicBool,
    session: String,
}

impl Access {
    /// Returns the link too. Its token is in the fragment, which no request or proxy log carries.
    pub fn new(address: SocketAddr) -> anyhow::Result<(Self, String)> {
        // Browsers leave the default port out.
        let host = address.to_string().trim_end_matches(":80").to_owned();
        let (origin, token, session) =
            (format!("http://{host}"), random::token()?, random::token()?);
        let url = format!("{origin}/#token={token}");
        Ok((Self { host, origin, token, is_spent: AtomicBool::new(false), session }, url))
    }
}

fn bears(headers: &HeaderMap, secret: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    given.is_some_and(|given| given.ct_eq(secret.as_bytes()).into())
}

/// Gives the session to the first who brings the token.
pub async fn exchange(
    State(access): State<Arc<Access>>,
    headers: HeaderMap,
) -> Result<Json<Value>, Failure> {
    let refuse = |why| Err(Failure::new(StatusCode::UNAUTHORIZED, why));
    if !bears(&headers, &access.token) {
        return refuse("this link is incomplete, or from an earlier run");
    }
    if access.is_spent.swap(true, Ordering::SeqCst) {
        return refuse("this link has been used; if not by you, stop the command now");
    }
    Ok(Json(json!({"session": access.session})))
}

pub async fn require_session(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    if !bears(request.headers(), &access.session) {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "this browser has no session"));
    }
    Ok(next.run(request).await)
}

/// A name that was rebound to 127.0.0.1 shows in `Host`, and another page's request in `Origin`.
pub async fn require_own_origin(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let headers = request.headers();
    let is_our_host = headers.get(HOST).is_some_and(|host| *host == access.host);
    // Browsers name no origin when a page reads from its own.
    let is_our_page = (headers.get(ORIGIN))
        .map_or(request.method() == Method::GET, |origin| *origin == access.origin);
    if !(is_our_host && is_our_page) {
        let why = format!("the console answers only its own page, at {}", access.origin);
        return Err(Failure::new(StatusCode::FORBIDDEN, why));
    }
    Ok(next.run(request).await)
}

pub async fn confine(mut response: Response) -> Response {
    for (name, value) in CONFINEMENT {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
