//! Seals small sectors from fixed seeds, and writes the payloads that a prover would be handed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use filecoin_proofs as proofs;
use filecoin_proofs::{PieceInfo, PoRepConfig, PrivateReplicaInfo, SealPreCommitOutput};
use filecoin_proofs_api::seal::SealCommitPhase1Output;
use filecoin_proofs_api::ApiFeature;
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tempfile::TempDir;

use crate::circuits::{by_shape, spell, Kind, Shape, Size, Spec};
use crate::files::{write_gzip, write_json};
use crate::payloads::{seal_proof_name, Case, Commit1};
use crate::statement::{prover_id, Bytes32, Claim, Sector, Statement};
use crate::witness::synthesize;

/// This miner's varint has two bytes.
pub const MINER: u64 = 1234;
/// A small WindowPoSt partition holds two sectors, so these fill one and leave the next short.
const SECTORS: [u64; 3] = [7, 300, 70_000];
const EMPTY_SECTOR: u64 = 11;

/// Writes the payloads into a folder, with their manifest, payloads.json.
pub fn write_all(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut manifest = Manifest { folder, cases: BTreeMap::new() };
    for size in [Size::KiB2, Size::KiB16, Size::KiB32, Size::MiB8] {
        by_shape!(size, add_cases(&mut manifest, size))?;
    }
    write_json(&folder.join("payloads.json"), &manifest.cases)
}

fn add_cases<Tree: Shape>(manifest: &mut Manifest, size: Size) -> Result<()> {
    let mut porep = Spec::new(Kind::Porep, size);
    porep.layers = size.is_for_tests().then_some(11);
    let (usual, place) = (porep.usual_proof(), size.place());

    let empty = Sealed::new::<Tree>(porep, usual, EMPTY_SECTOR)?;
    manifest.add::<Tree>("", snap::<Tree>(&empty)?)?;
    if size == Size::MiB8 {
        // This size is here for SnapDeals, which has several partitions and 128 apex leaves in it.
        return Ok(());
    }

    let sealed = SECTORS.iter().map(|&sector| Sealed::new::<Tree>(porep, usual, sector));
    let sealed = sealed.collect::<Result<Vec<_>>>()?;
    manifest.add::<Tree>("-v1_1", commit::<Tree>(&sealed[1])?)?;
    manifest.add::<Tree>("", post::<Tree>(Kind::Winning, place, &sealed[1..2])?)?;
    manifest.add::<Tree>("-v1", post::<Tree>(Kind::Window, 5 + place, &sealed)?)?;
    manifest.add::<Tree>("-v1_2", post::<Tree>(Kind::Window, 10 + place, &sealed)?)?;
    if size == Size::KiB2 {
        for (variant, number) in [("-v1", 0), ("-synthetic", 10), ("-non-interactive", 15)] {
            let sealed = Sealed::new::<Tree>(porep, number, SECTORS[1])?;
            manifest.add::<Tree>(variant, commit::<Tree>(&sealed)?)?;
        }
    }
    Ok(())
}

/// A statement and the payloads that prove it.
type Job = (Statement, Vec<Vec<u8>>);

struct Manifest<'a> {
    folder: &'a Path,
    cases: BTreeMap<String, Case>,
}

impl Manifest<'_> {
    fn add<Tree: Shape>(&mut self, variant: &str, (statement, payloads): Job) -> Result<()> {
        let Spec { kind, size, .. } = statement.spec;
        let name = format!("{}-{}{variant}", spell(kind), spell(size));
        eprintln!("Writing {name}");
        let mut files = Vec::new();
        for (index, payload) in payloads.iter().enumerate() {
            files.push(match kind {
                Kind::Porep => format!("{name}.json.gz"),
                _ => format!("{name}.{index}.bin.gz"),
            });
            write_gzip(&self.folder.join(&files[index]), payload)?;
        }
        let mut porep_id = None;
        if kind == Kind::Porep {
            let config = statement.spec.porep_config(statement.registered_proof)?;
            porep_id = Some(Bytes32(config.porep_id));
        }
        let partitions = (0..statement.public_inputs::<Tree>()?.len())
            .map(|k| synthesize::<Tree>(&statement, &payloads, k, None))
            .collect::<Result<_>>()?;
        self.cases.insert(name, Case { statement, porep_id, files, partitions });
        Ok(())
    }
}

/// A sector's files in a temporary folder, which the crates also use as the sector's cache.
struct SectorFiles {
    cache: TempDir,
    data: PathBuf,
    replica: PathBuf,
    pieces: [PieceInfo; 1],
}

impl SectorFiles {
    /// Fills a sector with one piece: random bytes from a seed, or zeros without one.
    fn new(config: &PoRepConfig, seed: Option<u64>) -> Result<Self> {
        let length = config.unpadded_bytes_amount();
        let mut piece = vec![0; length.into()];
        if let Some(seed) = seed {
            ChaCha20Rng::seed_from_u64(seed).fill_bytes(&mut piece);
        }
        let cache = TempDir::new()?;
        let (data, replica) = (cache.path().join("data"), cache.path().join("replica"));
        let (info, _) = proofs::add_piece(&piece[..], File::create(&data)?, length, &[])?;
        File::create(&replica)?.set_len(config.sector_size.into())?;
        Ok(Self { cache, data, replica, pieces: [info] })
    }
}

struct Sealed {
    spec: Spec,
    registered_proof: u32,
    number: u64,
    ticket: Bytes32,
    files: SectorFiles,
    commitments: SealPreCommitOutput,
}

