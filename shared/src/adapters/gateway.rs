//! Turns API Gateway's events, payload 1.0 and 2.0, into requests for the pipeline.

use lambda_http::request::{LambdaRequest, RequestContext};
use lambda_http::tower::ServiceExt;
use lambda_http::{Adapter, Error, LambdaEvent, RequestExt, Service, lambda_runtime};

use crate::pipeline::{Request, Response, is_api_path};
use crate::rules::time::Time;

/// As `lambda_http::run`, with each event [repaired](repair) first.
pub async fn run(
    handler: impl Service<lambda_http::Request, Response = Response, Error = Error, Future: Send>,
) -> Result<(), Error> {
    let repaired = |event: LambdaEvent<_>| LambdaEvent::new(repair(event.payload), event.context);
    lambda_runtime::run(Adapter::from(handler).map_request(repaired)).await
}

/// Takes out of an event what `lambda_http` would mishandle.
pub fn repair(mut event: LambdaRequest) -> LambdaRequest {
    match &mut event {
        // It would replace all of a header's values with the last one.
        LambdaRequest::ApiGatewayV1(event) => {
            for name in event.multi_value_headers.keys() {
                event.headers.remove(name);
            }
        }
        // It would panic on a character that a URI may not hold. The parsed query stays.
        LambdaRequest::ApiGatewayV2(event) => event.raw_query_string = None,
        _ => {}
    }
    event
}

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
        challenge: event.query_string_parameters_ref().and_then(|query| query.first("challenge")),
        headers: event.headers(),
        body: event.body(),
        received_at: if arrival > 0 { Time::from_millis(arrival) } else { now },
    }
}

/// An HTTP API puts a named stage in the path, and a REST API does not. A stage may itself be
/// named `webhooks` or `orders`, so it is dropped only if a route follows it.
fn without_stage<'a>(path: &'a str, stage: Option<&str>) -> &'a str {
    let rest = stage.and_then(|stage| path.strip_prefix('/')?.strip_prefix(stage));
    rest.filter(|rest| rest.starts_with("/webhooks/") || is_api_path(rest)).unwrap_or(path)
}
