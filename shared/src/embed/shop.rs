//! A Rust function in the place of `[fulfill]`.

use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;

use crate::pipeline::messages::shortened;
use crate::ports::{Cause, Invoker, Message, describe};
use crate::rules::ids::{AccountId, OrderId};
use crate::rules::money::{Amount, Currency};
use crate::rules::outbox::{Failure, Outcome};

/// What the configuration calls the shop. The pipeline treats it as it does a Lambda function.
pub(super) const ADDRESS: &str = "arn:paylatch:lambda:::function:in-process";

/// Ships paid orders and credits deposits.
pub trait Shop: Send + Sync + 'static {
    /// Whether it ignores a repeat of the same [`Fulfilment::key`]. If not, a call that may have
    /// taken effect is never repeated, and its order is held for a person.
    const IDEMPOTENT: bool;
    /// At most a minute. After it the call is dropped, and its outcome counts as unknown.
    const TIMEOUT: Duration = Duration::from_secs(10);

    /// A panic counts as [`Unfulfilled::Unknown`].
    fn fulfill(&self, paid: Fulfilment) -> impl Future<Output = Result<(), Unfulfilled>> + Send;
}

/// An order that is paid in full, or a deposit.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Fulfilment {
    /// The same in every attempt.
    pub key: String,
    pub order_id: OrderId,
    /// Set for a deposit: the account to credit.
    pub account_id: Option<AccountId>,
    /// The final money, net of refunds and disputes.
    pub amount: Amount,
    pub currency: Option<Currency>,
    /// The whole message, as a URL would get it, with the metadata and the payments.
    #[serde(skip)]
    pub json: String,
}

/// Why a [`Shop`] did not fulfil. `?` makes any error `Unknown`, which is always safe.
#[derive(Debug)]
pub enum Unfulfilled {
    /// It refuses for good. The order is held with this reason.
    Rejected(String),
    /// It certainly did nothing. It will be called again.
    NotDone(String),
    /// It may have shipped. It will be called again only if it is idempotent.
    Unknown(String),
}

impl<E: Into<Cause>> From<E> for Unfulfilled {
    fn from(error: E) -> Self {
        Self::Unknown(describe(&*error.into()))
    }
}

impl From<Unfulfilled> for Outcome {
    fn from(unfulfilled: Unfulfilled) -> Self {
        match unfulfilled {
            Unfulfilled::Rejected(why) => Self::Rejected(shortened(&why)),
            Unfulfilled::NotDone(why) => Self::NotDone(Failure::new(shortened(&why))),
            Unfulfilled::Unknown(why) => Self::Unknown(Failure::new(shortened(&why))),
        }
    }
}

/// Its configuration must have no `lambda` or `queue` target but [`ADDRESS`].
pub(super) struct InProcess<S>(pub S);

#[async_trait]
impl<S: Shop> Invoker for InProcess<S> {
    async fn invoke(&self, _: &str, message: &Message, timeout: Duration) -> Outcome {
        #[derive(Deserialize)]
        struct Envelope {
            data: Fulfilment,
        }
        let paid = match serde_json::from_str(&message.body) {
            Ok(Envelope { data }) => Fulfilment { json: message.body.clone(), ..data },
            Err(error) => return Outcome::NotDone(Failure::new(describe(&error))),
        };
        match tokio::time::timeout(timeout, self.0.fulfill(paid)).await {
            Ok(answer) => answer.map_or_else(Outcome::from, |()| Outcome::Done),
            Err(_) => Outcome::Unknown(Failure::new("the shop did not return in time")),
        }
    }

    async fn enqueue(&self, _: &str, _: &Message, _: Duration) -> Outcome {
        Outcome::NotDone(Failure::new("an embedded pipeline reaches no queue"))
    }
}
