//! Reads the command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use paylatch::{check, dev};

/// Receives payment webhooks and has a shop fulfil each paid order once
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the whole receiver on this machine, on an embedded store
    Dev(dev::Options),
    /// Check a configuration file
    Check { file: PathBuf },
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Dev(options) => dev::run(options).await,
        Command::Check { file } => check::run(&file),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
