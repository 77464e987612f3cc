//! The configuration file that a scenario's merchant would write.

use super::{Millis, Provider, Scenario};
use crate::world::{decimal, time};

impl Scenario {
    pub(crate) fn config(&self, since: Option<Millis>) -> String {
        let mut text = String::from("mode = 'test'\napi.tokens = ['env:TOKEN']\n");
        for (provider, kind) in Provider::ALL.into_iter().zip(["stableops", "stripe"]) {
            let name = provider.source();
            text += &format!(
                "[sources.{name}]
                provider = '{kind}'
                secrets = ['ssm:/current', 'ssm:/previous']
                api_key = 'env:KEY'
                api_url = 'https://{name}.invalid'
                order_from = 'metadata.order_id'
                only.metadata.shop = 'ours'
                require_registration = {}
                tolerance.USDC = '{}'\n",
                self.require_registration,
                decimal(self.tolerance),
            );
            text.extend(since.map(|since| format!("since = {}\n", time(since))));
        }
        let target = |name: &str| match self.lambda {
            true => format!("[{name}]\nlambda = 'arn:aws:lambda:r:1:function:{name}'\n"),
            false => {
                format!("[{name}]\nurl = 'https://shop.invalid/{name}'\nsecret = 'env:SHOP'\n")
            }
        };
        text.extend(self.notify.then(|| target("notify")));
        text += &format!("{}idempotent = {}\n", target("fulfill"), self.idempotent);
        text.extend(self.one_call_at_a_time.then_some("concurrency = 1\n"));
        text
    }
}
