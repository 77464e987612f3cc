//! The library behind paylatch, which receives payment webhooks and has a shop fulfil each paid
//! order once.
//!
//! To run it inside your own program, implement [`embed::Shop`] and hand requests to an
//! [`embed::Embedded`]. `examples/in_process.rs` goes on from here to a shipment.
//!
//! ```
//! use paylatch_core::embed::{Embedded, Fulfilment, Shop, Unfulfilled};
//!
//! struct Warehouse;
//!
//! impl Shop for Warehouse {
//!     const IDEMPOTENT: bool = false;
//!
//!     async fn fulfill(&self, paid: Fulfilment) -> Result<(), Unfulfilled> {
//!         println!("shipping {}", paid.order_id);
//!         Ok(())
//!     }
//! }
//!
//! // The usual configuration, less `[fulfill]`.
//! const CONFIG: &str = r#"
//!     mode = "test"
//!     [sources.card]
//!     provider = "stripe"
//!     secrets = ["env:HOOK_SECRET"]
//!     api_key = "env:STRIPE_KEY"
//!     order_from = "metadata.order_id"
//! "#;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let secrets = [("env:HOOK_SECRET", "whsec_for_this_example")];
//! let paylatch = Embedded::in_memory(CONFIG, &secrets, Warehouse).await?;
//!
//! let unsigned = http::Request::post("/webhooks/card").body(r#"{"id": "evt_1"}"#)?;
//! assert_eq!(paylatch.handle(unsigned).await.status(), 400);
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Fulfil in your own process | [`embed`] |
//! | Bring your own store, secrets or HTTP client | [`ports`] |
//! | Use DynamoDB, Parameter Store and HTTPS | `adapters`, behind the `aws` feature |
//! | Run ingest, the worker and the reconciler apart | [`pipeline`] |
//!
//! What these pages do not show is public only for the `paylatch` command, and may change freely.
//!
//! Dependencies point one way: [`rules`] ← `providers` ← [`config`] ← [`pipeline`] ← `adapters`
//! and [`embed`].
//! The pipeline reaches the outside only through the traits in [`ports`], so the same code runs on
//! AWS, in the local server and in the simulator.

#[cfg(feature = "aws")]
pub mod adapters;
pub mod config;
pub mod embed;
pub mod local;
pub mod pipeline;
pub mod ports;
#[doc(hidden)]
pub mod providers;
#[doc(hidden)]
pub mod rfc3339;
pub mod rules;
pub mod secret;
#[doc(hidden)]
pub mod settings;
