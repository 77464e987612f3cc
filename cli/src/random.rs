//! Fresh secrets, of 256 random bits each.

use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};

fn fresh() -> anyhow::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow!("the system gives no random bytes: {error}"))?;
    Ok(bytes)
}

/// A Standard Webhooks secret.
pub fn signing_secret() -> anyhow::Result<String> {
    Ok(format!("whsec_{}", BASE64_STANDARD.encode(fresh()?)))
}

/// It suits a header or a URL.
pub fn token() -> anyhow::Result<String> {
    Ok(hex::encode(fresh()?))
}
