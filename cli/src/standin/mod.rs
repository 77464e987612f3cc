//! Stand-ins for the world around paylatch, for the demo and the tests. They speak the real wire
//! formats over real sockets.

pub mod chaingateway;
mod http;
pub mod shop;
pub mod stableops;
pub mod stripe;
mod vault;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::chaingateway::Chaingateway;
pub use self::http::{Client, Serving, Webhook};
pub use self::shop::Shop;
pub use self::stableops::StableOps;
pub use self::vault::MemoryVault;

/// A panic elsewhere is already being reported, and must not be buried under more.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
