//! The operator's commands. Each works alike on a deployed stack and on a local server's data.

mod change;
mod console;
mod dead_letters;
mod doctor;
mod export;
mod find;
mod import;
mod list;
mod reconcile;
mod replay;
mod show;
mod site;
mod stack;
mod status;
mod story;
mod when;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say why something stands where it does, and what to run next
    Show(show::Options),
    /// List orders, or what needs a person
    List(list::Options),
    /// Show the backlog, the holds, the dead letters and each source's health
    Status(site::Place),
    /// Decide a held order
    Resolve(change::Resolve),
    /// Give a payment, or parts of it, to orders
    Assign(change::Assign),
    /// Take a reversal, surplus, unmatched payment, stuck event or odd balance off the lists
    Dismiss(change::Dismiss),
    /// Stop calling the shop; webhooks are still taken in
    Pause(change::Switch),
    /// Call the shop again, and send what a pause kept back
    Resume(change::Switch),
    /// Preview, and with --apply try again, events, dead letters or given-up orders
    Replay(replay::Options),
    /// Ask the providers now for whatever no webhook brought
    Reconcile(reconcile::Options),
    /// Record orders that an earlier system fulfilled, so that they are never shipped again
    Import(import::Options),
    /// Write out payments with their orders, and totals per currency
    Export(export::Options),
    /// Check the configuration, secrets, providers and stack; never calls the shop
    Doctor(site::Place),
    /// Serve a web page on loopback to search, watch and resolve orders
    Console(console::Options),
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Show(options) => show::run(options).await,
        Command::List(options) => list::run(options).await,
        Command::Status(place) => status::run(place).await,
        Command::Resolve(options) => options.run().await,
        Command::Assign(options) => options.run().await,
        Command::Dismiss(options) => options.run().await,
        Command::Pause(options) => options.run(true).await,
        Command::Resume(options) => options.run(false).await,
        Command::Replay(options) => replay::run(options).await,
        Command::Reconcile(options) => reconcile::run(options).await,
        Command::Import(options) => import::run(options).await,
        Command::Export(options) => export::run(options).await,
        Command::Doctor(place) => doctor::run(place).await,
        Command::Console(options) => console::run(options).await,
    }
}