impl Sealed {
    fn new<Tree: Shape>(spec: Spec, registered_proof: u32, number: u64) -> Result<Self> {
        let config = spec.porep_config(registered_proof)?;
        let files = SectorFiles::new(&config, (number != EMPTY_SECTOR).then_some(number))?;
        let (cache, replica) = (files.cache.path(), files.replica.as_path());
        let ticket = Bytes32::named(&format!("ticket {number}"));
        let labels = proofs::seal_pre_commit_phase1::<_, _, _, Tree>(
            &config,
            cache,
            &files.data,
            replica,
            prover_id(MINER),
            number.into(),
            ticket.0,
            &files.pieces,
        )?;
        let commitments = proofs::seal_pre_commit_phase2(&config, labels, cache, replica)?;
        Ok(Self { spec, registered_proof, number, ticket, files, commitments })
    }

    fn public(&self) -> Sector {
        Sector { number: self.number, comm_r: Bytes32(self.commitments.comm_r) }
    }
}

fn commit<Tree: Shape>(sealed: &Sealed) -> Result<Job> {
    let Sealed { spec, registered_proof, ticket, .. } = *sealed;
    let config = spec.porep_config(registered_proof)?;
    let (cache, replica) = (sealed.files.cache.path(), sealed.files.replica.as_path());
    let (prover, id, pieces) = (prover_id(MINER), sealed.number.into(), &sealed.files.pieces);
    let (seed, roots) = (Bytes32::named("seed"), || sealed.commitments.clone());
    if config.feature_enabled(ApiFeature::SyntheticPoRep) {
        let prepare = proofs::generate_synth_proofs::<_, Tree>;
        prepare(&config, cache, replica, prover, id, ticket.0, roots(), pieces)?;
    }
    let open = proofs::seal_commit_phase1::<_, Tree>;
    let output = open(&config, cache, replica, prover, id, ticket.0, seed.0, roots(), pieces)?;
    let key = seal_proof_name(spec.size, spec.size.place())?;
    let mut json = serde_json::to_vec(&Commit1 {
        registered_proof: seal_proof_name(spec.size, registered_proof)?,
        vanilla_proofs: BTreeMap::from([(key, output.vanilla_proofs)]),
        comm_r: output.comm_r,
        comm_d: output.comm_d,
        replica_id: output.replica_id,
        seed: output.seed,
        ticket: output.ticket,
    })?;
    if !spec.size.is_for_tests() {
        // Where filecoin-proofs-api knows the size, its own type has the last word on the bytes.
        json = serde_json::to_vec(&serde_json::from_slice::<SealCommitPhase1Output>(&json)?)?;
    }
    let (sectors, comm_d) = ([sealed.public()], Bytes32(output.comm_d));
    let claim = Claim::Porep { miner: MINER, sectors, comm_d, ticket, seed };
    Ok((Statement { spec, registered_proof, claim }, vec![json]))
}

fn post<Tree: Shape>(kind: Kind, registered_proof: u32, sealed: &[Sealed]) -> Result<Job> {
    let spec = Spec::new(kind, sealed[0].spec.size);
    let config = spec.post_config(registered_proof)?;
    let randomness = Bytes32::named("randomness").in_field();
    let ids: Vec<_> = sealed.iter().map(|sector| sector.number.into()).collect();
    let challenge = proofs::generate_fallback_sector_challenges::<Tree>;
    let challenges = challenge(&config, &randomness.0, &ids, prover_id(MINER))?;
    let mut payloads = Vec::new();
    for (Sealed { files, commitments, .. }, id) in sealed.iter().zip(ids) {
        let (replica, cache) = (files.replica.clone(), files.cache.path().into());
        let replica = PrivateReplicaInfo::<Tree>::new(replica, commitments.comm_r, cache)?;
        let proof = proofs::generate_single_vanilla_proof(&config, id, &replica, &challenges[&id])?;
        payloads.push(bincode::serialize(&proof)?);
    }
    let sectors = sealed.iter().map(Sealed::public).collect();
    let claim = Claim::Post { miner: MINER, sectors, randomness };
    Ok((Statement { spec, registered_proof, claim }, payloads))
}

/// Puts new data into a sector that was sealed empty.
fn snap<Tree: Shape>(empty: &Sealed) -> Result<Job> {
    let spec = Spec::new(Kind::Snap, empty.spec.size);
    let registered_proof = spec.usual_proof();
    let porep_config = spec.porep_config(registered_proof)?;
    let config = proofs::SectorUpdateConfig::from_porep_config(&porep_config);
    let (old, new) = (&empty.files, SectorFiles::new(&porep_config, Some(empty.number))?);
    let (old_cache, new_cache) = (old.cache.path(), new.cache.path());
    let encoded = proofs::encode_into::<Tree>(
        &config,
        &new.replica,
        new_cache,
        &old.replica,
        old_cache,
        &new.data,
        &new.pieces,
    )?;
    let roots = [empty.commitments.comm_r, encoded.comm_r_new, encoded.comm_d_new];
    let [comm_r_old, comm_r_new, comm_d_new] = roots.map(Bytes32);
    let partitions = proofs::generate_partition_proofs::<Tree>(
        config,
        comm_r_old.0,
        comm_r_new.0,
        comm_d_new.0,
        &old.replica,
        old_cache,
        &new.replica,
        new_cache,
    )?;
    let payloads = partitions.iter().map(bincode::serialize).collect::<Result<_, _>>()?;
    let claim = Claim::Snap { comm_r_old, comm_r_new, comm_d_new };
    Ok((Statement { spec, registered_proof, claim }, payloads))
}
