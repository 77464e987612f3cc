//! One JSON object per line.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// Libraries are heard only when they warn: below that, they log whole requests.
pub fn init(writer: impl for<'w> MakeWriter<'w> + Send + Sync + 'static) {
    let format = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    let levels = Targets::new().with_target("paylatch", Level::INFO).with_default(Level::WARN);
    tracing_subscriber::registry()
        .with(format.with_target(false).with_writer(writer))
        // The embedded table warns of every failed condition, and so of every duplicate.
        .with(levels.with_target("dynoxide", Level::ERROR))
        .init();
}
