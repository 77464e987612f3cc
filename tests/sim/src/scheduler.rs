//! One thread, many tasks, and a clock that jumps to the next timer.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};

/// Milliseconds since paylatch was installed.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// Far more than the largest scenario needs, so reaching it means a loop without end.
const MAX_POLLS: usize = 5_000_000;

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A lock that is never contended. It is here because the ports must be `Sync`.
#[derive(Default)]
pub struct Shared<T>(Mutex<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0.try_lock().expect("one thread takes the lock once at a time")
    }
}

struct Wakeup {
    task: usize,
    ready: Arc<Shared<VecDeque<usize>>>,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ready.get().push_back(self.task);
    }
}

#[derive(Default)]
pub struct Scheduler {
    now: AtomicI64,
    /// By time, and then in the order in which they were set.
    timers: Shared<BTreeMap<(Millis, usize), Waker>>,
    timers_set: AtomicUsize,
    spawned: Shared<Vec<Task>>,
    alive: AtomicUsize,
}

impl Scheduler {
    pub fn now(&self) -> Millis {
        self.now.load(Relaxed)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.alive.fetch_add(1, Relaxed);
        self.spawned.get().push(Box::pin(task));
    }

    /// Whether the caller is the only task left.
    pub fn is_alone(&self) -> bool {
        self.alive.load(Relaxed) == 1
    }

    pub async fn sleep(&self, span: Millis) {
        self.sleep_until(self.now() + span).await;
    }

    pub async fn sleep_until(&self, at: Millis) {
        let mut is_set = false;
        poll_fn(|context| {
            if self.now() >= at {
                return Poll::Ready(());
            }
            // No future here moves to another task, so its first waker stays good.
            if !std::mem::replace(&mut is_set, true) {
                let place = (at, self.timers_set.fetch_add(1, Relaxed));
                self.timers.get().insert(place, context.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }

    /// Runs the tasks, and says whether they all ended.
    pub fn run(&self) -> bool {
        let ready = Arc::<Shared<VecDeque<usize>>>::default();
        let mut tasks: Vec<Option<(Task, Waker)>> = Vec::new();
        for _ in 0..MAX_POLLS {
            for task in self.spawned.get().drain(..) {
                let waker =
                    Waker::from(Arc::new(Wakeup { task: tasks.len(), ready: ready.clone() }));
                waker.wake_by_ref();
                tasks.push(Some((task, waker)));
            }
            let next = ready.get().pop_front();
            let Some(next) = next else {
                let Some(((at, _), waker)) = self.timers.get().pop_first() else { break };
                self.now.store(at, Relaxed);
                waker.wake();
                continue;
            };
            if let Some((task, waker)) = &mut tasks[next]
                && task.as_mut().poll(&mut Context::from_waker(waker)).is_ready()
            {
                tasks[next] = None;
                self.alive.fetch_sub(1, Relaxed);
            }
        }
        self.alive.load(Relaxed) == 0
    }
}
