//! `paylatch check`: validates a configuration without reading any secret.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use paylatch_core::config::{Config, Source, Target};
use paylatch_core::pipeline::{MIN_TOKEN_CHARS, signing_key};
use paylatch_core::secret::{Secret, SecretRef};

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

pub fn source<'a>(config: &'a Config, name: &str) -> anyhow::Result<&'a Source> {
    config.source(name).with_context(|| {
        let names: Vec<&str> = config.sources.keys().map(|name| name.as_str()).collect();
        format!("there is no source {name}; use one of {}", names.join(", "))
    })
}

/// Refuses a secret that could never work where `config` uses it.
pub fn form(config: &Config, name: &SecretRef, secret: &Secret) -> anyhow::Result<()> {
    if config.targets().filter_map(Target::secret).any(|used| used == name) {
        signing_key(secret).map_err(|error| anyhow!("secret {name} {error}"))?;
    }
    ensure!(
        !config.api_tokens.contains(name) || secret.expose().len() >= MIN_TOKEN_CHARS,
        "API token {name} must have {MIN_TOKEN_CHARS} characters or more; try: openssl rand -hex 32"
    );
    Ok(())
}

/// A URL's query may hold a token.
fn shown(target: &Target) -> String {
    target.destination.address().split('?').take(1).collect()
}
