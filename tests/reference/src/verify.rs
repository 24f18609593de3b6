//! Gives the crates' verdicts on proofs and payloads, and has the crates make proofs of their own.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use bellperson::groth16::VerifyingKey;
use blstrs::Bls12;
use clap::ValueEnum;
use filecoin_proofs as proofs;
use filecoin_proofs::parameters::public_params;
use filecoin_proofs::{DefaultPieceHasher, PublicReplicaInfo};
use filecoin_proofs_api as api;
use serde::{Deserialize, Serialize};
use storage_proofs_core::parameter_cache::{parameter_cache_dir, parameter_id, verifying_key_id};
use storage_proofs_core::proof::ProofScheme;
use storage_proofs_porep::stacked::StackedDrg;

use crate::circuits::{by_shape, registered, Kind, Shape, Size, Spec};
use crate::payloads::{seal_proof_name, Commit1};
use crate::statement::{prover_id, Claim, Statement};

#[derive(Serialize, Deserialize)]
pub struct Request {
    #[serde(flatten)]
    statement: Statement,
    #[serde(with = "hex")]
    proof: Vec<u8>,
}

/// Links a key file, or the file of that name in a folder, to where the crates will look for it.
fn install_key(source: &Path, name: String) -> Result<PathBuf> {
    let file = if source.is_dir() { source.join(&name) } else { source.into() };
    let file = file.canonicalize().with_context(|| format!("cannot find {}", file.display()))?;
    symlink(&file, parameter_cache_dir().join(name))?;
    Ok(file)
}

/// Returns whether the crates accept a proof. They raise errors for some bad proofs, such as those
/// with a point off the curve, and those count as rejected. A bad key or request is an error.
pub fn verify(key: &Path, request: &Request) -> Result<bool> {
    let spec = request.statement.spec;
    let key = install_key(key, verifying_key_id(&spec.key_id()?))?;
    VerifyingKey::<Bls12>::read(File::open(&key)?)
        .with_context(|| format!("{} is not a verifying key", key.display()))?;
    let verdict = by_shape!(spec.size, ask_verifier(request))?;
    Ok(verdict.inspect_err(|reason| eprintln!("{reason:#}")).unwrap_or(false))
}

/// The outer result says whether the request made sense, and the inner one is the verifier's.
fn ask_verifier<Tree: Shape>(Request { statement, proof }: &Request) -> Result<Result<bool>> {
    let (spec, number) = (statement.spec, statement.registered_proof);
    Ok(match statement.claim()? {
        Claim::Porep { miner, sectors: [sector], comm_d, ticket, seed } => {
            let (config, verify) = (spec.porep_config(number)?, proofs::verify_seal::<Tree>);
            let (comm_r, prover, id) = (sector.comm_r.0, prover_id(*miner), sector.number.into());
            verify(&config, comm_r, comm_d.0, prover, id, ticket.0, seed.0, proof)
        }
        Claim::Post { miner, sectors, randomness } => {
            let (config, prover) = (spec.post_config(number)?, prover_id(*miner));
            let mut replicas = Vec::new();
            for sector in sectors {
                replicas.push((sector.number.into(), PublicReplicaInfo::new(sector.comm_r.0)?));
            }
            if spec.kind == Kind::Winning {
                proofs::verify_winning_post::<Tree>(
                    &config,
                    &randomness.0,
                    &replicas,
                    prover,
                    proof,
                )
            } else {
                let replicas = replicas.into_iter().collect();
                proofs::verify_window_post::<Tree>(&config, &randomness.0, &replicas, prover, proof)
            }
        }
        Claim::Snap { comm_r_old, comm_r_new, comm_d_new } => {
            let config = spec.porep_config(number)?;
            let verify = proofs::verify_empty_sector_update_proof::<Tree>;
            verify(&config, proof, comm_r_old.0, comm_r_new.0, comm_d_new.0)
        }
    })
}

/// Returns whether the crates accept the paths and labels in a PoRep payload. They compute the
/// parents of the challenged nodes alone, so a full-size payload needs no cache of parents.
pub fn check_vanilla(json: &[u8], layers: Option<usize>) -> Result<bool> {
    #[derive(Deserialize)]
    struct Named {
        registered_proof: String,
    }
    let name = serde_json::from_slice::<Named>(json)?.registered_proof;
    let sizes = Size::value_variants().iter();
    let (size, number) = sizes
        .flat_map(|&size| [0, 5, 10, 15].map(|first| (size, first + size.place())))
        .find(|&(size, number)| seal_proof_name(size, number).is_ok_and(|known| known == name))
        .with_context(|| format!("{name} is not the name of a PoRep proof"))?;
    let spec = Spec { kind: Kind::Porep, size, layers };
    by_shape!(size, check_partitions(json, spec, number))
}

fn check_partitions<Tree: Shape>(json: &[u8], spec: Spec, number: u32) -> Result<bool> {
    let config = spec.porep_config(number)?;
    let commit: Commit1<Tree> = serde_json::from_slice(json)?;
    let partitions = commit.partitions(spec.size)?;
    // The crates check the partitions that they are given, however few those are.
    let (found, expected) = (partitions.len(), usize::from(config.partitions));
    if found != expected {
        eprintln!("the payload has {found} partitions, not {expected}");
        return Ok(false);
    }
    let check = StackedDrg::<Tree, DefaultPieceHasher>::verify_all_partitions;
    check(&public_params(&config)?, &commit.inputs()?, partitions)
}

/// Hands payloads to filecoin-proofs-api, as a storage provider's software does, and returns the
/// request that verifies its proof.
pub fn prove(keys: &Path, statement: Statement, payloads: Vec<Vec<u8>>) -> Result<Request> {
    let (spec, number) = (statement.spec, statement.registered_proof);
    ensure!(!spec.size.is_for_tests(), "filecoin-proofs-api cannot prove {spec}");
    ensure!(keys.is_dir(), "{} is not a folder", keys.display());
    install_key(keys, parameter_id(&spec.key_id()?))?;
    let proof = match statement.claim()? {
        Claim::Porep { miner, sectors: [sector], .. } => {
            let commit = serde_json::from_slice(&payloads.concat())?;
            api::seal::seal_commit_phase2(commit, prover_id(*miner), sector.number.into())?.proof
        }
        Claim::Post { miner, randomness, .. } => {
            let prove = match spec.kind {
                Kind::Winning => api::post::generate_winning_post_with_vanilla,
                _ => api::post::generate_window_post_with_vanilla,
            };
            let proofs = prove(registered(number)?, &randomness.0, prover_id(*miner), &payloads)?;
            proofs.into_iter().flat_map(|(_, proof)| proof).collect()
        }
        Claim::Snap { comm_r_old, comm_r_new, comm_d_new } => {
            let prove = api::update::generate_empty_sector_update_proof_with_vanilla;
            let payloads = payloads.into_iter().map(api::PartitionProofBytes).collect();
            prove(registered(number)?, payloads, comm_r_old.0, comm_r_new.0, comm_d_new.0)?.0
        }
    };
    Ok(Request { statement, proof })
}
