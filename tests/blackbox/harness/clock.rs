//! A clock that a test can move forward.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use paylatch_core::local::SystemClock;
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::Time;

/// It stands still otherwise, so that a busy machine lapses no lease and makes nothing stale.
pub struct TestClock(Mutex<Time>);

impl Default for TestClock {
    fn default() -> Self {
        Self(Mutex::new(Time::from_seconds(SystemClock.now().seconds())))
    }
}

impl TestClock {
    pub fn set(&self, now: Time) {
        *self.0.lock().unwrap() = now;
    }

    pub fn advance(&self, span: Duration) {
        let mut now = self.0.lock().unwrap();
        *now = *now + span;
    }
}

#[async_trait]
impl Clock for TestClock {
    fn now(&self) -> Time {
        *self.0.lock().unwrap()
    }

    async fn sleep(&self, span: Duration) {
        SystemClock.sleep(span).await;
    }

    fn random(&self) -> u64 {
        SystemClock.random()
    }
}
