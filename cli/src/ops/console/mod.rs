//! `paylatch console`: a web page over what the other commands read and change.

mod access;
mod api;
mod plot;
mod survey;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};
use http::header::CONTENT_TYPE;
use serde_json::json;

use self::access::Access;
use super::site::{Place, Site};
use crate::embedded;
use crate::print::line;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

/// All that is served without a session. It is the same for every site.
const SHELL: [(&str, &str, &str); 13] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/base.css", STYLE, include_str!("page/base.css")),
    ("/panes.css", STYLE, include_str!("page/panes.css")),
    ("/activity.js", SCRIPT, include_str!("page/activity.js")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/app.js", SCRIPT, include_str!("page/app.js")),
    ("/attention.js", SCRIPT, include_str!("page/attention.js")),
    ("/chart.js", SCRIPT, include_str!("page/chart.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/resolve.js", SCRIPT, include_str!("page/resolve.js")),
    ("/status.js", SCRIPT, include_str!("page/status.js")),
    ("/story.js", SCRIPT, include_str!("page/story.js")),
];

#[derive(clap::Args)]
pub struct Options {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    #[command(flatten)]
    place: Place,
}

pub async fn run(Options { port, place }: Options) -> anyhow::Result<()> {
    let site = place.open().await?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.unwrap_or(0)));
    let listener = embedded::listen(address).await?;
    let (access, url) = Access::new(listener.local_addr()?)?;
    let mode = site.config().mode;
    site.output.print(&json!({"url": url, "mode": mode}), || {
        line(format!("The {mode} console is at {url}"))?;
        line("The link works once, for the browser that opens it. Ctrl-C ends the session.")
    })?;
    // A decision that is under way gets its outcome into the journal.
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    Ok(axum::serve(listener, routes(site, access)).with_graceful_shutdown(interrupted).await?)
}

fn routes(site: Site, access: Access) -> Router {
    let access = Arc::new(access);
    let mut routes = api::routes(site)
        .layer(middleware::from_fn_with_state(access.clone(), access::require_session))
        .route("/session", post(access::exchange).with_state(access.clone()));
    for (path, kind, text) in SHELL {
        routes = routes.route(path, get(([(CONTENT_TYPE, kind)], text)));
    }
    routes
        .layer(middleware::from_fn_with_state(access, access::require_own_origin))
        .layer(middleware::map_response(access::confine))
}
