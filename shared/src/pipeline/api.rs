//! The orders API: register, amend, cancel and read.

use http::header::{AUTHORIZATION, ETAG, HeaderValue, IF_MATCH, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use subtle::ConstantTimeEq;

use super::records::order_key;
use super::registration::{self, Invalid};
use super::table::Record;
use super::web::{Request, Response, json, our_fault, refusal};
use super::{Error, Receiver};
use crate::rules::ids::{OrderId, digest};
use crate::rules::order::{Context, Happening, Order, Refusal};
use crate::rules::snapshot::Snapshot;
use crate::rules::verdict::Terms;
use crate::secret::Secret;

/// A shorter token is never accepted: it could be guessed.
pub const MIN_TOKEN_CHARS: usize = 32;
const MAX_BODY_BYTES: usize = 64 * 1024;

enum Call {
    Read,
    Register(Terms, Option<u64>),
    Cancel,
}

impl Receiver {
    /// Answers the routes under `/orders/`.
    pub async fn api(&self, request: Request<'_>) -> Response {
        self.answer(request).await.unwrap_or_else(|error| our_fault(&error))
    }

    async fn answer(&self, request: Request<'_>) -> Result<Response, Error> {
        let Some(path) = request.path.strip_prefix("/orders/") else {
            return Ok(refusal(StatusCode::NOT_FOUND, "no such route"));
        };
        if !self.is_authorised(request.headers).await? {
            let mut response =
                refusal(StatusCode::UNAUTHORIZED, "send Authorization: Bearer <token>");
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return Ok(response);
        }
        if request.body.len() > MAX_BODY_BYTES {
            let limit =
                format!("must be at most {MAX_BODY_BYTES} bytes; metadata is the usual cause");
            return Ok(json(StatusCode::PAYLOAD_TOO_LARGE, &Invalid::new("body", limit)));
        }
        let (id, call) = match (request.method, path.strip_suffix("/cancel")) {
            (&Method::GET, _) => (path, Ok(Call::Read)),
            (&Method::PUT, _) => (path, self.read_registration(request)),
            (&Method::POST, Some(id)) => (id, Ok(Call::Cancel)),
            _ => {
                return Ok(refusal(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "use GET or PUT, or POST …/cancel",
                ));
            }
        };
        match read_id(id).and_then(|id| Ok((id, call?))) {
            Ok((id, call)) => self.perform(&id, &call).await,
            Err(invalid) => Ok(json(StatusCode::BAD_REQUEST, &invalid)),
        }
    }

    async fn is_authorised(&self, headers: &HeaderMap) -> Result<bool, Error> {
        let header =
            headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, given)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(false);
        };
        // Comparing digests hides the token's length too.
        let given = digest(&[given.trim().as_bytes()]);
        let matches = |token: &Secret| {
            let token = token.expose();
            token.len() >= MIN_TOKEN_CHARS && bool::from(digest(&[token.as_bytes()]).ct_eq(&given))
        };
        let check = |tokens: &[Secret]| tokens.iter().any(matches).then_some(()).ok_or(());
        match self.secrets.check(&self.config.api_tokens, check).await {
            // With no token set, the API is closed.
            Err(error @ Error::NoSecret(_)) => {
                tracing::error!(%error, "the orders API has no token");
                Ok(false)
            }
            verdict => Ok(verdict?.is_ok()),
        }
    }

    fn read_registration(&self, request: Request<'_>) -> Result<Call, Invalid> {
        let version = |value: &HeaderValue| {
            let text = value.to_str().unwrap_or_default().trim().trim_start_matches("W/");
            text.trim_matches('"')
                .parse()
                .map_err(|_| Invalid::new("If-Match", "must be the order's version"))
        };
        let if_match = request.headers.get(IF_MATCH).map(version).transpose()?;
        Ok(Call::Register(registration::read(request.body, &self.config)?, if_match))
    }

    async fn perform(&self, id: &OrderId, call: &Call) -> Result<Response, Error> {
        let mut slot = self.table.read::<Order>(order_key(id)).await?;
        if !matches!(call, Call::Read) {
            let change = |order: &mut Order, context: Context<'_>| -> Result<(), Refusal> {
                match call {
                    Call::Register(terms, if_match) => {
                        order.register(terms, *if_match, context.now)
                    }
                    _ => order.cancel(context.now),
                }
            };
            let changed =
                self.change_order((id, &mut slot), Default::default(), &change, |_, _| {});
            if let Err(why) = changed.await? {
                return Ok(refusal(StatusCode::CONFLICT, why));
            }
            if slot.value().and_then(Order::due).is_some_and(|(_, at)| at <= self.clock.now()) {
                self.ring(slot.key()).await;
            }
        }
        Ok(slot.value().map_or_else(|| refusal(StatusCode::NOT_FOUND, "no such order"), show))
    }
}

fn read_id(encoded: &str) -> Result<OrderId, Invalid> {
    let invalid = |problem: String| Invalid::new("order_id", problem);
    let text = percent_decode_str(encoded).decode_utf8();
    let text = text.map_err(|_| invalid("must be percent-encoded UTF-8".into()))?;
    OrderId::new(text).map_err(|error| invalid(error.to_string()))
}

fn show(order: &Order) -> Response {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        snapshot: Snapshot,
        timeline: Vec<Line<'a>>,
    }
    #[derive(Serialize)]
    struct Line<'a> {
        at: String,
        #[serde(flatten)]
        what: &'a Happening,
    }
    let timeline =
        order.timeline.iter().map(|(at, what)| Line { at: at.to_string(), what }).collect();
    let mut response = json(StatusCode::OK, &Shown { snapshot: Snapshot::of(order), timeline });
    let tag =
        HeaderValue::from_str(&format!("\"{}\"", order.version)).expect("digits suit a header");
    response.headers_mut().insert(ETAG, tag);
    response
}
