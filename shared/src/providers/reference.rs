//! `order_from` and `only`: which order a provider's object names, and whether it is ours at all.

use std::str::FromStr;

use super::json::Object;
use crate::rules::ids::OrderId;
use crate::rules::metadata::Metadata;
use crate::rules::payment::{Chooser, Claim};
use crate::settings::{ConfigError, Section, Setting};

/// The reason given for whatever fails `only`.
pub const FILTERED: &str = "it does not match the source's `only`";

/// Keys joined by dots.
pub struct FieldPath(String);

impl FieldPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for FieldPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_key = |key: &str| !key.is_empty() && key == key.trim() && !key.contains(['$', '[']);
        let valid = text.split('.').all(is_key);
        valid
            .then(|| Self(text.into()))
            .ok_or("must be keys joined by dots, such as \"metadata.order_id\"")
    }
}

pub struct Reference {
    order_from: Vec<FieldPath>,
    only: Vec<(String, String)>,
}

impl Reference {
    pub fn read(section: &Section<'_>) -> Result<Self, ConfigError> {
        let fix = "order_from = \"metadata.order_id\", or whichever field holds your own order id";
        section.require("order_from", fix)?;
        Self::with_default(section, &[])
    }

    /// `fields` stand in for an `order_from` that is left out.
    pub fn with_default(section: &Section<'_>, fields: &[&str]) -> Result<Self, ConfigError> {
        let default = || fields.iter().map(|path| FieldPath((*path).into())).collect();
        let order_from =
            section.optional("order_from", Setting::parse_each)?.unwrap_or_else(default);
        let mut only = Vec::new();
        section.optional("only", |setting| read_conditions(setting, "", &mut only))?;
        Ok(Self { order_from, only })
    }

    pub fn admits(&self, object: &Object<'_>) -> bool {
        self.only.iter().all(|(path, wanted)| object.is(path, wanted))
    }

    /// The fields of `order_from` that are filled in, in order.
    pub fn texts(&self, object: &Object<'_>) -> impl Iterator<Item = (&FieldPath, String)> {
        let texts = self.order_from.iter().filter_map(|path| Some((path, object.text(&path.0)?)));
        texts.filter(|(_, text)| !text.trim().is_empty())
    }

    /// The first field that is filled in decides. If that is no valid id, a later field might name
    /// something else, so the payment stays unmatched.
    pub fn claim(&self, object: &Object<'_>, chooser: Chooser) -> Claim {
        let order = self.texts(object).next().and_then(|(_, id)| OrderId::new(id).ok());
        let metadata = object.raw("metadata").map(Metadata::trimmed).unwrap_or_default();
        Claim { metadata, ..Claim::new(order, chooser) }
    }
}

/// Takes both `"metadata.product" = "x"` and `metadata.product = "x"`, which TOML nests.
fn read_conditions(
    table: &Setting<'_>,
    prefix: &str,
    into: &mut Vec<(String, String)>,
) -> Result<(), ConfigError> {
    for entry in table.section()?.entries() {
        let path = format!("{prefix}{}", entry.key);
        path.parse::<FieldPath>().map_err(|error| entry.error(error))?;
        let value = entry.value();
        if value.is_table() {
            read_conditions(&entry, &format!("{path}."), into)?;
        } else if let Some(flag) = value.as_bool() {
            into.push((path, flag.to_string()));
        } else if let Some(number) = value.as_integer() {
            into.push((path, number.to_string()));
        } else {
            into.push((path, entry.text()?.into()));
        }
    }
    Ok(())
}
