//! What the page asks for. Each answer is made by the code of the command that it stands for.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::operator::Denied;
use paylatch_core::pipeline::published_config;
use paylatch_core::ports::Clock;
use paylatch_core::rules::act::{BadReason, MAX_REASON_CHARS};
use paylatch_core::rules::ids::OrderId;
use paylatch_core::rules::order::Ruling;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::plot::Sample;
use super::survey::{Survey, Wish};
use crate::ops::list::Filter;
use crate::ops::site::Site;
use crate::ops::story::Story;
use crate::ops::{change, find, status};

/// The page asks again and again, so a flood of holds must not be read whole each time.
const MOST_LISTED: usize = 200;
const OUTDATED: &str = "another configuration has been deployed; start the console again";

struct Console {
    site: Site,
    survey: Mutex<Option<Survey>>,
}

type Shared = State<Arc<Console>>;
type Answer = Result<Json<Value>, Failure>;

pub fn routes(site: Site) -> Router {
    Router::new()
        .route("/api/status", get(overview))
        .route("/api/attention", get(attention))
        .route("/api/find", get(search))
        .route("/api/plot", post(plot))
        .route("/api/resolve", post(resolve))
        .with_state(Arc::new(Console { site, survey: Mutex::default() }))
}

pub struct Failure(StatusCode, String);

impl Failure {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self(status, why.into())
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let status = match error.downcast_ref() {
            Some(Denied::Unknown(_)) => StatusCode::NOT_FOUND,
            Some(Denied::Order(..)) => StatusCode::CONFLICT,
            _ if error.is::<BadReason>() => StatusCode::BAD_REQUEST,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self(status, format!("{error:#}"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

/// Runs `work` as a command would run: on a thread of its own, and to its end even if the page
/// is closed.
async fn answer(
    console: Arc<Console>,
    work: impl AsyncFnOnce(&Console) -> Result<Value, Failure> + Send + 'static,
) -> Answer {
    let done = tokio::task::spawn_blocking(move || Handle::current().block_on(work(&console)));
    done.await.map_err(anyhow::Error::from)?.map(Json)
}

/// A console can outlive a deployment, and would then judge orders by the old rules.
async fn is_outdated(site: &Site) -> anyhow::Result<bool> {
    Ok(published_config(site.store.clone(), Arc::new(SystemClock)).await? != site.published)
}

fn told(story: &Story) -> Value {
    let mut told = json!(story);
    told["facts"] = json!(story.facts);
    told
}

async fn overview(State(console): Shared) -> Answer {
    answer(console, async |Console { site, .. }| {
        let (status, outdated) = futures::try_join!(status::of(site), is_outdated(site))?;
        Ok(json!({
            "status": status,
            "stack": site.stack.as_ref().map(|stack| &stack.name),
            "table": site.stack.as_ref().map(|stack| &stack.table),
            "outdated": outdated,
            "most_reason_chars": MAX_REASON_CHARS,
            "commands": {
                "attention": site.command("list", &[], "--attention"),
                "reconcile": site.command("reconcile", &[], "--since 3d --dry-run"),
                "resume": site.command("resume", &[], "--reason 'WHY'"),
            },
        }))
    })
    .await
}

async fn attention(State(console): Shared) -> Answer {
    answer(console, async |Console { site, .. }| {
        let filter = Filter { attention: true, ..Filter::default() };
        // A row needs no body or timeline, which can be large.
        let row = |Story { kind, id, status, hold, money, list, at, why, .. }| {
            json!(Story { kind, id, status, hold, money, list, at, why, ..Story::default() })
        };
        let rows = filter.stories(site).take(MOST_LISTED + 1).map_ok(|(_, story)| row(story));
        let mut rows: Vec<Value> = rows.try_collect().await?;
        let has_more = rows.len() > MOST_LISTED;
        rows.truncate(MOST_LISTED);
        Ok(json!({"rows": rows, "has_more": has_more}))
    })
    .await
}

#[derive(Deserialize)]
struct Search {
    id: String,
}

async fn search(State(console): Shared, Query(Search { id }): Query<Search>) -> Answer {
    answer(console, async move |Console { site, .. }| {
        Ok(find::stories(site, &id).await?.iter().map(told).collect())
    })
    .await
}

#[derive(Deserialize)]
struct Plot {
    read: Wish,
}

async fn plot(State(console): Shared, Json(Plot { read }): Json<Plot>) -> Answer {
    answer(console, async move |Console { site, survey }| {
        let mut kept = survey.lock().await;
        // `Site::scan` hides its pages, and so cannot be stopped among those that hold nothing.
        let pages = || site.store.scan(vec![site.table().prefix().into()]).boxed();
        let begin = || Survey::new(pages(), SystemClock.now());
        let mut survey = kept.take().filter(|_| read != Wish::Anew).unwrap_or_else(begin);
        // A scan that failed cannot go on, so it is not put back.
        survey.advance(read, |item| Sample::of(site.table(), item)).await?;
        Ok(kept.insert(survey).shown())
    })
    .await
}

/// `version` is required: a decision is about the order as the page showed it.
#[derive(Deserialize)]
struct Resolve {
    order: OrderId,
    decision: Decision,
    version: u64,
    reason: String,
}

/// The rulings of `paylatch resolve`. An import, for one, would not wait for a call under way.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Fulfill,
    MarkFulfilled,
    Reject,
}

async fn resolve(State(console): Shared, Json(asked): Json<Resolve>) -> Answer {
    let Resolve { order, decision, version, reason } = asked;
    let ruling = match decision {
        Decision::Fulfill => Ruling::Fulfill,
        Decision::MarkFulfilled => Ruling::MarkFulfilled,
        Decision::Reject => Ruling::Reject,
    };
    answer(console, async move |Console { site, .. }| {
        if is_outdated(site).await? {
            return Err(Failure::new(StatusCode::PRECONDITION_FAILED, OUTDATED));
        }
        Ok(told(&change::resolve(site, &order, ruling, Some(version), &reason).await?))
    })
    .await
}
