//! The guards of `paylatch console`. The page itself is tested in a browser, in `tests/console`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response};
use paylatch::dev::{Outside, Server};
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::shop::{Answer, FULFILL, Kind};
use paylatch::standin::{Client, MemoryVault, Shop, StableOps};
use paylatch_core::local::SystemClock;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{SECRETS, Setup, UrlsOnly, until};

const API: [(Method, &str); 5] = [
    (Method::GET, "/api/status"),
    (Method::GET, "/api/attention"),
    (Method::GET, "/api/find?id=order-1"),
    (Method::POST, "/api/plot"),
    (Method::POST, "/api/resolve"),
];

/// The command, on the data of a running local server.
struct Console {
    origin: String,
    token: String,
    stableops: StableOps,
    shop: Shop,
    server: Server,
    child: Child,
    home: TempDir,
}

async fn serve(setup: Setup, stableops: &StableOps, shop: &Shop, home: &TempDir) -> Server {
    let vault = Arc::new(MemoryVault::default());
    SECRETS.iter().for_each(|(name, value)| vault.set(&format!("env:{name}"), value));
    let config = setup.toml(stableops, shop).parse().unwrap();
    let outside = Outside { vault, invoker: Arc::new(UrlsOnly) };
    Server::start(config, outside, Some(home.path()), ANY_LOOPBACK_PORT, None).await.unwrap()
}

impl Console {
    async fn start() -> Self {
        let (clock, home) = (Arc::new(SystemClock), TempDir::new().unwrap());
        let stableops = StableOps::start(ANY_LOOPBACK_PORT, clock.clone()).await.unwrap();
        let shop = Shop::start(ANY_LOOPBACK_PORT, Kind::Plain, clock).await.unwrap();
        let server = serve(Setup::default(), &stableops, &shop, &home).await;
        let mut child = Command::new(env!("CARGO_BIN_EXE_paylatch"))
            .args(["console", "--json", "--data"])
            .arg(home.path())
            .env_clear()
            .envs([("AWS_EC2_METADATA_DISABLED", "true"), ("USER", "on-call")])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let printed = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let read = || printed.take_while(|line| line != "}").collect::<String>() + "}";
        let printed = tokio::task::spawn_blocking(read).await.unwrap();
        let printed: Value = serde_json::from_str(&printed).unwrap();
        let (origin, token) = printed["url"].as_str().unwrap().split_once("/#token=").unwrap();
        Self { origin: origin.into(), token: token.into(), stableops, shop, server, child, home }
    }

    async fn send(
        &self,
        (method, path): (Method, &str),
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Response<Bytes> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = request.header("content-type", "application/json").body(body.into());
        Client::default().send(request.unwrap()).await.unwrap()
    }

    /// As the console's own page would, with `secret` as its token or session.
    async fn ask(&self, call: (Method, &str), secret: &str, body: &Value) -> (u16, Value) {
        let bearer = format!("Bearer {secret}");
        let headers = [("origin", self.origin.as_str()), ("authorization", &bearer)];
        let answer = self.send(call, &headers, body).await;
        (answer.status().as_u16(), serde_json::from_slice(answer.body()).unwrap_or_default())
    }

    async fn exchange(&self, token: &str) -> (u16, Value) {
        self.ask((Method::POST, "/session"), token, &Value::Null).await
    }

    async fn session(&self) -> String {
        self.exchange(&self.token).await.1["session"].as_str().unwrap().into()
    }

