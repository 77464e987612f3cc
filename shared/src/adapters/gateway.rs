//! Turns API Gateway's events, payload 1.0 and 2.0, into requests for the pipeline.

use lambda_http::RequestExt;
use lambda_http::request::RequestContext;

use crate::pipeline::Request;
use crate::rules::time::Time;

/// `now` stands in for the time of arrival if the gateway gives none.
pub fn request(event: &lambda_http::Request, now: Time) -> Request<'_> {
    let (stage, arrival) = match event.request_context_ref() {
        Some(RequestContext::ApiGatewayV1(context)) => (&context.stage, context.request_time_epoch),
        Some(RequestContext::ApiGatewayV2(context)) => (&context.stage, context.time_epoch),
        _ => (&None, 0),
    };
    Request {
        method: event.method(),
        path: without_stage(event.raw_http_path(), stage.as_deref()),
        headers: event.headers(),
        body: event.body(),
        received_at: if arrival > 0 { Time::from_millis(arrival) } else { now },
    }
}

/// An HTTP API puts a named stage in the path, and a REST API does not. A stage may itself be
/// named `webhooks` or `orders`, so it is dropped only if a route follows it.
fn without_stage<'a>(path: &'a str, stage: Option<&str>) -> &'a str {
    let rest = stage.and_then(|stage| path.strip_prefix('/')?.strip_prefix(stage));
    rest.filter(|rest| rest.starts_with("/webhooks/") || rest.starts_with("/orders/"))
        .unwrap_or(path)
}
