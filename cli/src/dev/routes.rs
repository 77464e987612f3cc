//! What API Gateway does in a deployed stack. Nothing else is served, so it is safe to tunnel.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use futures::StreamExt;
use http::StatusCode;
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::{MAX_BODY_BYTES, Pipeline};
use paylatch_core::ports::Clock;
use tokio::net::TcpListener;

/// As API Gateway allows.
const READ_BODY_FOR: Duration = Duration::from_secs(30);
const GATEWAY_LIMIT_BYTES: usize = 10 * 1024 * 1024;

pub async fn serve(listener: TcpListener, pipeline: Arc<Pipeline>) {
    let routes = Router::new().route("/healthz", get("ok\n")).fallback(handle).with_state(pipeline);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "cannot serve");
    }
}

async fn handle(
    State(pipeline): State<Arc<Pipeline>>,
    request: axum::extract::Request,
) -> Response {
    let received_at = SystemClock.now();
    let (head, body) = request.into_parts();
    let Ok(Ok(body)) = tokio::time::timeout(READ_BODY_FOR, read(body)).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    // A task of its own, because a function is not stopped when its caller hangs up.
    let function =
        tokio::spawn(async move { pipeline.receiver().handle(&head, &body, received_at).await });
    function.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE).into_response()
}

/// Keeps only enough of an oversized body to have it refused, but reads on, so that the sender
/// gets its 413 and not a reset connection.
async fn read(body: Body) -> Result<Vec<u8>, axum::Error> {
    let (mut chunks, mut kept, mut total) = (body.into_data_stream(), Vec::new(), 0);
    while total <= GATEWAY_LIMIT_BYTES
        && let Some(chunk) = chunks.next().await.transpose()?
    {
        total += chunk.len();
        if kept.len() <= MAX_BODY_BYTES {
            kept.extend_from_slice(&chunk);
        }
    }
    Ok(kept)
}
