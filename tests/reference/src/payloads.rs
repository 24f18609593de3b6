//! Describes the payloads that a prover is handed, and the manifest that lists them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use filecoin_proofs::{
    as_safe_commitment, DefaultPieceDomain, DefaultTreeDomain, VanillaSealProof,
};
use filecoin_proofs_api::RegisteredSealProof;
use serde::{Deserialize, Serialize};
use storage_proofs_porep::stacked::{PublicInputs, Tau};

use crate::circuits::{registered, spell, Shape, Size};
use crate::files::{read, read_json};
use crate::statement::{Bytes32, Statement};

/// One entry of a manifest: a statement, the payloads that prove it, and what the crates make of
/// them.
#[derive(Serialize, Deserialize)]
pub struct Case {
    #[serde(flatten)]
    pub statement: Statement,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub porep_id: Option<Bytes32>,
    /// PoRep has one file, PoSt one for each sector, and SnapDeals one for each partition.
    pub files: Vec<String>,
    #[serde(default)]
    pub partitions: Vec<Partition>,
}

#[derive(Serialize, Deserialize)]
pub struct Partition {
    /// The verifier's public inputs, without the constant one.
    pub inputs: Vec<String>,
    /// The SHA-256 digest of the circuit's values.
    pub witness: String,
}

/// Returns a case of a manifest, and the contents of its files.
pub fn load(manifest: &Path, name: &str) -> Result<(Statement, Vec<Vec<u8>>)> {
    let mut cases: BTreeMap<String, Case> = read_json(manifest)?;
    let case = cases.remove(name).with_context(|| format!("the manifest has no case {name}"))?;
    let payloads = case.files.iter().map(|file| read(&manifest.with_file_name(file)));
    Ok((case.statement, payloads.collect::<Result<_>>()?))
}

/// PoRep's payload, the output of the first commit phase. filecoin-proofs-api has a type with the
/// same JSON, but only for the network's sizes.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Commit1<Tree: Shape> {
    pub registered_proof: String,
    /// The map has one key, which names the size. Its value is indexed by partition and challenge.
    pub vanilla_proofs: BTreeMap<String, Vec<Vec<VanillaSealProof<Tree>>>>,
    pub comm_r: [u8; 32],
    pub comm_d: [u8; 32],
    pub replica_id: DefaultTreeDomain,
    pub seed: [u8; 32],
    pub ticket: [u8; 32],
}

impl<Tree: Shape> Commit1<Tree> {
    pub fn partitions(&self, size: Size) -> Result<&[Vec<VanillaSealProof<Tree>>]> {
        let key = seal_proof_name(size, size.place())?;
        let partitions = self.vanilla_proofs.get(&key);
        Ok(partitions.with_context(|| format!("vanilla_proofs lacks the key {key}"))?)
    }

    pub fn inputs(&self) -> Result<PublicInputs<DefaultTreeDomain, DefaultPieceDomain>> {
        Ok(PublicInputs {
            replica_id: self.replica_id,
            seed: Some(self.seed),
            tau: Some(Tau {
                comm_d: as_safe_commitment(&self.comm_d, "comm_d")?,
                comm_r: as_safe_commitment(&self.comm_r, "comm_r")?,
            }),
            k: None,
        })
    }
}

/// Returns a PoRep proof's name, such as StackedDrg2KiBV1_1. A test size has no name of its own,
/// so it takes that of the number it borrows, with the size replaced.
pub fn seal_proof_name(size: Size, number: u32) -> Result<String> {
    let name = format!("{:?}", registered::<RegisteredSealProof>(number)?);
    let (_, version) = name.split_once("iB").context("the name has no size")?;
    Ok(format!("StackedDrg{}{version}", spell(size)))
}
