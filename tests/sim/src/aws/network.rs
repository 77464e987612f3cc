//! Carries a function's calls to the simulated providers and shop. Nothing leaves the process.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::Response;
use paylatch_core::ports::{Http, HttpError, HttpRequest, Invoker, Message};
use paylatch_core::rules::outbox::{Failure, Outcome};

use super::Process;
use crate::history::Answer;
use crate::scheduler::Millis;

fn response(status: u16, body: String) -> Response<Bytes> {
    let mut response = Response::builder().status(status);
    if status == 429 {
        response = response.header("retry-after", "30");
    }
    response.body(body.into()).expect("the status is valid")
}

impl Process {
    /// One of the ways in which a web server and the network can give `answer`.
    fn over_http(&self, answer: Answer) -> Result<Response<Bytes>, HttpError> {
        let status = match answer {
            Answer::Done => self.world.pick(&[200, 204]),
            Answer::Rejected => return Ok(response(422, r#"{"reject":"sold out"}"#.into())),
            Answer::NotDone => {
                match self.world.pick(&[None, None, Some(404), Some(422), Some(429)]) {
                    None => return Err(HttpError::NotSent("connection refused".into())),
                    Some(status) => status,
                }
            }
            Answer::Unknown if self.world.pick(&[true, false]) => {
                return Err(HttpError::NoAnswer("timed out".into()));
            }
            Answer::Unknown => self.world.pick(&[302, 408, 409, 500, 504]),
        };
        Ok(response(status, String::new()))
    }
}

#[async_trait]
impl Http for Process {
    async fn send(&self, call: HttpRequest) -> Result<Response<Bytes>, HttpError> {
        let HttpRequest { request, timeout, .. } = call;
        let host = request.uri().host().and_then(|host| host.strip_suffix(".invalid"));
        let Some(source) = host.filter(|host| *host != "shop") else {
            let key = request.headers()["idempotency-key"].to_str().expect("a key is text").into();
            let body = String::from_utf8_lossy(request.body()).into();
            let answer = self.call_shop(request.uri().path(), Message { key, body }, timeout).await;
            return self.over_http(answer);
        };
        self.travel().await;
        let answer = self.world.ask_provider(source, &request);
        self.note(|| match &answer {
            Some((status, body)) => format!("{} is {status} {body}", request.uri()),
            None => format!("{} times out", request.uri()),
        });
        let Some((status, body)) = answer else {
            self.wait(timeout.as_millis() as Millis).await;
            return Err(HttpError::NoAnswer("timed out".into()));
        };
        self.wait(self.world.span(1..=200)).await;
        Ok(response(status, body))
    }
}

#[async_trait]
impl Invoker for Process {
    async fn invoke(&self, function: &str, message: &Message, timeout: Duration) -> Outcome {
        match self.call_shop(function, message.clone(), timeout).await {
            Answer::Done => Outcome::Done,
            Answer::Rejected => Outcome::Rejected("sold out".into()),
            Answer::NotDone => Outcome::NotDone(Failure::new("throttled")),
            Answer::Unknown => Outcome::Unknown(Failure::new("timed out")),
        }
    }

    /// To paylatch, a queue is an idempotent target like any other.
    async fn enqueue(&self, queue_url: &str, message: &Message, timeout: Duration) -> Outcome {
        Invoker::invoke(self, queue_url, message, timeout).await
    }
}
