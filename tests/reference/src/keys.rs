//! Makes keys with bellperson's own generator.
//!
//! The generator's seed is no secret, so anyone can forge proofs under these keys. They still get
//! the names of the network's keys, because the crates look for no others.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use bellperson::groth16::{generate_random_parameters, Parameters};
use blstrs::Bls12;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use sha2::{Digest, Sha256};
use storage_proofs_core::parameter_cache::{parameter_id, verifying_key_id};

use crate::circuits::{by_shape, Shape, Spec};

/// Writes a circuit's `.params` and `.vk` into a folder, unless the `.params` is there already.
pub fn make(spec: Spec, folder: &Path) -> Result<()> {
    let id = spec.key_id()?;
    let params_path = folder.join(parameter_id(&id));
    let vk_path = folder.join(verifying_key_id(&id));
    if !params_path.exists() {
        fs::create_dir_all(folder)?;
        eprintln!("Making the key of {spec}");
        let params = by_shape!(spec.size, generate(spec))?;
        params.vk.write(File::create(&vk_path)?)?;
        // The large file gets its name last, so an interrupted run leaves no key that looks whole.
        let partial_path = params_path.with_extension("partial");
        let mut partial = BufWriter::new(File::create(&partial_path)?);
        params.write(&mut partial)?;
        partial.flush()?;
        fs::rename(partial_path, &params_path)?;
    }
    println!("{}\n{}", params_path.display(), vk_path.display());
    Ok(())
}

fn generate<Tree: Shape>(spec: Spec) -> Result<Parameters<Bls12>> {
    let mut random = ChaCha20Rng::from_seed(Sha256::digest(spec.to_string()).into());
    Ok(generate_random_parameters(spec.blank::<Tree>()?, &mut random)?)
}
