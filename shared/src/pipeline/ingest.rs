//! Verifies a webhook, records it if it is new, and rings for a worker.

use http::{Method, StatusCode};

use super::records::{Body, Content, Event, Origin, Progress, event_key};
use super::table::Slot;
use super::web::{Request, Response, empty, our_fault, refusal};
use super::{Error, Receiver};
use crate::config::Source;
use crate::ports::StoreError;
use crate::providers::{Identity, Rejection, Webhook};
use crate::rules::ids::digest;

pub const MAX_BODY_BYTES: usize = 1024 * 1024;

impl Receiver {
    /// Answers `POST /webhooks/<source>`. A 2xx means that the event is in the table.
    pub async fn ingest(&self, request: Request<'_>) -> Response {
        let name =
            request.path.strip_prefix("/webhooks/").filter(|_| request.method == Method::POST);
        let Some(source) = name.and_then(|name| self.config.source(name)) else {
            return refusal(StatusCode::NOT_FOUND, "no such source; POST to /webhooks/<source>");
        };
        let too_large = || {
            tracing::warn!(source = %source.name, bytes = request.body.len(), "webhook too large");
            refusal(StatusCode::PAYLOAD_TOO_LARGE, "the body is too large; 256 KiB always fits")
        };
        if request.body.len() > MAX_BODY_BYTES {
            return too_large();
        }
        let Request { headers, body, received_at, .. } = request;
        match self.accept(source, Webhook { headers, body, received_at }).await {
            Ok(Ok(())) => empty(StatusCode::NO_CONTENT),
            Ok(Err(rejection)) => {
                tracing::warn!(source = %source.name, why = %rejection, "webhook refused");
                refusal(StatusCode::BAD_REQUEST, rejection)
            }
            Err(Error::Store(StoreError::TooLarge)) => too_large(),
            Err(error) => our_fault(&error),
        }
    }

    async fn accept(
        &self,
        source: &Source,
        webhook: Webhook<'_>,
    ) -> Result<Result<(), Rejection>, Error> {
        let verify = |secrets: &_| source.provider.verify(webhook, secrets);
        let verified = self.secrets.check(&source.secrets, verify).await?;
        match verified.and_then(|()| source.provider.identify(webhook)) {
            Ok(identity) => self.record(source, identity, webhook.body).await.map(Ok),
            Err(rejection) => Ok(Err(rejection)),
        }
    }

    async fn record(&self, source: &Source, identity: Identity, body: &[u8]) -> Result<(), Error> {
        let variant = (!identity.id_is_signed).then(|| hex::encode(digest(&[body])));
        let mut slot = Slot::presumed_empty(event_key(&source.name, &identity.event, variant));
        let event = Event {
            source: source.name.clone(),
            id: identity.event,
            delivery: identity.delivery,
            origin: Origin::Webhook,
            received_at: self.clock.now(),
            progress: Progress::New,
            content: Content::Body(Body::new(body)),
        };
        let insert =
            |known: Option<&Event>| (known.is_none().then(|| event.clone()), known.is_none());
        let is_new = self.table.update(&mut slot, insert).await?;
        tracing::info!(
            source = %event.source,
            event_id = %event.id,
            delivery_id = event.delivery.as_ref().map(|id| id.as_str()),
            duplicate = !is_new,
            "webhook accepted"
        );
        if is_new {
            self.ring(slot.key()).await;
        }
        Ok(())
    }
}