    /// Has the shop refuse order-1, and returns a valid request to fulfil it all the same.
    async fn hold(&self, session: &str) -> Value {
        self.shop.script(FULFILL, [Answer::status(422).body(r#"{"reject": "no stock"}"#)]);
        let url = format!("http://{}/webhooks/usdc", self.server.address);
        Client::default().deliver(&url, &self.stableops.paid("order-1", "25.00")).await.unwrap();
        for _ in 0..600 {
            let order = self.order(session).await;
            if order["status"] == "held" {
                let (version, reason) = (&order["version"], "restocked");
                return json!({"order": "order-1", "decision": "fulfill", "version": version, "reason": reason});
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        panic!("the order was never held");
    }

    async fn order(&self, session: &str) -> Value {
        self.ask((Method::GET, "/api/find?id=order-1"), session, &Value::Null).await.1[0].clone()
    }

    async fn resolve(&self, session: &str, request: &Value) -> u16 {
        self.ask((Method::POST, "/api/resolve"), session, request).await.0
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

#[tokio::test]
async fn the_link_is_on_loopback_and_works_once() {
    let (console, other) = tokio::join!(Console::start(), Console::start());
    // The link is made of the address that the socket reports.
    assert!(console.origin.starts_with("http://127.0.0.1:"), "{}", console.origin);
    for wrong in ["", &console.token[1..], &format!("{}0", console.token), &other.token] {
        assert_eq!(console.exchange(wrong).await.0, 401, "{wrong}");
    }
    let rivals = futures::future::join_all([(); 8].map(|()| console.exchange(&console.token)));
    let mut statuses: Vec<u16> = rivals.await.into_iter().map(|(status, _)| status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 401, 401, 401, 401, 401, 401, 401]);
}

#[tokio::test]
async fn nothing_but_the_shell_is_served_without_the_session() {
    let console = Console::start().await;
    let session = console.session().await;
    for call in API.into_iter().chain([(Method::GET, "/paylatch.sqlite")]) {
        let bare = console.send(call.clone(), &[("origin", &console.origin)], &Value::Null).await;
        assert_eq!(bare.status(), 401, "{call:?}");
        for wrong in ["", &console.token, &session[1..]] {
            assert_eq!(console.ask(call.clone(), wrong, &Value::Null).await.0, 401, "{call:?}");
        }
        assert_ne!(console.ask(call.clone(), &session, &Value::Null).await.0, 401, "{call:?}");
    }
    let shell = console.send((Method::GET, "/"), &[], &Value::Null).await;
    assert_eq!((shell.status().as_u16(), &shell.body()[..]), (200, SHELL));
}

const SHELL: &[u8] = include_bytes!("../../cli/src/ops/console/page/index.html");

#[tokio::test]
async fn another_host_name_is_refused() {
    let console = Console::start().await;
    let bearer = format!("Bearer {}", console.session().await);
    let port = console.origin.rsplit(':').next().unwrap();
    for host in [&format!("rebound.test:{port}"), &format!("127.0.0.1.test:{port}"), "127.0.0.1"] {
        for path in ["/", "/api/status"] {
            let headers = [("host", host), ("authorization", &bearer)];
            let answer = console.send((Method::GET, path), &headers, &Value::Null).await;
            assert_eq!(answer.status(), 403, "{host}{path}");
        }
    }
}

#[tokio::test]
async fn another_page_is_refused_and_cannot_spend_the_link() {
    let console = Console::start().await;
    let neighbour = format!("http://{}", console.server.address);
    let refuses = async |call: (Method, &str), secret: &str| {
        let bearer = format!("Bearer {secret}");
        for origin in [&neighbour, "null", &format!("{}0", console.origin)] {
            let headers = [("origin", origin), ("authorization", &bearer)];
            let answer = console.send(call.clone(), &headers, &Value::Null).await;
            assert_eq!(answer.status(), 403, "{call:?} from {origin}");
        }
        let unnamed = console.send(call.clone(), &[("authorization", &bearer)], &Value::Null).await;
        assert_eq!(unnamed.status(), if call.0 == Method::GET { 200 } else { 403 }, "{call:?}");
    };
    refuses((Method::POST, "/session"), &console.token).await;
    let session = console.session().await;
    for call in API {
        refuses(call, &session).await;
    }
}

#[tokio::test]
async fn every_answer_forbids_inline_script_caching_and_framing() {
    let console = Console::start().await;
    let bearer = format!("Bearer {}", console.token);
    let own = [("origin", console.origin.as_str()), ("authorization", &bearer)];
    let calls: [(_, &[_], _); 4] = [
        ((Method::GET, "/"), &[], 200),
        ((Method::POST, "/session"), &own, 200),
        ((Method::GET, "/api/status"), &[], 401),
        ((Method::POST, "/api/resolve"), &[], 403),
    ];
    for (call, headers, status) in calls {
        let answer = console.send(call, headers, &Value::Null).await;
        assert_eq!(answer.status(), status);
        let header = |name| answer.headers().get(name).map_or("", |it| it.to_str().unwrap());
        let policy: Vec<&str> = header("content-security-policy").split("; ").collect();
        for rule in ["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"] {
            assert!(policy.contains(&rule), "{policy:?}");
        }
        assert_eq!([header("cache-control"), header("x-frame-options")], ["no-store", "DENY"]);
        assert_eq!([header("set-cookie"), header("access-control-allow-origin")], ["", ""]);
    }
}

#[tokio::test]
async fn a_decision_takes_a_reason_and_the_version_shown_and_ships_once() {
    let console = Console::start().await;
    let session = console.session().await;
    let valid = console.hold(&session).await;
    let faults = [
        ("reason", json!(" "), 400),
        ("version", json!(1), 409),
        ("version", Value::Null, 422),
        ("decision", json!("import"), 422),
        ("order", json!("order-2"), 404),
    ];
    for (field, value, status) in faults {
        let mut request = valid.clone();
        request[field] = value;
        assert_eq!(console.resolve(&session, &request).await, status, "{request}");
    }
    assert_eq!(console.order(&session).await["status"], "held");
    assert_eq!(console.resolve(&session, &valid).await, 200);
    assert_eq!(console.resolve(&session, &valid).await, 409);
    until(|| !console.shop.shipments().is_empty()).await;
    assert_eq!(console.shop.shipments(), ["order-1"]);
    let timeline = console.order(&session).await["timeline"].to_string();
    assert!(timeline.contains("on-call released it: restocked"), "{timeline}");
}

#[tokio::test]
async fn nothing_is_decided_by_a_configuration_that_was_replaced() {
    let console = Console::start().await;
    let session = console.session().await;
    let valid = console.hold(&session).await;
    let setup = Setup { shop: Kind::Plain, ..Setup::default() };
    let _next = serve(setup, &console.stableops, &console.shop, &console.home).await;
    assert_eq!(console.resolve(&session, &valid).await, 412);
    assert_eq!(console.order(&session).await["status"], "held");
}
