//! Reads the command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use paylatch::{check, completions, demo, dev, init, ops, print, sandbox, send};

/// Receives payment webhooks and has a shop fulfil each paid order once
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Watch duplicate, late, forged and lost webhooks being handled; needs no account or network
    Demo,
    /// Write a commented configuration, and fresh secrets for it
    Init(init::Options),
    /// Run the whole receiver on this machine, on an embedded store
    Dev(dev::Options),
    /// Check a configuration file
    Check { file: PathBuf },
    /// Sign a made-up event as its provider would, and post it; in test mode only
    Send(Box<send::Options>),
    /// Serve what the functions talk to under `sam local invoke`
    Sandbox(sandbox::Options),
    #[command(flatten)]
    Operate(Box<ops::Command>),
    /// Print a completion script for a shell
    Completions { shell: completions::Shell },
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo => demo::run().await,
        Command::Init(options) => init::run(options).await,
        Command::Operate(command) => ops::run(*command).await,
        Command::Dev(options) => dev::run(options).await,
        Command::Check { file } => check::run(&file),
        Command::Send(options) => send::run(*options).await,
        Command::Sandbox(options) => sandbox::run(options).await,
        Command::Completions { shell } => completions::run::<Command>(shell),
    };
    result.map_or_else(
        |error| {
            // A reader that has had enough, such as `head`, needs no message.
            let cause = error.root_cause().downcast_ref::<std::io::Error>();
            if cause.is_none_or(|cause| cause.kind() != std::io::ErrorKind::BrokenPipe) {
                eprintln!("error: {}", print::safe(&format!("{error:#}")));
            }
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
