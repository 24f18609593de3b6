//! Judges cuzk-nb's Filecoin circuits and proofs with the published Filecoin crates.
//!
//! A port of a circuit that is wrong still verifies under its own setup, so the tests compare ours
//! with what this program gets from the crates. `make reference` builds and runs it.

mod circuits;
mod files;
mod keys;
mod rows;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use circuits::{Size, Spec};

/// Judges cuzk-nb's Filecoin circuits and proofs with the published Filecoin crates.
#[derive(Parser)]
enum Command {
    /// Prints a circuit's counts and the fingerprints of its three matrices
    Rows {
        #[command(flatten)]
        spec: Spec,
        /// Also writes each row as a line of text: a-terms|b-terms|c-terms|path
        #[arg(long, value_name = "FILE")]
        dump: Option<PathBuf>,
    },
    /// Fingerprints all circuits of some sizes into a JSON file, keeping its other entries
    RowsTable { file: PathBuf, sizes: Vec<Size> },
    /// Makes a circuit's .params and .vk from a public seed, if the folder lacks them
    Keys {
        #[command(flatten)]
        spec: Spec,
        folder: PathBuf,
    },
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Rows { spec, dump } => {
            let rows = rows::fingerprint(spec, dump.as_deref())?;
            println!("{}", serde_json::to_string(&rows)?);
        }
        Command::RowsTable { file, sizes } => rows::update_table(&file, &sizes)?,
        Command::Keys { spec, folder } => keys::make(spec, &folder)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
