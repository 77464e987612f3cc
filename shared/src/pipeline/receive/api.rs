//! The orders API: register, amend, cancel and read an order; bind an address to an account.

use std::collections::BTreeSet;
use std::str::FromStr;

use http::header::{AUTHORIZATION, ETAG, HeaderValue, IF_MATCH, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use subtle::ConstantTimeEq;

use super::accounts::{AccountView, ChainAddress};
use super::registration::{self, Invalid};
use super::web::{Request, Response, json, our_fault, refusal};
use crate::pipeline::records::{account_key, order_key};
use crate::pipeline::{Error, Receiver};
use crate::rules::account::Account;
use crate::rules::chain::Holder;
use crate::rules::ids::{AccountId, IdError, OrderId, SourceName, digest};
use crate::rules::order::{Context, Happening, Order};
use crate::rules::snapshot::Snapshot;
use crate::rules::verdict::{Accept, Terms};
use crate::secret::Secret;

/// A shorter token is never accepted: it could be guessed.
pub const MIN_TOKEN_CHARS: usize = 32;
const MAX_BODY_BYTES: usize = 64 * 1024;

const ORDERS: &str = "/orders/";
const ACCOUNTS: &str = "/accounts/";

/// Whether `path` is one of this API's.
pub fn is_api_path(path: &str) -> bool {
    path.starts_with(ORDERS) || path.starts_with(ACCOUNTS)
}

enum Call {
    Order(OrderId, Action),
    /// Reads an account, after binding an address to it if one is given.
    Account(AccountId, Option<(SourceName, ChainAddress)>),
}

enum Action {
    Read,
    Register(Terms, Option<u64>),
    Cancel,
}

impl Receiver {
    /// Answers the routes under `/orders/` and `/accounts/`.
    pub async fn api(&self, request: Request<'_>) -> Response {
        self.answer(request).await.unwrap_or_else(|error| our_fault(&error))
    }

    async fn answer(&self, request: Request<'_>) -> Result<Response, Error> {
        if !is_api_path(request.path) {
            return Ok(refusal(StatusCode::NOT_FOUND, "no such route"));
        }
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
        match self.read_call(request) {
            Ok(Some(Call::Order(id, action))) => self.act_on_order(&id, &action).await,
            Ok(Some(Call::Account(id, binding))) => self.act_on_account(&id, binding).await,
            Ok(None) => {
                Ok(refusal(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method"))
            }
            Err(invalid) => Ok(json(StatusCode::BAD_REQUEST, &invalid)),
        }
    }

    /// An id may hold slashes, so routes are told apart by their ends.
    fn read_call(&self, request: Request<'_>) -> Result<Option<Call>, Invalid> {
        let Some(path) = request.path.strip_prefix(ORDERS) else {
            let path = &request.path[ACCOUNTS.len()..];
            return Ok(match (request.method, &path.rsplitn(4, '/').collect::<Vec<_>>()[..]) {
                (&Method::GET, _) => Some(Call::Account(read_id("account_id", path)?, None)),
                (&Method::PUT, &[address, source, "addresses", id]) => Some(Call::Account(
                    read_id("account_id", id)?,
                    Some(self.read_binding(source, address)?),
                )),
                _ => None,
            });
        };
        let (id, action) = match (request.method, path.strip_suffix("/cancel")) {
            (&Method::GET, _) => (path, Ok(Action::Read)),
            (&Method::PUT, _) => (path, self.read_registration(request)),
            (&Method::POST, Some(id)) => (id, Ok(Action::Cancel)),
            _ => return Ok(None),
        };
        Ok(Some(Call::Order(read_id("order_id", id)?, action?)))
    }

    fn read_binding(
        &self,
        source: &str,
        address: &str,
    ) -> Result<(SourceName, ChainAddress), Invalid> {
        let found =
            self.config.source(source).and_then(|source| Some((source, source.address(address)?)));
        let (source, (chain, address)) = found.ok_or_else(|| {
            Invalid::new("source", "must name a chain source in the configuration")
        })?;
        let address = address.map_err(|error| Invalid::new("address", error))?;
        Ok((source.name.clone(), ChainAddress { chain, address }))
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

    fn read_registration(&self, request: Request<'_>) -> Result<Action, Invalid> {
        let version = |value: &HeaderValue| {
            let text = value.to_str().unwrap_or_default().trim().trim_start_matches("W/");
            text.trim_matches('"')
                .parse()
                .map_err(|_| Invalid::new("If-Match", "must be the order's version"))
        };
        let if_match = request.headers.get(IF_MATCH).map(version).transpose()?;
        Ok(Action::Register(registration::read(request.body, &self.config)?, if_match))
    }

    async fn act_on_order(&self, id: &OrderId, action: &Action) -> Result<Response, Error> {
        let mut slot = self.table.read::<Order>(order_key(id)).await?;
        if !matches!(action, Action::Read) {
            let change = |order: &mut Order, now| match action {
                Action::Register(terms, if_match) => order.register(terms, *if_match, now),
                _ => order.cancel(now),
            };
            // A binding is for ever, so none is made for a registration that will be refused. It
            // comes first, because money that beats the registration is only held until then.
            let now = self.clock.now();
            if let Action::Register(terms, _) = action
                && slot.value().is_none_or(|order| change(&mut order.clone(), now).is_ok())
                && let Err(taken) =
                    self.bind(&self.addresses_in(terms), &Holder::Order(id.clone())).await?
            {
                return Ok(refusal(StatusCode::CONFLICT, taken));
            }
            let change = |order: &mut Order, context: Context<'_>| change(order, context.now);
            let changed =
                self.change_order((id, &mut slot), Default::default(), &change, |_, (), _| {});
            if let Err(why) = changed.await? {
                return Ok(refusal(StatusCode::CONFLICT, why));
            }
            if matches!(action, Action::Register(..)) {
                self.wake_waiting(id.as_str()).await?;
            }
            self.ring_if_due(&slot).await;
        }
        let order = slot.value().filter(|order| !order.is_dormant());
        Ok(order.map_or_else(|| refusal(StatusCode::NOT_FOUND, "no such order"), show))
    }

    fn addresses_in(&self, terms: &Terms) -> Vec<ChainAddress> {
        let on_chain = |accept: &Accept| {
            let source = self.config.sources.get(accept.source.as_ref()?)?;
            let (chain, address) = source.address(accept.address.as_ref()?.as_str())?;
            Some(ChainAddress { chain, address: address.ok()? })
        };
        terms.accept.iter().filter_map(on_chain).collect::<BTreeSet<_>>().into_iter().collect()
    }

    async fn act_on_account(
        &self,
        id: &AccountId,
        binding: Option<(SourceName, ChainAddress)>,
    ) -> Result<Response, Error> {
        let mut slot = self.table.read::<Account>(account_key(id)).await?;
        if let Some((source, on_chain)) = &binding {
            if let Err(taken) =
                self.bind(std::slice::from_ref(on_chain), &Holder::Account(id.clone())).await?
            {
                return Ok(refusal(StatusCode::CONFLICT, taken));
            }
            self.change_account(id, &mut slot, |account| {
                account.add_address(source, &on_chain.address)
            })
            .await?;
        }
        let show = |account| json(StatusCode::OK, &AccountView::of(account));
        Ok(slot.value().map_or_else(|| refusal(StatusCode::NOT_FOUND, "no such account"), show))
    }
}

fn read_id<T: FromStr<Err = IdError>>(field: &str, encoded: &str) -> Result<T, Invalid> {
    let text = percent_decode_str(encoded).decode_utf8();
    let text = text.map_err(|_| Invalid::new(field, "must be percent-encoded UTF-8"))?;
    text.parse().map_err(|error| Invalid::new(field, error))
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
