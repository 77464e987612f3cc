//! `paylatch send`: signs a made-up event as its provider would, and posts it or saves it.

mod custom;
mod events;
mod gateway;
mod settings;
mod signing;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use http::Request;
use paylatch_core::adapters::{AwsVault, LazyAws};
use paylatch_core::config::{Config, Source};
use paylatch_core::local::SystemClock;
use paylatch_core::ports::{Clock, Vault};
use paylatch_core::rules::ids::Mode;
use paylatch_core::secret::Secret;

use self::events::{Details, Sample};
use self::settings::Settings;
use self::signing::PrivateKey;
use crate::check;
use crate::standin::{Client, Webhook};

/// Where `paylatch dev` listens unless told otherwise.
const DEV_SERVER: &str = "http://127.0.0.1:8080";

#[derive(clap::Args)]
#[command(after_help = "Where the provider's API is the record of money (StableOps, Stripe, \
Chaingateway, Wise), the receiver looks the payment up there, so a made-up one pays no order. \
Name a real test payment with --object.")]
pub struct Options {
    /// The source's name in the configuration
    source: String,
    /// The configuration file, which must be in test mode
    #[arg(long, value_name = "FILE", default_value = "paylatch.toml")]
    config: PathBuf,
    /// The whole URL to post to [default: http://127.0.0.1:8080/webhooks/SOURCE]
    #[arg(long)]
    url: Option<String>,
    /// Post nothing, and write an API Gateway event for `sam local invoke`
    #[arg(long, value_name = "FILE", conflicts_with = "url")]
    out: Option<PathBuf>,
    /// For a sender that signs with RSA or Ed25519: a PKCS #8 PEM file, whose public key is in the
    /// source's secrets
    #[arg(long, value_name = "FILE")]
    private_key: Option<PathBuf>,
    /// Sign this file's bytes in place of the made-up body
    #[arg(long, value_name = "FILE", conflicts_with_all = ["object", "order", "amount", "currency"])]
    body: Option<PathBuf>,
    #[command(flatten)]
    details: Details,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let config = Config::load(&options.config)?;
    ensure!(
        config.mode == Mode::Test,
        "{} is in live mode, where a made-up event could ship a real order; use a test configuration",
        options.config.display()
    );
    let source = check::source(&config, &options.source)?;
    let now = SystemClock.now();
    let settings = Settings::of(&String::from_utf8(read(&options.config)?)?, &options.source)?;
    let mut webhook = Sample::new(source, &settings, &options.details, now)?.webhook()?;
    if let Some(file) = &options.body {
        webhook.body = read(file)?.into();
    }
    let private_key = options.private_key.as_deref().map(|file| {
        PrivateKey::from_pem(&read(file)?).with_context(|| format!("cannot use {}", file.display()))
    });
    let private_key = private_key.transpose()?;
    let secrets = secrets(source).await?;
    let webhook = signing::sign(&*source.provider, &webhook, &secrets, private_key.as_ref(), now)?;
    if let Some(file) = &options.out {
        let event = serde_json::to_string_pretty(&gateway::event(&options.source, &webhook, now))?;
        std::fs::write(file, event + "\n")
            .with_context(|| format!("cannot write {}", file.display()))?;
        println!(
            "Run it with: sam local invoke Ingest --event {} --env-vars events/env.json",
            file.display()
        );
        return Ok(());
    }
    let url = options.url.unwrap_or_else(|| format!("{DEV_SERVER}/webhooks/{}", source.name));
    post(&url, webhook).await
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

/// Those of the source's secrets that are set.
async fn secrets(source: &Source) -> anyhow::Result<Vec<Secret>> {
    let Some(first) = source.secrets.first() else {
        bail!(
            "only {} can sign for its own keys; list a public key of yours in the source's \
             `secrets`, and pass --private-key",
            source.kind.name
        );
    };
    let (vault, mut secrets) = (AwsVault::new(LazyAws::default()), Vec::new());
    for name in &source.secrets {
        let secret = vault.read(name).await.map_err(anyhow::Error::from_boxed);
        secrets.extend(secret.with_context(|| format!("cannot read {name}"))?);
    }
    ensure!(!secrets.is_empty(), "{first} is not set; give it the value that the receiver has");
    Ok(secrets)
}

async fn post(url: &str, Webhook { headers, body }: Webhook) -> anyhow::Result<()> {
    let mut request = Request::post(url).body(body.clone()).context("--url must be a full URL")?;
    *request.headers_mut() = headers;
    println!("{}", String::from_utf8_lossy(&body));
    let answer = Client::default().send(request).await;
    let answer =
        answer.with_context(|| format!("cannot post to {url}; is `paylatch dev` running?"))?;
    let (status, text) = (answer.status(), String::from_utf8_lossy(answer.body()));
    ensure!(status.is_success(), "{url} answered {status}: {text}");
    println!("{url} answered {status}");
    Ok(())
}
