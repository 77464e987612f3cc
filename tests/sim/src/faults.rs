//! What can go wrong, and how likely each thing is in one schedule.

macro_rules! faults {
    ($($name:ident, $usual:literal: $text:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Fault { $(#[doc = $text] $name,)* }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn text(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }

            /// In how many of a thousand chances it usually strikes, where it is switched on.
            pub fn usual_odds(self) -> u16 {
                match self { $(Self::$name => $usual,)* }
            }
        }
    };
}

faults! {
    Crash, 8: "a function crashes between two operations";
    Freeze, 6: "a function freezes and wakes";
    CallerCrash, 120: "a lease holder crashes";
    CallerFreeze, 200: "a lease holder freezes and wakes";
    Skew, 400: "a function's clock is off";
    Throttle, 40: "the table throttles a request";
    TableDown, 4: "the table is down for a while";
    LostReply, 80: "a write commits but its reply is lost";
    LateWrite, 50: "a write times out and commits later";
    IndexLag, 300: "an index lags the table";
    EnqueueFails, 200: "the queue refuses a message";
    MessageRepeated, 300: "a message is delivered twice";
    MessageDelayed, 250: "a message is delayed";
    MessagesReordered, 500: "messages are reordered";
    QueuePurged, 150: "all messages are deleted";
    WebhookLost, 330: "a webhook never comes";
    WebhookRepeated, 250: "a webhook is repeated";
    WebhookRenamed, 200: "a webhook is replayed under a new id";
    WebhookIdTaken, 200: "a webhook is replayed under a later event's id";
    WebhookDelayed, 300: "a webhook is delayed past later ones";
    WebhookForged, 300: "a webhook is signed with the wrong secret";
    BodyLies, 300: "a notification keeps its signature and lies about the rest";
    ProviderError, 100: "a provider's API fails one request";
    ProviderDown, 25: "a provider's API is down for a while";
    ProviderStale, 250: "a provider's API answers with old data";
    ShortPage, 330: "a provider's API sends a short page";
    PageShift, 600: "new rows shift a provider's pages";
    ShopRefuses, 250: "the shop cannot be reached, or does nothing and says so";
    ShopFails, 150: "the shop fails with no sign of what it did";
    ShopActsThenTimesOut, 150: "the shop acts and then times out";
    ShopSlow, 300: "the shop is slow";
    VaultDown, 100: "a secret cannot be read";
    SecretRotated, 100: "a webhook secret is rotated";
    Overlap, 300: "reconciler runs overlap";
}

/// For each fault, in how many of a thousand chances it strikes.
#[derive(Clone, Copy)]
pub struct Odds([u16; Fault::ALL.len()]);

impl Default for Odds {
    fn default() -> Self {
        Self([0; Fault::ALL.len()])
    }
}

impl Odds {
    pub fn of(&self, fault: Fault) -> u16 {
        self.0[fault as usize]
    }

    pub fn with(mut self, fault: Fault, per_thousand: u16) -> Self {
        self.0[fault as usize] = per_thousand;
        self
    }
}

impl std::fmt::Debug for Odds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let odds = Fault::ALL.iter().zip(self.0);
        f.debug_map().entries(odds.filter(|(_, odds)| *odds > 0)).finish()
    }
}
