//! Secrets, and the references to them that a configuration holds in their place.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// A non-empty secret that no log can show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    /// Drops the white space that editors and `echo` add. `None` if nothing is left: an empty
    /// key would let anyone sign.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty()).then(|| Self(text.into()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Where a secret is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretRef {
    /// An environment variable.
    Env(String),
    /// A parameter in AWS Systems Manager Parameter Store.
    Ssm(String),
}

/// It does not repeat the value, which may be a secret pasted in by mistake.
#[derive(Debug, thiserror::Error)]
#[error(
    "must be a reference such as \"env:NAME\" or \"ssm:/paylatch/name\", never the secret itself"
)]
pub struct NotAReference;

impl FromStr for SecretRef {
    type Err = NotAReference;

    fn from_str(text: &str) -> Result<Self, NotAReference> {
        let is_name = |name: &str, extra: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        match text.split_once(':') {
            Some(("env", name)) if is_name(name, "_") => Ok(Self::Env(name.into())),
            Some(("ssm", name)) if is_name(name, "_.-/:") => Ok(Self::Ssm(name.into())),
            _ => Err(NotAReference),
        }
    }
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "env:{name}"),
            Self::Ssm(name) => write!(f, "ssm:{name}"),
        }
    }
}
