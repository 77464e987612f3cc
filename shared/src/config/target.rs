//! `[fulfill]` and `[notify]`: where messages to the shop go.

use std::time::Duration;

use http::Uri;

use crate::rules::ids::Mode;
use crate::secret::SecretRef;
use crate::settings::{ConfigError, Section, Setting, read_url};

const KEYS: &[&str] = &["url", "lambda", "queue", "secret", "timeout", "concurrency"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// What the template gives the worker and the reconciler.
pub const FUNCTION_TIMEOUT: Duration = Duration::from_secs(90);
/// A call and its lease must fit in [`FUNCTION_TIMEOUT`].
const MAX_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_CONCURRENCY: u32 = 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Url {
        url: Uri,
        secret: SecretRef,
    },
    /// A function's ARN.
    Lambda(String),
    /// An SQS queue's URL.
    Queue(String),
}

impl Destination {
    pub fn address(&self) -> String {
        match self {
            Self::Url { url, .. } => url.to_string(),
            Self::Lambda(address) | Self::Queue(address) => address.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub destination: Destination,
    /// Whether it ignores a repeat of the same key.
    pub idempotent: bool,
    pub timeout: Duration,
    /// The most calls that one process has under way.
    pub concurrency: u32,
}

impl Target {
    pub fn secret(&self) -> Option<&SecretRef> {
        match &self.destination {
            Destination::Url { secret, .. } => Some(secret),
            Destination::Lambda(_) | Destination::Queue(_) => None,
        }
    }

    pub(super) fn read_fulfill(section: &Section<'_>, mode: Mode) -> Result<Self, ConfigError> {
        section.allow(&[KEYS, &["idempotent"]].concat())?;
        let target = Self::read(section, mode)?;
        let fix = "idempotent = true if the shop ignores a repeat of the same key, else false";
        let setting = section.require("idempotent", fix)?;
        let idempotent = setting.flag()?;
        if !idempotent && matches!(target.destination, Destination::Queue(_)) {
            return Err(setting.error("must be true for a queue: SQS may deliver a message twice"));
        }
        Ok(Self { idempotent, ..target })
    }

    pub(super) fn read_notify(section: &Section<'_>, mode: Mode) -> Result<Self, ConfigError> {
        section.allow(KEYS)?;
        Self::read(section, mode)
    }

    fn read(section: &Section<'_>, mode: Mode) -> Result<Self, ConfigError> {
        let concurrency = section.optional("concurrency", |n| n.number(1, 1000))?;
        Ok(Self {
            destination: read_destination(section, mode)?,
            idempotent: true,
            timeout: section.optional("timeout", read_timeout)?.unwrap_or(DEFAULT_TIMEOUT),
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
        })
    }
}

fn read_destination(section: &Section<'_>, mode: Mode) -> Result<Destination, ConfigError> {
    let mut given = ["url", "lambda", "queue"].into_iter().filter_map(|key| section.get(key));
    let missing = || section.error("this table names no target; add url, lambda or queue".into());
    let setting = given.next().ok_or_else(missing)?;
    if let Some(second) = given.next() {
        return Err(second.error(format!("cannot stand beside `{}`; keep one", setting.key)));
    }
    if setting.key == "url" {
        let url = read_url(&setting, mode)?;
        let secret = section.require("secret", "secret = \"env:SHOP_SECRET\" to sign the calls")?;
        return Ok(Destination::Url { url, secret: secret.parse()? });
    }
    if let Some(secret) = section.get("secret") {
        return Err(secret.error("is for `url` only; remove it"));
    }
    if setting.key == "queue" {
        return Ok(Destination::Queue(read_url(&setting, mode)?.to_string()));
    }
    let arn = setting.text()?;
    match arn.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "lambda", _, _, "function", _, ..] => Ok(Destination::Lambda(arn.into())),
        _ => {
            Err(setting.error("must be an ARN: arn:aws:lambda:<region>:<account>:function:<name>"))
        }
    }
}

fn read_timeout(setting: &Setting<'_>) -> Result<Duration, ConfigError> {
    let span = setting.value().as_str().and_then(|text| text.parse::<jiff::SignedDuration>().ok());
    span.and_then(|span| Duration::try_from(span).ok())
        .filter(|span| !span.is_zero() && *span <= MAX_TIMEOUT)
        .ok_or_else(|| {
            setting.error("must be a duration of at most 60 s, such as \"10s\" or \"500ms\"")
        })
}
