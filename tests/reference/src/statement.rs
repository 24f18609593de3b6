//! Describes what a proof claims, and derives its public inputs as the crates' verifier does.

use anyhow::{bail, Context, Result};
use blstrs::Scalar as Fr;
use filecoin_proofs::{
    as_safe_commitment, get_num_partition_for_fallback_post, get_seal_inputs,
    get_sector_update_inputs, DefaultTreeDomain,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_post::fallback::{self, FallbackPoStCompound, PublicSector};

use crate::circuits::{Kind, Shape, Spec};

/// Thirty-two bytes, which JSON holds in hexadecimal and in their own order. A commitment is a
/// little-endian number.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bytes32(#[serde(with = "hex")] pub [u8; 32]);

impl Bytes32 {
    /// Returns arbitrary bytes that depend only on a name.
    pub fn named(name: &str) -> Self {
        Self(Sha256::digest(name).into())
    }

    /// Clears the top two bits, as the chain does to make a field element of its randomness.
    pub fn in_field(mut self) -> Self {
        self.0[31] &= 0x3f;
        self
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sector {
    pub number: u64,
    pub comm_r: Bytes32,
}

/// Everything that a verifier knows besides the proof.
#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    #[serde(flatten)]
    pub spec: Spec,
    pub registered_proof: u32,
    #[serde(flatten)]
    pub claim: Claim,
}

/// The part of a statement that differs between the kinds. Its fields tell the variants apart.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "a field is missing or malformed; see `verify --help`")]
pub enum Claim {
    Porep { miner: u64, sectors: [Sector; 1], comm_d: Bytes32, ticket: Bytes32, seed: Bytes32 },
    Post { miner: u64, sectors: Vec<Sector>, randomness: Bytes32 },
    Snap { comm_r_old: Bytes32, comm_r_new: Bytes32, comm_d_new: Bytes32 },
}

/// Returns a miner's prover id: its number as a varint, padded with zeros.
pub fn prover_id(miner: u64) -> [u8; 32] {
    let mut id = [0; 32];
    let mut rest = miner;
    for byte in &mut id {
        *byte = (rest % 128) as u8;
        rest /= 128;
        if rest > 0 {
            *byte += 128;
        }
    }
    id
}

pub fn post_inputs(
    miner: u64,
    sectors: &[Sector],
    randomness: Bytes32,
) -> Result<fallback::PublicInputs<DefaultTreeDomain>> {
    let public = |sector: &Sector| {
        Ok(PublicSector {
            id: sector.number.into(),
            comm_r: as_safe_commitment(&sector.comm_r.0, "comm_r")?,
        })
    };
    Ok(fallback::PublicInputs {
        randomness: as_safe_commitment(&randomness.0, "randomness")?,
        prover_id: as_safe_commitment(&prover_id(miner), "prover_id")?,
        sectors: sectors.iter().map(public).collect::<Result<_>>()?,
        k: None,
    })
}

impl Statement {
    /// Returns the claim, after checking that it is of the statement's kind.
    pub fn claim(&self) -> Result<&Claim> {
        match (self.spec.kind, &self.claim) {
            (Kind::Porep, Claim::Porep { .. })
            | (Kind::Window | Kind::Winning, Claim::Post { .. })
            | (Kind::Snap, Claim::Snap { .. }) => Ok(&self.claim),
            _ => bail!("the fields are not those of {}", self.spec),
        }
    }

    /// Returns the public inputs of each partition, without the constant one.
    pub fn public_inputs<Tree: Shape>(&self) -> Result<Vec<Vec<Fr>>> {
        let (spec, number) = (self.spec, self.registered_proof);
        match self.claim()? {
            Claim::Porep { miner, sectors: [sector], comm_d, ticket, seed } => {
                let config = spec.porep_config(number)?;
                let (prover, id) = (prover_id(*miner), sector.number.into());
                let comm_r = sector.comm_r.0;
                get_seal_inputs::<Tree>(&config, comm_r, comm_d.0, prover, id, ticket.0, seed.0)
            }
            Claim::Post { miner, sectors, randomness } => {
                let config = spec.post_config(number)?;
                let params = spec.post_params::<Tree>(number)?;
                let mut inputs = post_inputs(*miner, sectors, *randomness)?;
                if spec.kind == Kind::Winning {
                    // The circuit has a copy of the one sector for each challenge.
                    let sector = inputs.sectors.first().context("there is no sector")?;
                    inputs.sectors = vec![sector.clone(); params.sector_count];
                }
                let derive = FallbackPoStCompound::<Tree>::generate_public_inputs;
                let partitions = 0..get_num_partition_for_fallback_post(&config, sectors.len());
                partitions.map(|k| derive(&inputs, &params, Some(k))).collect()
            }
            Claim::Snap { comm_r_old, comm_r_new, comm_d_new } => {
                let config = spec.porep_config(number)?;
                get_sector_update_inputs::<Tree>(&config, comm_r_old.0, comm_r_new.0, comm_d_new.0)
            }
        }
    }
}
