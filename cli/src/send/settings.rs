//! A source's table as plain text, for the keys that shape its events.

use paylatch_core::settings::{ConfigError, Section, read_toml};

/// Each value with its key, nested keys joined by dots. A list gives one entry for each member.
pub struct Settings(Vec<(String, String)>);

impl Settings {
    pub fn of(config: &str, source: &str) -> Result<Self, ConfigError> {
        read_toml(config, |top| {
            let sources = top.require("sources", "a source")?.section()?;
            let mut settings = Self(Vec::new());
            settings.add("", &sources.require(source, "it")?.section()?);
            Ok(settings)
        })
    }

    fn add(&mut self, prefix: &str, section: &Section<'_>) {
        for setting in section.entries().flat_map(|setting| setting.each()) {
            let (key, value) = (format!("{prefix}{}", setting.key), setting.value());
            if let Ok(table) = setting.section() {
                self.add(&format!("{key}."), &table);
            }
            let text = value.as_str().or(value.as_integer().map(|number| number.as_str()));
            let text = text.map(String::from).or(value.as_bool().map(|flag| flag.to_string()));
            self.0.extend(text.map(|text| (key, text)));
        }
    }

    pub fn all(&self, key: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(found, _)| found == key).map(|(_, text)| text.as_str())
    }

    pub fn first(&self, key: &'static str) -> Option<&str> {
        self.all(key).next()
    }

    /// The entries of the table at `key`.
    pub fn under(&self, key: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(move |(found, text)| {
            Some((found.strip_prefix(key)?.strip_prefix('.')?, text.as_str()))
        })
    }
}
