//! Chaingateway's REST API, as its specification of October 2024 has it.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::{Value, json};

use super::node::{Node, Notification, uuid};
use super::{API_KEY, Service};
use crate::standin::lock;

const PER_PAGE: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ListOrder {
    #[default]
    NewestFirst,
    OldestFirst,
    /// The same from one request to the next, as a database's order by a random id is.
    Shuffled,
}

/// A body, or an error's status and message.
type Answer = Result<String, (u16, &'static str)>;

pub fn routes(service: Arc<Mutex<Service>>) -> Router {
    Router::new().fallback(answer).with_state(service)
}

async fn answer(
    State(service): State<Arc<Mutex<Service>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let Service { nodes, order, requests, hook } = &mut *lock(&service);
    requests.push(uri.to_string());
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let path: Vec<&str> = uri.path().split('/').skip(1).collect();
    let answer = if let Some(status) = hook.as_mut().and_then(|hook| hook(uri.path())) {
        Err((status, "Server Error"))
    } else if header(AUTHORIZATION.as_str()) != Some(&format!("Bearer {API_KEY}")) {
        Err((401, "Unauthenticated."))
    } else {
        let (chain, network) = (path[0], header("x-network").unwrap_or("mainnet"));
        let node = nodes.entry((chain.into(), network.into())).or_default();
        let page = uri.query().and_then(|query| query.strip_prefix("page=")?.parse().ok());
        Call { node, chain, network, order: *order, page: page.unwrap_or(1) }
            .route(&method, &path[1..])
    };
    let (status, body) = match answer {
        Ok(body) => (200, body),
        Err((401, message)) => (401, json!({ "message": message }).to_string()),
        Err((status, message)) => {
            let body = json!({ "status": status, "ok": false, "message": message, "errors": [] });
            (status, body.to_string())
        }
    };
    let status = StatusCode::from_u16(status).expect("a scripted status is valid");
    (status, [(CONTENT_TYPE, "application/json")], body).into_response()
}

fn success(data: impl std::fmt::Display) -> String {
    format!(r#"{{"status":200,"ok":true,"message":"Successfully fetched","data":{data}}}"#)
}

struct Call<'a> {
    node: &'a mut Node,
    chain: &'a str,
    network: &'a str,
    order: ListOrder,
    page: usize,
}

impl Call<'_> {
    fn route(mut self, method: &Method, path: &[&str]) -> Answer {
        let tokens = match self.chain {
            "tron" => "trc20",
            "bsc" => "bep20",
            _ => "erc20",
        };
        match (method.as_str(), path) {
            ("GET", ["blocks", "number"]) if self.chain == "tron" => {
                Ok(success(json!({ "blocknumber": self.node.height() })))
            }
            ("GET", ["blocks", "number"]) => Ok(success(self.node.height())),
            ("GET", ["blocks", number]) => {
                let block = number.parse().ok().and_then(|n| self.node.block(self.chain, n));
                block.map(success).ok_or((422, "block not found"))
            }
            ("GET", ["transactions", id, view @ ..]) => {
                let unknown = match self.chain {
                    "bitcoin" => "No such mempool or blockchain transaction.",
                    _ => "transaction not found",
                };
                self.node.transaction(id, view).map(success).ok_or((422, unknown))
            }
            ("GET", ["balances", address]) if self.chain != "bitcoin" => {
                Ok(self.balance(address, None))
            }
            ("GET", ["balances", address, standard, contract]) if *standard == tokens => {
                Ok(self.balance(address, Some(contract)))
            }
            ("GET", ["webhooks"]) => Ok(self.subscriptions()),
            ("GET", ["webhooks", "notifications"]) => Ok(self.list(|_| true)),
            ("GET", ["webhooks", "notifications", "failed"]) => Ok(self.list(|row| row.has_failed)),
            ("POST", ["webhooks", "notifications", id, "retry"]) => self.retry(id),
            _ => Err((404, "Not Found")),
        }
    }

    fn balance(&self, address: &str, contract: Option<&str>) -> String {
        let known = self.node.balances.get(&(address.into(), contract.map(Into::into)));
        let amount = known.map_or("0", String::as_str);
        success(if self.chain == "tron" { json!({ "balance": amount }) } else { json!(amount) })
    }

    fn subscriptions(&self) -> String {
        let one = |(id, (address, is_active)): (usize, &(String, bool))| {
            json!({
                "id": uuid(id), "url": "https://shop.example/webhooks/chain", "from": null,
                "to": address, "contractaddress": null, "token_id": null, "type": null,
                "blockchain": self.chain, "network": self.network, "is_active": is_active,
                "created_at": "2026-09-01T09:04:10.000000Z", "updated_at": "2026-09-01T09:04:10.000000Z",
            })
        };
        let all: Vec<Value> = self.node.subscriptions.iter().enumerate().map(one).collect();
        success(json!({ "ipns": all }))
    }

    fn list(&self, is_wanted: fn(&Notification) -> bool) -> String {
        let all = self.node.notifications.iter().enumerate();
        let mut rows: Vec<_> = all.filter(|(_, row)| is_wanted(row)).collect();
        match self.order {
            ListOrder::NewestFirst => rows.reverse(),
            ListOrder::OldestFirst => {}
            ListOrder::Shuffled => {
                rows.sort_by_key(|(at, _)| (*at as u32).wrapping_mul(0x9e37_79b9))
            }
        }
        let shown = rows.iter().skip(self.page.saturating_sub(1) * PER_PAGE).take(PER_PAGE);
        let data: Vec<Value> = shown.map(|(_, row)| self.row(row)).collect();
        let last_page = rows.len().div_ceil(PER_PAGE).max(1);
        // The provider's links lead to its internal hosts, so this one leads nowhere.
        let next = (self.page < last_page)
            .then(|| format!("http://internal.invalid/?page={}", self.page + 1));
        let page = json!({
            "status": 200, "ok": true, "message": "Successfully fetched", "current_page": self.page,
            "last_page": last_page, "per_page": PER_PAGE, "total": rows.len(),
            "next_page_url": next, "data": data,
        });
        page.to_string()
    }

    fn row(&self, notification: &Notification) -> Value {
        let mut row = notification.body.clone();
        row["status"] = json!(if notification.has_failed { "failed" } else { "success" });
        row["success"] = json!(!notification.has_failed);
        (row["network"], row["blockchain"]) = (json!(self.network), json!(self.chain));
        row["created_at"] = json!(format!("{}.000000Z", &notification.at.to_string()[..19]));
        row
    }

    /// A notification leaves the failed list as soon as its retry starts.
    fn retry(&mut self, id: &str) -> Answer {
        let mut rows = self.node.notifications.iter_mut();
        let row = rows.find(|row| row.has_failed && row.body["id"] == id);
        let row = row.ok_or((422, "notification not found"))?;
        row.has_failed = false;
        self.node.resent.push(row.body.clone());
        Ok(success("[]"))
    }
}
