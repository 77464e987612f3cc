//! `[sources.<name>]`: one webhook endpoint at one provider.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::url::read_url;
use crate::providers::{self, Kind, Provider};
use crate::rules::ids::{Mode, PaymentId, PaymentKey, SourceName};
use crate::rules::money::{Amount, Currency};
use crate::rules::time::{Time, TimeError};
use crate::secret::SecretRef;
use crate::settings::{ConfigError, Setting};

/// The keys that every provider takes.
const KEYS: &[&str] =
    &["provider", "secrets", "api_key", "api_url", "require_registration", "tolerance", "since"];

pub struct Source {
    pub name: SourceName,
    pub kind: &'static Kind,
    pub provider: Arc<dyn Provider>,
    pub secrets: Vec<SecretRef>,
    pub api_key: SecretRef,
    /// Without a trailing slash.
    pub api_url: String,
    pub require_registration: bool,
    pub tolerance: BTreeMap<Currency, Amount>,
    pub since: Option<Time>,
}

impl Source {
    pub fn payment_key(&self, id: &PaymentId) -> PaymentKey {
        PaymentKey { provider: self.kind.name.into(), id: id.clone() }
    }

    /// How often its provider's objects are listed.
    pub fn beat(&self) -> Duration {
        self.provider.chain().map_or(self.kind.beat, |chain| chain.profile().beat)
    }

    /// The decimal places that a price in `currency` may have here, or `None` if it is unknown.
    pub fn decimals(&self, currency: &Currency) -> Option<u8> {
        decimals(&*self.provider, currency)
    }

    pub(super) fn read(setting: &Setting<'_>, mode: Mode) -> Result<Self, ConfigError> {
        let is_plain = setting.key.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        let name =
            SourceName::new(setting.key).ok().filter(|_| is_plain && setting.key.len() <= 64);
        let name = name.ok_or_else(|| {
            setting
                .error("must be named with 1 to 64 letters, digits, - and _: it becomes a URL path")
        })?;
        let section = setting.section()?;
        let names = providers::ALL.iter().map(|kind| format!("\"{}\"", kind.name));
        let names = names.collect::<Vec<_>>().join(" or ");
        if section.get("provider").is_none() {
            let any_provider = providers::ALL.iter().flat_map(|kind| kind.keys);
            section.allow(&KEYS.iter().chain(any_provider).copied().collect::<Vec<_>>())?;
        }
        let provider = section.require("provider", &format!("provider = {names}"))?;
        let wanted = provider.text()?;
        let kind = providers::ALL.iter().find(|kind| kind.name == wanted);
        let kind = kind.ok_or_else(|| provider.error(format!("must be {names}")))?;
        section.allow(&[KEYS, kind.keys].concat())?;
        let api_url = section.optional("api_url", |url| Ok(read_url(url, mode)?.to_string()))?;
        let provider = (kind.build)(&section, mode)?;
        let tolerance = section.optional("tolerance", |table| read_tolerance(table, &*provider))?;
        Ok(Self {
            name,
            kind,
            secrets: section.require("secrets", "secrets = [\"env:HOOK_SECRET\"]")?.parse_each()?,
            api_key: section.require("api_key", "api_key = \"env:API_KEY\"")?.parse()?,
            api_url: api_url.as_deref().unwrap_or(kind.api_url).trim_end_matches('/').into(),
            provider,
            require_registration: section.optional("require_registration", Setting::flag)?
                == Some(true),
            tolerance: tolerance.unwrap_or_default(),
            since: section.optional("since", read_time)?,
        })
    }
}

fn decimals(provider: &dyn Provider, currency: &Currency) -> Option<u8> {
    match provider.chain() {
        Some(chain) => chain.profile().asset(currency).map(|asset| asset.decimals),
        None => currency.decimals(),
    }
}

fn read_tolerance(
    setting: &Setting<'_>,
    provider: &dyn Provider,
) -> Result<BTreeMap<Currency, Amount>, ConfigError> {
    let read = |entry: Setting<'_>| {
        let known =
            entry.key.parse().ok().filter(|code: &Currency| decimals(provider, code).is_some());
        let allowed = if provider.chain().is_some() {
            "one of this source's assets"
        } else {
            "an ISO 4217 code, USDC or USDT"
        };
        let currency = known.ok_or_else(|| entry.error(format!("must be {allowed}")))?;
        Ok((currency, entry.parse()?))
    };
    setting.section()?.entries().map(read).collect()
}

fn read_time(setting: &Setting<'_>) -> Result<Time, ConfigError> {
    let value = setting.value();
    let text = value.as_datetime().map(ToString::to_string).or(value.as_str().map(String::from));
    text.ok_or(TimeError).and_then(|text| text.parse()).map_err(|error| setting.error(error))
}
