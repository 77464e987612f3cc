//! Exact money: an integer, a scale and a currency. No float is involved anywhere.

use std::cmp::Ordering;
use std::fmt;
use std::iter::Sum;
use std::ops::Add;
use std::str::FromStr;

use ruint::aliases::U512;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The most decimal places that an amount may have.
pub const MAX_SCALE: u8 = 36;
/// The most bits that one amount may have when it comes from outside.
const INPUT_BITS: usize = 256;
/// The longest text of a sum: 256 bits moved by [`MAX_SCALE`] places, added up 10^20 times.
const MAX_DIGITS: usize = 135;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("must be a decimal number such as \"25.00\", with a point and no other signs")]
    Malformed,
    #[error("must not be negative")]
    Negative,
    #[error("must have at most {0} decimal places")]
    TooPrecise(u8),
    #[error("must fit in {INPUT_BITS} bits")]
    TooLarge,
}

/// A non-negative decimal in whole units. It keeps its decimal places for display, and compares
/// by value.
///
/// ```
/// # use paylatch_core::rules::money::Amount;
/// let (a, b): (Amount, Amount) = ("0.10".parse()?, "0.2".parse()?);
/// assert_eq!(a + b, "0.3".parse()?);
/// assert_eq!((a + b).to_string(), "0.30");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Amount {
    // Twice the width of any input, so that sums across scales stay exact.
    units: U512,
    scale: u8,
}

impl Amount {
    pub const ZERO: Self = Self { units: U512::ZERO, scale: 0 };

    /// `units` of the currency's smallest unit, which has `scale` decimal places.
    pub fn from_minor(units: u64, scale: u8) -> Self {
        Self { units: U512::from(units), scale: scale.min(MAX_SCALE) }
    }

    /// As [`Amount::from_minor`], from a big-endian 256-bit word.
    pub fn from_word(word: [u8; 32], scale: u8) -> Self {
        Self { units: U512::from_be_slice(&word), scale: scale.min(MAX_SCALE) }
    }

    /// Reads the digits of a JSON number, which may have an exponent: `1.0e-5`.
    pub fn from_number(text: &str) -> Result<Self, AmountError> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let Self { units, scale } = digits.parse()?;
        let exponent: i8 = exponent.parse().map_err(|_| AmountError::Malformed)?;
        let places = i16::from(scale) - i16::from(exponent);
        match u8::try_from(places) {
            Ok(scale) if scale <= MAX_SCALE => Ok(Self { units, scale }),
            Ok(_) => Err(AmountError::TooPrecise(MAX_SCALE)),
            Err(_) => format!("{units}{}", "0".repeat(places.unsigned_abs().into())).parse(),
        }
    }

    /// The same value with exactly `decimals` places, if it [fits](Self::fits).
    pub fn with_places(self, decimals: u8) -> Option<Self> {
        let wide = self.shown_like(Self::from_minor(0, decimals));
        let scale = decimals.min(wide.scale);
        self.fits(decimals).then(|| Self { units: wide.units / ten_to(wide.scale - scale), scale })
    }

    pub fn is_zero(&self) -> bool {
        self.units.is_zero()
    }

    /// The decimal places that it was written with.
    pub fn scale(&self) -> u8 {
        self.scale
    }

    /// Whether `decimals` places can hold it; trailing zeros do not count.
    pub fn fits(&self, decimals: u8) -> bool {
        (self.units % ten_to(self.scale.saturating_sub(decimals))).is_zero()
    }

    /// The difference, or zero if `other` is larger.
    pub fn less(self, other: Self) -> Self {
        let (a, b, scale) = self.aligned(other);
        Self { units: a.saturating_sub(b), scale }
    }

    /// The same value, shown with at least as many places as `other`.
    pub fn shown_like(self, other: Self) -> Self {
        let (units, _, scale) = self.aligned(other);
        Self { units, scale }
    }

    fn aligned(self, other: Self) -> (U512, U512, u8) {
        let scale = self.scale.max(other.scale);
        let widen = |amount: Self| match scale - amount.scale {
            0 => amount.units,
            places => amount.units.saturating_mul(ten_to(places)),
        };
        (widen(self), widen(other), scale)
    }

    fn read(text: &str) -> Result<Self, AmountError> {
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let (whole, fraction) = match text.split_once('.') {
            Some((whole, fraction)) if digits(whole) && digits(fraction) => (whole, fraction),
            None if digits(text) => (text, ""),
            _ if text.starts_with('-') => return Err(AmountError::Negative),
            _ => return Err(AmountError::Malformed),
        };
        if fraction.len() > MAX_SCALE.into() {
            return Err(AmountError::TooPrecise(MAX_SCALE));
        }
        if text.len() > MAX_DIGITS {
            return Err(AmountError::TooLarge);
        }
        let units = U512::from_str_radix(&[whole, fraction].concat(), 10);
        Ok(Self { units: units.map_err(|_| AmountError::TooLarge)?, scale: fraction.len() as u8 })
    }
}

fn ten_to(places: u8) -> U512 {
    U512::from(10u128.pow(places.into()))
}

impl FromStr for Amount {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        let amount = Self::read(text)?;
        if amount.units.bit_len() > INPUT_BITS { Err(AmountError::TooLarge) } else { Ok(amount) }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let mut text = format!("{:0>width$}", self.units.to_string(), width = scale + 1);
        if scale > 0 {
            text.insert(text.len() - scale, '.');
        }
        f.pad(&text)
    }
}

impl fmt::Debug for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Ord for Amount {
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b, _) = self.aligned(*other);
        a.cmp(&b)
    }
}

impl PartialOrd for Amount {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Amount {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Amount {}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (a, b, scale) = self.aligned(other);
        Self { units: a.saturating_add(b), scale }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    /// Reads a stored amount, which may be a sum above the limit on inputs.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a currency code of 2 to 12 letters and digits, such as USD or USDC")]
pub struct CurrencyError;

/// An upper-case currency code, or several joined by `/` when the provider does not say which
/// of them was paid.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Currency(String);

impl Currency {
    /// One of `codes`, without knowing which. `None` if there are none.
    pub fn one_of(codes: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut codes: Vec<String> = codes.into_iter().map(|code| code.0).collect();
        codes.sort();
        codes.dedup();
        (!codes.is_empty()).then(|| Self(codes.join("/")))
    }

    /// Each currency that this may be.
    pub fn candidates(&self) -> impl Iterator<Item = &str> {
        self.0.split('/')
    }

    pub fn is_certain(&self) -> bool {
        !self.0.contains('/')
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The decimal places that a price may have, or `None` for a currency that we do not know.
    pub fn decimals(&self) -> Option<u8> {
        match self.as_str() {
            "USDC" | "USDT" => Some(6),
            code => iso_currency::Currency::from_code(code)?.exponent()?.try_into().ok(),
        }
    }
}

impl FromStr for Currency {
    type Err = CurrencyError;

    fn from_str(text: &str) -> Result<Self, CurrencyError> {
        let valid =
            (2..=12).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric());
        valid.then(|| Self(text.to_ascii_uppercase())).ok_or(CurrencyError)
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Money {
    pub amount: Amount,
    pub currency: Currency,
}
