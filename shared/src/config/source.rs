//! `[sources.<name>]`: one webhook endpoint at one provider.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Target;

use crate::providers::chain::AddressError;
use crate::providers::{self, Kind, Need, Provider};
use crate::rules::ids::{Address, Mode, PaymentId, PaymentKey, SourceName};
use crate::rules::money::{Amount, Currency};
use crate::rules::time::{Time, TimeError};
use crate::secret::SecretRef;
use crate::settings::{ConfigError, Section, Setting, read_url};

/// The keys of every source that carries payments.
const PAYMENT_KEYS: &[&str] = &["require_registration", "tolerance"];

pub struct Source {
    pub name: SourceName,
    pub kind: &'static Kind,
    pub provider: Arc<dyn Provider>,
    pub secrets: Vec<SecretRef>,
    pub api_key: Option<SecretRef>,
    /// Without a trailing slash.
    pub api_url: String,
    pub require_registration: bool,
    pub tolerance: BTreeMap<Currency, Amount>,
    pub since: Option<Time>,
    /// Where its events are passed on to.
    pub forward: Option<Target>,
}

impl Source {
    pub fn payment_key(&self, id: &PaymentId) -> PaymentKey {
        PaymentKey {
            provider: self.provider.namespace().unwrap_or(self.kind.name).into(),
            id: id.clone(),
        }
    }

    /// Checks an address on its chain, or an account number at its bank, and says under which name
    /// that is bound. `None` if it has neither.
    pub fn address(&self, text: &str) -> Option<(&'static str, Result<Address, AddressError>)> {
        match self.provider.chain() {
            Some(chain) => Some((chain.profile().name, chain.address(text))),
            None => Some((self.kind.name, self.provider.account_number(text)?)),
        }
    }

    /// How often its provider's objects are listed.
    pub fn beat(&self) -> Duration {
        self.provider.chain().map_or(self.kind.beat, |chain| chain.profile().beat)
    }

    /// The decimal places that a price in `currency` may have here, or `None` if it is unknown.
    pub fn decimals(&self, currency: &Currency) -> Option<u8> {
        decimals(&*self.provider, currency).filter(|_| self.kind.needs.carries_payments())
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
        let kind = read_kind(&section)?;
        section.allow(&keys_of(kind))?;
        let api_url = section.optional("api_url", |url| Ok(read_url(url, mode)?.to_string()))?;
        let provider = (kind.build)(&section, mode)?;
        let tolerance = section.optional("tolerance", |table| read_tolerance(table, &*provider))?;
        Ok(Self {
            name,
            kind,
            secrets: needed(
                &section,
                kind.needs.secrets,
                "secrets",
                "secrets = [\"env:HOOK_SECRET\"]",
            )?
            .map(|list| list.parse_each())
            .transpose()?
            .unwrap_or_default(),
            api_key: needed(&section, kind.needs.api_key, "api_key", "api_key = \"env:API_KEY\"")?
                .map(|key| key.parse())
                .transpose()?,
            forward: needed(
                &section,
                kind.needs.forward,
                "forward",
                "a [sources.<name>.forward] table that says where its events go",
            )?
            .map(|table| Target::read_notify(&table.section()?, mode))
            .transpose()?,
            api_url: api_url.as_deref().unwrap_or(kind.api_url).trim_end_matches('/').into(),
            provider,
            require_registration: section.optional("require_registration", Setting::flag)?
                == Some(true),
            tolerance: tolerance.unwrap_or_default(),
            since: section.optional("since", read_time)?,
        })
    }
}

fn read_kind(section: &Section<'_>) -> Result<&'static Kind, ConfigError> {
    let names = providers::ALL.iter().map(|kind| format!("\"{}\"", kind.name));
    let names = names.collect::<Vec<_>>().join(" or ");
    if section.get("provider").is_none() {
        let mut listed = BTreeSet::new();
        let any_providers =
            providers::ALL.iter().flat_map(keys_of).filter(|key| listed.insert(*key));
        section.allow(&any_providers.collect::<Vec<_>>())?;
    }
    let provider = section.require("provider", &format!("provider = {names}"))?;
    let wanted = provider.text()?;
    let kind = providers::ALL.iter().find(|kind| kind.name == wanted);
    kind.ok_or_else(|| provider.error(format!("must be {names}")))
}

/// A key that would have no effect is not one of them.
fn keys_of(kind: &Kind) -> Vec<&'static str> {
    let mut keys = vec!["provider", "secrets"];
    keys.extend(["api_key", "api_url"].iter().filter(|_| kind.needs.api_key != Need::Unused));
    keys.extend(PAYMENT_KEYS.iter().filter(|_| kind.needs.carries_payments()));
    keys.push("since");
    keys.extend(["forward"].iter().filter(|_| kind.needs.forward != Need::Unused));
    keys.extend(kind.keys);
    keys
}

fn needed<'a>(
    section: &Section<'a>,
    need: Need,
    key: &str,
    fix: &str,
) -> Result<Option<Setting<'a>>, ConfigError> {
    if need == Need::Required { section.require(key, fix).map(Some) } else { Ok(section.get(key)) }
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
