//! `paylatch check`: validates a configuration without reading any secret.

use std::path::Path;

use paylatch_core::config::{Config, Target};

pub fn run(file: &Path) -> anyhow::Result<()> {
    let config = Config::load(file)?;
    println!("{} is valid, in {} mode", file.display(), config.mode);
    for source in config.sources.values() {
        let forward =
            source.forward.as_ref().map(|target| format!(", forwarded to {}", shown(target)));
        let recovery =
            if source.api_key.is_some() { "" } else { "; a lost webhook is not recovered" };
        let (name, kind) = (&source.name, source.kind.name);
        println!("  POST /webhooks/{name}: {kind}{}{recovery}", forward.unwrap_or_default());
    }
    if let Some(fulfill) = &config.fulfill {
        let on_doubt = if fulfill.idempotent { "retried" } else { "held for an operator" };
        println!("  fulfill: {}; a call with an unknown outcome is {on_doubt}", shown(fulfill));
    }
    println!("  notify: {}", config.notify.as_ref().map_or("nobody".into(), shown));
    println!("  orders API: {}", if config.api_tokens.is_empty() { "closed" } else { "open" });
    Ok(())
}

/// A URL's query may hold a token.
fn shown(target: &Target) -> String {
    target.destination.address().split('?').take(1).collect()
}
