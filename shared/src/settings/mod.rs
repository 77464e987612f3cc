//! Reads one table of the TOML file, so that every complaint names its line and its fix.

mod url;

use std::fmt::Display;
use std::ops::Range;
use std::str::FromStr;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub use self::url::read_url;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ConfigError {
    pub line: usize,
    pub problem: String,
}

fn error_at(text: &str, span: &Range<usize>, problem: String) -> ConfigError {
    ConfigError { line: 1 + text.bytes().take(span.start).filter(|b| *b == b'\n').count(), problem }
}

/// Parses `text` and hands its top table to `read`. No error quotes the file's lines, which may
/// hold a secret pasted in by mistake.
pub fn read_toml<T>(
    text: &str,
    read: impl FnOnce(Section<'_>) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let table = DeTable::parse(text).map_err(|error| {
        error_at(text, &error.span().unwrap_or_default(), format!("not TOML: {}", error.message()))
    })?;
    read(Section { text, path: String::new(), span: 0..0, table: table.get_ref() })
}

/// A table of settings.
pub struct Section<'a> {
    text: &'a str,
    path: String,
    span: Range<usize>,
    table: &'a DeTable<'a>,
}

impl<'a> Section<'a> {
    /// Refuses any other key. Call it first, so that a typo is not reported as a missing key.
    pub fn allow(&self, keys: &[&str]) -> Result<(), ConfigError> {
        match self.entries().find(|setting| !keys.contains(&setting.key)) {
            Some(unknown) => {
                Err(unknown.error(format!("is unknown; use one of {}", keys.join(", "))))
            }
            None => Ok(()),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Setting<'a>> {
        self.table.iter().map(|(key, value)| Setting {
            text: self.text,
            key: key.get_ref(),
            path: self.path_of(key.get_ref()),
            span: key.span(),
            value,
        })
    }

    pub fn get(&self, key: &str) -> Option<Setting<'a>> {
        self.entries().find(|setting| setting.key == key)
    }

    /// Reads `key` if it is there.
    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Setting<'a>) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.get(key).as_ref().map(read).transpose()
    }

    /// `fix` tells the user what to add.
    pub fn require(&self, key: &str, fix: &str) -> Result<Setting<'a>, ConfigError> {
        self.get(key)
            .ok_or_else(|| self.error(format!("`{}` is missing; add {fix}", self.path_of(key))))
    }

    pub fn error(&self, problem: String) -> ConfigError {
        error_at(self.text, &self.span, problem)
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }
}

/// One key and its value.
#[derive(Clone)]
pub struct Setting<'a> {
    pub key: &'a str,
    text: &'a str,
    path: String,
    span: Range<usize>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Setting<'a> {
    /// `problem` continues a sentence that starts with the key: "must be …".
    pub fn error(&self, problem: impl Display) -> ConfigError {
        error_at(self.text, &self.span, format!("`{}` {problem}", self.path))
    }

    pub fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn text(&self) -> Result<&'a str, ConfigError> {
        self.value().as_str().ok_or_else(|| self.error("must be text in quotes"))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self) -> Result<T, ConfigError> {
        self.text()?.parse().map_err(|error| self.error(error))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let chosen = choices.iter().find(|(name, _)| self.value().as_str() == Some(name));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
            self.error(format!("must be {}", names.join(" or ")))
        })
    }

    /// One of a sender's ids.
    pub fn id(&self) -> Result<String, ConfigError> {
        let id = self.text()?;
        let is_id = !id.is_empty() && id.bytes().all(|b| b.is_ascii_graphic());
        is_id.then(|| id.into()).ok_or_else(|| self.error("must be an id, without spaces"))
    }

    pub fn flag(&self) -> Result<bool, ConfigError> {
        self.value().as_bool().ok_or_else(|| self.error("must be true or false, without quotes"))
    }

    pub fn number(&self, min: u32, max: u32) -> Result<u32, ConfigError> {
        let number =
            self.value().as_integer().and_then(|n| u32::from_str_radix(n.as_str(), n.radix()).ok());
        let allowed = number.filter(|number| (min..=max).contains(number));
        allowed.ok_or_else(|| self.error(format!("must be a whole number from {min} to {max}")))
    }

    /// The values of a list, or else the one value.
    pub fn each(&self) -> Vec<Self> {
        let member = |value: &'a Spanned<_>| Self { value, span: value.span(), ..self.clone() };
        self.value()
            .as_array()
            .map_or_else(|| vec![self.clone()], |all| all.iter().map(member).collect())
    }

    /// One value, or a list of at least one.
    pub fn parse_each<T: FromStr<Err: Display>>(&self) -> Result<Vec<T>, ConfigError> {
        let values: Vec<T> = self.each().iter().map(Self::parse).collect::<Result<_, _>>()?;
        if values.is_empty() { Err(self.error("must list at least one value")) } else { Ok(values) }
    }

    pub fn section(&self) -> Result<Section<'a>, ConfigError> {
        let table = self.value().as_table().ok_or_else(|| self.error("must be a table"))?;
        Ok(Section { text: self.text, path: self.path.clone(), span: self.span.clone(), table })
    }
}
