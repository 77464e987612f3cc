//! What the functions log, kept apart for each test. A test's runtime has one thread.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Once;

use paylatch_core::adapters::logging;

thread_local! {
    static LINES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThisThread;

impl Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LINES.with_borrow_mut(|lines| lines.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts this thread's log afresh.
pub fn capture() {
    static INIT: Once = Once::new();
    INIT.call_once(|| logging::init(|| ThisThread));
    LINES.take();
}

pub fn captured() -> String {
    LINES.with_borrow(|lines| String::from_utf8_lossy(lines).into())
}
