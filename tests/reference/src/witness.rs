//! Synthesizes the crates' circuits with the values of a payload, and digests those values.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{bail, ensure, Context, Result};
use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar as Fr;
use ff::Field;
use filecoin_proofs::parameters::public_params;
use filecoin_proofs::{
    as_safe_commitment, get_num_partition_for_fallback_post, partition_vanilla_proofs,
    SectorUpdateConfig,
};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_post::fallback::FallbackPoStCompound;
use storage_proofs_update::EmptySectorUpdateCompound;

use crate::circuits::{AnyCircuit, PoRep, Shape};
use crate::files::field_hex;
use crate::payloads::{Commit1, Partition};
use crate::statement::{post_inputs, Claim, Statement};

type Terms = LinearCombination<Fr>;

/// Synthesizes partition k, and checks that it satisfies its rows and has the verifier's inputs.
/// The digest and the dump hold the constant one, the other inputs and then the auxiliary values,
/// each as 32 little-endian bytes.
pub fn synthesize<Tree: Shape>(
    statement: &Statement,
    payloads: &[Vec<u8>],
    k: usize,
    dump: Option<&Path>,
) -> Result<Partition> {
    let inputs = statement.public_inputs::<Tree>()?;
    let inputs = inputs.get(k).with_context(|| format!("there is no partition {k}"))?;
    let mut values = Values { inputs: vec![Fr::ONE], ..Values::default() };
    circuit::<Tree>(statement, payloads, k)?.synthesize(&mut values)?;

    let mut digest = Sha256::new();
    let mut dump = dump.map(File::create).transpose()?.map(BufWriter::new);
    for bytes in values.inputs.iter().chain(&values.aux).map(Fr::to_bytes_le) {
        digest.update(bytes);
        dump.as_mut().map_or(Ok(()), |dump| dump.write_all(&bytes))?;
    }
    dump.as_mut().map_or(Ok(()), Write::flush)?;

    if let Some(row) = values.first_unsatisfied {
        bail!("row {row} of partition {k} is not satisfied");
    }
    ensure!(values.inputs[1..] == inputs[..], "the inputs of partition {k} are not the verifier's");
    Ok(Partition {
        inputs: inputs.iter().map(field_hex).collect(),
        witness: hex::encode(digest.finalize()),
    })
}

/// Returns partition k's circuit with its values, made as the crates' prover makes it.
fn circuit<Tree: Shape>(
    statement: &Statement,
    payloads: &[Vec<u8>],
    k: usize,
) -> Result<AnyCircuit<Tree>> {
    let (spec, number) = (statement.spec, statement.registered_proof);
    let missing = || format!("the payload lacks partition {k}");
    Ok(match statement.claim()? {
        Claim::Porep { .. } => {
            let params = public_params::<Tree>(&spec.porep_config(number)?)?;
            let commit: Commit1<Tree> = serde_json::from_slice(&payloads.concat())?;
            let proofs = commit.partitions(spec.size)?.get(k).with_context(missing)?;
            let circuit = PoRep::circuit(&commit.inputs()?, (), proofs, &params, Some(k))?;
            AnyCircuit::Porep(Box::new(circuit))
        }
        Claim::Post { miner, sectors, randomness } => {
            let (config, params) = (spec.post_config(number)?, spec.post_params::<Tree>(number)?);
            let inputs = post_inputs(*miner, sectors, *randomness)?;
            let count = get_num_partition_for_fallback_post(&config, sectors.len());
            let proofs = decode(payloads)?;
            let all = partition_vanilla_proofs::<Tree>(&config, &params, &inputs, count, &proofs)?;
            let (proof, nothing) = (all.get(k).with_context(missing)?, Default::default());
            let circuit = FallbackPoStCompound::circuit(&inputs, nothing, proof, &params, Some(k))?;
            AnyCircuit::Post(circuit)
        }
        Claim::Snap { comm_r_old, comm_r_new, comm_d_new } => {
            let inputs = storage_proofs_update::PublicInputs {
                k,
                comm_r_old: as_safe_commitment(&comm_r_old.0, "comm_r_old")?,
                comm_d_new: as_safe_commitment(&comm_d_new.0, "comm_d_new")?,
                comm_r_new: as_safe_commitment(&comm_r_new.0, "comm_r_new")?,
                h: SectorUpdateConfig::from_porep_config(&spec.porep_config(number)?).h,
            };
            let (proofs, params) = (decode(payloads)?, spec.snap_params());
            let proof = proofs.get(k).with_context(missing)?;
            let circuit = EmptySectorUpdateCompound::circuit(&inputs, (), proof, &params, Some(k))?;
            AnyCircuit::Snap(Box::new(circuit))
        }
    })
}

fn decode<Proof: DeserializeOwned>(payloads: &[Vec<u8>]) -> Result<Vec<Proof>> {
    payloads.iter().map(|bytes| Ok(bincode::deserialize(bytes)?)).collect()
}

/// A constraint system that keeps the variables' values and checks each row against them.
#[derive(Default)]
struct Values {
    inputs: Vec<Fr>,
    aux: Vec<Fr>,
    rows: usize,
    first_unsatisfied: Option<usize>,
}

impl ConstraintSystem<Fr> for Values {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Fr, SynthesisError>,
    {
        self.aux.push(value()?);
        Ok(Variable::new_unchecked(Index::Aux(self.aux.len() - 1)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Fr, SynthesisError>,
    {
        self.inputs.push(value()?);
        Ok(Variable::new_unchecked(Index::Input(self.inputs.len() - 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(Terms) -> Terms,
        LB: FnOnce(Terms) -> Terms,
        LC: FnOnce(Terms) -> Terms,
    {
        let row = [a(Terms::zero()), b(Terms::zero()), c(Terms::zero())];
        let [a, b, c] = row.map(|terms| terms.eval(&self.inputs, &self.aux));
        if a * b != c {
            self.first_unsatisfied.get_or_insert(self.rows);
        }
        self.rows += 1;
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
