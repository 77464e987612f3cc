//! The configuration file, checked in full before anything runs.

mod source;
mod target;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub use source::Source;
pub use target::{Destination, FUNCTION_TIMEOUT, Target};

use crate::rules::ids::{Mode, SourceName};
use crate::secret::SecretRef;
use crate::settings::{ConfigError, Section, Setting, read_toml};

pub struct Config {
    pub mode: Mode,
    pub sources: BTreeMap<SourceName, Source>,
    /// Absent only if no source carries payments.
    pub fulfill: Option<Target>,
    pub notify: Option<Target>,
    /// Empty when the orders API is closed.
    pub api_tokens: Vec<SecretRef>,
    /// The file itself, which holds references to secrets and never their values.
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {} as UTF-8 text", .0.display())]
    Unreadable(PathBuf, #[source] std::io::Error),
    #[error("{}", .0.display())]
    Invalid(PathBuf, #[source] ConfigError),
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let text =
            std::fs::read_to_string(path).map_err(|e| LoadError::Unreadable(path.into(), e))?;
        text.parse().map_err(|error| LoadError::Invalid(path.into(), error))
    }

    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.values().find(|source| source.name.as_str() == name)
    }

    /// Every target: `[fulfill]`, `[notify]` and each source's `forward`.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        let forwards = self.sources.values().flat_map(|source| &source.forward);
        self.fulfill.iter().chain(&self.notify).chain(forwards)
    }

    /// Every secret that it refers to.
    pub fn secret_refs(&self) -> impl Iterator<Item = &SecretRef> {
        let sources = self.sources.values().flat_map(|s| s.secrets.iter().chain(&s.api_key));
        sources.chain(self.targets().filter_map(Target::secret)).chain(&self.api_tokens)
    }

    fn read(top: Section<'_>, text: &str) -> Result<Self, ConfigError> {
        top.allow(&["mode", "sources", "fulfill", "notify", "api"])?;
        let mode =
            top.require("mode", "mode = \"test\" or mode = \"live\" above the first table")?;
        let mode = mode.choice(&[("test", Mode::Test), ("live", Mode::Live)])?;
        let listed =
            top.require("sources", "a [sources.<name>] table for each webhook endpoint")?;
        let mut sources = BTreeMap::new();
        for setting in listed.section()?.entries() {
            let source = Source::read(&setting, mode)?;
            let chain = |source: &Source| source.provider.chain().map(|chain| chain.profile().name);
            if chain(&source).is_some()
                && sources.values().any(|other| chain(other) == chain(&source))
            {
                return Err(setting.error(
                    "watches the same chain as another source; list all its assets in one",
                ));
            }
            sources.insert(source.name.clone(), source);
        }
        if sources.is_empty() {
            return Err(listed.error("is empty; add a [sources.<name>] table"));
        }
        if sources.values().any(|source| source.kind.needs.carries_payments()) {
            top.require("fulfill", "a [fulfill] table that says how to call the shop")?;
        }
        let fulfill =
            top.optional("fulfill", |table| Target::read_fulfill(&table.section()?, mode))?;
        let notify =
            top.optional("notify", |table| Target::read_notify(&table.section()?, mode))?;
        keep_apart(fulfill.as_ref(), notify.as_ref(), top.get("notify"))?;
        for (setting, source) in listed
            .section()?
            .entries()
            .filter_map(|s| Some((s.clone(), sources.get(&s.key.parse().ok()?)?)))
        {
            keep_apart(
                fulfill.as_ref(),
                source.forward.as_ref(),
                setting.section()?.get("forward"),
            )?;
        }
        let api_tokens = top.optional("api", |api| {
            let api = api.section()?;
            api.allow(&["tokens"])?;
            api.require("tokens", "tokens = [\"env:API_TOKEN\"]")?.parse_each()
        })?;
        let api_tokens = api_tokens.unwrap_or_default();
        Ok(Self { mode, sources, fulfill, notify, api_tokens, text: text.into() })
    }
}

/// `[fulfill]` must get nothing but fulfilments.
fn keep_apart(
    fulfill: Option<&Target>,
    other: Option<&Target>,
    setting: Option<Setting<'_>>,
) -> Result<(), ConfigError> {
    match (fulfill, other, setting) {
        (Some(a), Some(b), Some(setting)) if a.destination.address() == b.destination.address() => {
            Err(setting.error(
                "must not be the same target as [fulfill], which may ship on every request; \
             give it a path, function or queue of its own",
            ))
        }
        _ => Ok(()),
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        read_toml(text, |top| Self::read(top, text))
    }
}
