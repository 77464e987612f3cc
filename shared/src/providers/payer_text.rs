//! Finds possible order ids in what a bank's payer wrote. Only a registered order can be claimed
//! so: the pipeline checks the [`Hints`] that this makes.

use std::collections::BTreeSet;

use regex_lite::Regex;

use super::json::Object;
use super::reference::{FieldPath, Reference};
use crate::rules::ids::OrderId;
use crate::rules::payment::{Chooser, Claim, Hints};
use crate::settings::{ConfigError, Section, Setting};

/// Banks allow a few lines; anything longer is not a reference.
const MAX_TEXT_BYTES: usize = 1024;

pub struct PayerText {
    pub reference: Reference,
    /// A regular expression, and the order id that each match stands for.
    pattern: Option<(Regex, String)>,
}

impl PayerText {
    /// `fields` are the default for `order_from`.
    pub fn read(section: &Section<'_>, fields: &[&str]) -> Result<Self, ConfigError> {
        let regex = section.optional("order_pattern", |setting| {
            let regex =
                regex_lite::RegexBuilder::new(setting.text()?).case_insensitive(true).build();
            let regex = regex
                .map_err(|error| setting.error(format!("is not a regular expression: {error}")))?;
            if regex.is_match("") {
                Err(setting.error("must not match empty text"))
            } else {
                Ok(regex)
            }
        })?;
        let format =
            section.optional("order_format", |setting| read_format(setting, regex.as_ref()))?;
        let pattern = regex.map(|regex| (regex, format.unwrap_or("$0".into())));
        Ok(Self { reference: Reference::with_default(section, fields)?, pattern })
    }

    /// `is_banks` picks out the fields that the bank fills in, such as an account number. One of
    /// those outranks all that the payer wrote.
    pub fn claim(&self, object: &Object<'_>, is_banks: impl Fn(&FieldPath) -> bool) -> Claim {
        let mut hints = Hints::default();
        let mut matched = BTreeSet::new();
        for (path, text) in
            self.reference.texts(object).filter(|(_, text)| text.len() <= MAX_TEXT_BYTES)
        {
            if is_banks(path) {
                hints.by_bank.extend(OrderId::new(text));
                continue;
            }
            // Banks change the case of what they pass on.
            let text = text.trim();
            hints.by_payer.extend(spellings(text));
            matched.extend(self.matches(text));
        }
        let distinct: BTreeSet<String> = matched.iter().map(|id| id.to_uppercase()).collect();
        if distinct.len() > 1 {
            // It names several orders, whichever of them happen to be registered by now.
            hints.by_payer.clear();
        } else {
            hints.by_payer.extend(matched.iter().flat_map(|id| spellings(id)));
        }
        Claim { hints, ..Claim::new(None, Chooser::Payer) }
    }

    fn matches(&self, text: &str) -> Vec<String> {
        let Some((regex, format)) = &self.pattern else { return Vec::new() };
        let expand = |groups: regex_lite::Captures<'_>| {
            let mut id = String::new();
            groups.expand(format, &mut id);
            id
        };
        regex.captures_iter(text).map(expand).collect()
    }
}

fn spellings(text: &str) -> impl Iterator<Item = OrderId> + use<> {
    [text.to_owned(), text.to_uppercase(), text.to_lowercase()].into_iter().flat_map(OrderId::new)
}

/// A group that does not exist would expand to nothing, and every text would name one order.
fn read_format(setting: &Setting<'_>, regex: Option<&Regex>) -> Result<String, ConfigError> {
    let groups =
        regex.ok_or_else(|| setting.error("needs `order_pattern` beside it"))?.captures_len();
    let format = setting.text()?;
    let group = |rest: &str| {
        let name = match rest.strip_prefix('{') {
            Some(braced) => braced.split('}').next(),
            None => rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next(),
        };
        name?.parse::<usize>().ok().filter(|number| *number < groups)
    };
    if format.contains('$') && format.split('$').skip(1).all(|rest| group(rest).is_some()) {
        Ok(format.into())
    } else {
        Err(setting.error("must use groups of `order_pattern` by number, as in \"INV-${1}\""))
    }
}
