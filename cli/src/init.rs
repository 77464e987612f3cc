//! `paylatch init`: a commented configuration, and fresh secrets for it. It replaces nothing.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use aws_sdk_ssm::types::ParameterType;
use paylatch_core::adapters::Aws;
use serde_json::json;

use crate::print::{Output, line, quoted};
use crate::random::{signing_secret, token};

#[derive(clap::Args)]
pub struct Options {
    /// The first source's provider; the manual's provider pages show the others
    #[arg(long, value_enum, default_value = "stableops")]
    provider: Provider,
    /// The file to write
    #[arg(long, value_name = "FILE", default_value = "paylatch.toml")]
    config: PathBuf,
    /// For a stack of this name, which need not exist yet: the secrets go to Parameter Store
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// For a local server with this folder: the secrets go to a .env file beside the configuration
    #[arg(long, value_name = "DIR", default_value = ".paylatch", conflicts_with = "stack")]
    data: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Provider {
    Stableops,
    Stripe,
}

/// Each secret's variable, and its path under the stack's prefix.
const SECRETS: [(&str, &str); 6] = [
    ("HOOK_SECRET", "payments/webhook-secret"),
    ("PREVIOUS_HOOK_SECRET", "payments/previous-webhook-secret"),
    ("PROVIDER_KEY", "outbound/payments-api-key"),
    ("SHOP_SECRET", "outbound/shop-secret"),
    ("API_TOKEN", "api/token"),
    ("PREVIOUS_API_TOKEN", "api/previous-token"),
];

fn create(path: &Path, mode: u32, text: &str) -> anyhow::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let file = options.write(true).create_new(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Whether `file` is in the folder that a template ships as its layer.
fn is_shipped(file: &Path) -> bool {
    let is_layer = |up: &Path| up.ends_with("config") && up.join("../template.yaml").exists();
    let folder = Path::new(".").join(file).with_file_name("").canonicalize();
    folder.is_ok_and(|folder| folder.ancestors().any(is_layer))
}

impl Options {
    fn text(&self, references: &[String; 6]) -> String {
        let [hook, previous, key, shop, token, previous_token] = references;
        let provider = match self.provider {
            Provider::Stableops => "stableops",
            Provider::Stripe => "stripe",
        };
        let url =
            if self.stack.is_some() { "https://shop.example" } else { "http://127.0.0.1:3000" };
        format!(
            include_str!("init.toml"),
            provider = provider,
            hook = hook,
            previous = previous,
            key = key,
            shop = shop,
            token = token,
            previous_token = previous_token,
            url = url
        )
    }

    fn for_this_machine(&self) -> anyhow::Result<Vec<String>> {
        let (file, names) = (self.config.with_extension("env"), SECRETS.map(|(name, _)| name));
        let [hook, _, key, shop, api, _] = names;
        ensure!(
            !file.exists() && file != self.config,
            "the secrets would replace {}; move it away, or name another --config",
            file.display()
        );
        ensure!(
            !is_shipped(&file),
            "`sam deploy` uploads all of that folder, so {} must not hold secrets there; \
             name a --config elsewhere, or give --stack",
            file.display()
        );
        let text = format!(
            "# Keep this file out of version control.\n\
             # This one lets `paylatch send` sign events. Replace it with the provider's own.\n\
             export {hook}={}\nexport {key}=\nexport {shop}={}\nexport {api}={}\n",
            signing_secret()?,
            signing_secret()?,
            token()?,
        );
        create(&file, 0o600, &text)?;
        create(&self.config, 0o644, &self.text(&names.map(|name| format!("env:{name}"))))?;
        let [file, config] = [Path::new(".").join(file), self.config.clone()]
            .map(|path| quoted(&path.display().to_string()));
        Ok(vec![
            format!("Put the provider's API key in {file}, and give your shop its {shop}. Then:"),
            format!("  . {file} && paylatch dev --config {config} --data {}", quoted(&self.data)),
        ])
    }

    async fn for_stack(&self, name: &str) -> anyhow::Result<Vec<String>> {
        let paths = SECRETS.map(|(_, path)| format!("/{name}/{path}"));
        let text = self.text(&paths.clone().map(|path| format!("ssm:{path}")));
        ensure!(
            text.parse::<paylatch_core::config::Config>().is_ok(),
            "a stack's name has only letters, digits and hyphens"
        );
        let [hook, _, key, shop, api, _] = paths;
        let aws = Aws::from_environment().await.map_err(|error| anyhow!(error))?;
        let (ssm, mut said) = (aws_sdk_ssm::Client::new(&aws.config), Vec::new());
        for (path, value) in [(&shop, signing_secret()?), (&api, token()?)] {
            let put =
                ssm.put_parameter().name(path).r#type(ParameterType::SecureString).value(value);
            said.push(match put.send().await {
                Err(error)
                    if error
                        .as_service_error()
                        .is_some_and(|e| e.is_parameter_already_exists()) =>
                {
                    format!("Kept the secret that is in {path}.")
                }
                put => put
                    .map(|_| format!("Stored a fresh secret in {path}."))
                    .with_context(|| format!("cannot store {path}"))?,
            });
        }
        create(&self.config, 0o644, &text)?;
        said.push(format!(
            "Set the shop's url in the file, and store the provider's secrets in {hook} and {key}."
        ));
        said.push(format!(
            "Put the file in config/, and deploy with --stack-name {name} --parameter-overrides \
             ConfigFile={} SecretsPrefix=/{name}/",
            quoted(&self.config.file_name().unwrap_or_default().to_string_lossy())
        ));
        Ok(said)
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let file = options.config.display();
    ensure!(!options.config.exists(), "{file} exists; remove it, or name another with --config");
    let next = match &options.stack {
        Some(name) => options.for_stack(name).await?,
        None => options.for_this_machine()?,
    };
    Output { json: options.json }.print(&json!({"config": options.config, "next": next}), || {
        line(format!("Wrote {file}."))?;
        next.iter().try_for_each(line)
    })
}
