//! Judges cuzk-nb's Filecoin circuits and proofs with the published Filecoin crates.
//!
//! A port of a circuit that is wrong still verifies under its own setup, so the tests compare ours
//! with what this program gets from the crates. `make reference` builds and runs it.

mod challenges;
mod circuits;
mod files;
mod keys;
mod payloads;
mod rows;
mod seal;
mod statement;
mod verify;
mod witness;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use circuits::{by_shape, Size, Spec};
use witness::synthesize;

const REQUEST_HELP: &str = "\
The request is a JSON object. Bytes are in hexadecimal, in their own order, so commitments are
little-endian. Other fields are ignored, so a case of payloads.json with a proof added will do.

  kind              porep, window, winning or snap
  size              2KiB, 8MiB, 512MiB, 32GiB or 64GiB, or the test sizes 16KiB and 32KiB
  registered_proof  its number; 16KiB borrows the numbers of 32GiB, and 32KiB those of 64GiB
  layers            only if PoRep has an unusual number of them
  proof             192 bytes for each partition, one after another

  For porep:    miner, sectors, comm_d, ticket, seed
  For window:   miner, sectors, randomness
  For winning:  miner, sectors, randomness
  For snap:     comm_r_old, comm_r_new, comm_d_new

sectors is a list of objects with number and comm_r. PoRep and WinningPoSt have one. WindowPoSt has
those of all its partitions, and the crates sort them by number.

The exit status is 0 for accepted, 1 for rejected, and 2 for a bad key or request.";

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
    /// Seals small sectors, and writes their payloads and the manifest payloads.json
    Seal { folder: PathBuf },
    /// Writes the challenges and parents that the crates derive at 32 GiB and 64 GiB
    Challenges { file: PathBuf },
    /// Checks one partition of a manifest's case, and prints its inputs and its witness's digest
    Witness {
        manifest: PathBuf,
        case: String,
        #[arg(long, default_value_t = 0)]
        partition: usize,
        /// Also writes the inputs and then the other values, each as 32 little-endian bytes
        #[arg(long, value_name = "FILE")]
        dump: Option<PathBuf>,
    },
    /// Proves a manifest's case with the crates, and prints a request for `verify`
    Prove {
        /// A folder that `keys` wrote to
        keys: PathBuf,
        manifest: PathBuf,
        case: String,
    },
    /// Prints the crates' verdict on a proof: accepted or rejected
    #[command(after_help = REQUEST_HELP)]
    Verify {
        /// A .vk file of any name, or a folder that has it under the crates' name
        key: PathBuf,
        request: PathBuf,
    },
    /// Prints the crates' verdict on the paths and labels in a bare PoRep payload of any size
    ///
    /// The payload's replica id is taken on trust. The exit status is as for `verify`.
    CheckVanilla {
        payload: PathBuf,
        /// The number of layers, if it is not the usual one for the size
        #[arg(long)]
        layers: Option<usize>,
    },
}

fn announce(accepted: bool) -> ExitCode {
    println!("{}", if accepted { "accepted" } else { "rejected" });
    ExitCode::from(u8::from(!accepted))
}

fn run(command: Command) -> Result<ExitCode> {
    // The crates read these settings once. Without them, they would use the machine's real caches.
    let scratch = tempfile::tempdir()?;
    std::env::set_var("FIL_PROOFS_PARAMETER_CACHE", scratch.path());
    std::env::set_var("FIL_PROOFS_PARENT_CACHE", scratch.path());

    match command {
        Command::Rows { spec, dump } => {
            let rows = rows::fingerprint(spec, dump.as_deref())?;
            println!("{}", serde_json::to_string(&rows)?);
        }
        Command::RowsTable { file, sizes } => rows::update_table(&file, &sizes)?,
        Command::Keys { spec, folder } => keys::make(spec, &folder)?,
        Command::Seal { folder } => seal::write_all(&folder)?,
        Command::Challenges { file } => challenges::write_all(&file)?,
        Command::Witness { manifest, case, partition, dump } => {
            let (statement, payloads) = payloads::load(&manifest, &case)?;
            let (size, dump) = (statement.spec.size, dump.as_deref());
            let result = by_shape!(size, synthesize(&statement, &payloads, partition, dump))?;
            println!("{}", serde_json::to_string(&result)?);
        }
        Command::Prove { keys, manifest, case } => {
            let (statement, payloads) = payloads::load(&manifest, &case)?;
            let request = verify::prove(&keys, statement, payloads)?;
            println!("{}", serde_json::to_string(&request)?);
        }
        Command::Verify { key, request } => {
            return verify::verify(&key, &files::read_json(&request)?).map(announce);
        }
        Command::CheckVanilla { payload, layers } => {
            return verify::check_vanilla(&files::read(&payload)?, layers).map(announce);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
