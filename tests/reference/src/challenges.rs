//! Records the challenges and parents that the crates derive for full-size sectors. They depend
//! only on public values, so arbitrary commitments serve and nothing is sealed.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use filecoin_proofs::parameters::public_params;
use filecoin_proofs::{
    as_safe_commitment, generate_fallback_sector_challenges, DefaultPieceDomain, TreeRHasher,
};
use serde_json::{json, Value};
use sha2::{Digest, Sha256};
use storage_proofs_core::drgraph::Graph;
use storage_proofs_porep::stacked::{generate_replica_id, PublicInputs, Tau};

use crate::circuits::{by_shape, spell, Kind, Shape, Size, Spec};
use crate::files::write_json;
use crate::seal::MINER;
use crate::statement::{prover_id, Bytes32, Claim, Sector, Statement};

const FIRST_SECTOR: u64 = 70_000;

pub fn write_all(path: &Path) -> Result<()> {
    let mut cases = BTreeMap::new();
    for size in [Size::GiB32, Size::GiB64] {
        for (kind, variant, first_number) in [
            (Kind::Porep, "-v1", 0),
            (Kind::Porep, "-v1_1", 5),
            (Kind::Porep, "-synthetic", 10),
            (Kind::Winning, "", 0),
            (Kind::Window, "-v1", 5),
            (Kind::Window, "-v1_2", 10),
        ] {
            let (spec, number) = (Spec::new(kind, size), first_number + size.place());
            let case = match kind {
                Kind::Porep => by_shape!(size, porep(spec, number)),
                _ => by_shape!(size, post(spec, number)),
            };
            cases.insert(format!("{}-{}{variant}", spell(kind), spell(size)), case?);
        }
    }
    write_json(path, &cases)
}

fn porep<Tree: Shape>(spec: Spec, registered_proof: u32) -> Result<Value> {
    let config = spec.porep_config(registered_proof)?;
    let params = public_params::<Tree>(&config)?;
    let [ticket, seed] = ["ticket", "seed"].map(Bytes32::named);
    let [comm_r, comm_d] = ["comm_r", "comm_d"].map(|name| Bytes32::named(name).in_field());
    let (prover, porep_id) = (prover_id(MINER), config.porep_id);
    let replica_id = generate_replica_id::<TreeRHasher, _>(
        &prover,
        FIRST_SECTOR,
        &ticket.0,
        comm_d.0,
        &porep_id,
    );
    let inputs = PublicInputs::<_, DefaultPieceDomain> {
        replica_id,
        seed: Some(seed.0),
        tau: Some(Tau {
            comm_d: as_safe_commitment(&comm_d.0, "comm_d")?,
            comm_r: as_safe_commitment(&comm_r.0, "comm_r")?,
        }),
        k: None,
    };
    let nodes = params.graph.size();
    let challenges = |k| inputs.challenges(&params.challenges, nodes, Some(k));
    let mut parents = BTreeMap::new();
    for node in [1, 2, 3, 1000, challenges(0)[0], nodes / 2, nodes - 1] {
        params.graph.parents(node, parents.entry(node).or_insert([0; 14]))?;
    }

    let sectors = [Sector { number: FIRST_SECTOR, comm_r }];
    let claim = Claim::Porep { miner: MINER, sectors, comm_d, ticket, seed };
    let statement = Statement { spec, registered_proof, claim };
    let mut digest = Sha256::new();
    for input in statement.public_inputs::<Tree>()?.concat() {
        digest.update(input.to_bytes_le());
    }
    let mut case = serde_json::to_value(statement)?;
    case["porep_id"] = hex::encode(porep_id).into();
    case["replica_id"] = hex::encode(replica_id).into();
    case["challenges"] = json!({"0": challenges(0), "9": challenges(9)});
    case["parents"] = json!(parents);
    // This digest covers the inputs of all ten partitions, and so the parents of every challenge.
    case["inputs_digest"] = hex::encode(digest.finalize()).into();
    Ok(case)
}

/// Records the challenges of WinningPoSt's one sector, or those of a few sectors at the ends of a
/// full WindowPoSt partition and at the start of the next.
fn post<Tree: Shape>(spec: Spec, registered_proof: u32) -> Result<Value> {
    let config = spec.post_config(registered_proof)?;
    let full = config.sector_count as u64;
    let positions = match spec.kind {
        Kind::Winning => vec![0],
        _ => vec![0, 1, full - 1, full, full + 1],
    };
    let all = 0..=positions[positions.len() - 1];
    let ids: Vec<_> = all.map(|position| (FIRST_SECTOR + position).into()).collect();
    let randomness = Bytes32::named("randomness").in_field();
    let challenge = generate_fallback_sector_challenges::<Tree>;
    let challenges = challenge(&config, &randomness.0, &ids, prover_id(MINER))?;
    let sectors = positions.iter().map(|&position| {
        json!({
            "number": FIRST_SECTOR + position,
            "partition": position / full,
            "index": position % full,
            "challenges": challenges[&ids[position as usize]],
        })
    });
    Ok(json!({
        "kind": spec.kind,
        "size": spec.size,
        "registered_proof": registered_proof,
        "randomness": randomness,
        "sectors": sectors.collect::<Vec<_>>(),
    }))
}
