//! Names Filecoin's circuits, and asks the crates for their settings and their blank forms.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use anyhow::{ensure, Context, Result};
use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar as Fr;
use clap::{Args, ValueEnum};
use filecoin_proofs::parameters::{
    public_params, window_post_public_params, winning_post_public_params,
};
use filecoin_proofs::{
    DefaultPieceHasher, MerkleTreeTrait, PoRepConfig, PoStConfig, TreeRHasher, LAYERS,
    WINDOW_POST_SECTOR_COUNT,
};
use filecoin_proofs_api::{RegisteredPoStProof, RegisteredSealProof, RegisteredUpdateProof};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_core::parameter_cache::CacheableParameters;
use storage_proofs_porep::stacked::{StackedCircuit, StackedCompound};
use storage_proofs_post::fallback::{self, FallbackPoStCircuit, FallbackPoStCompound};
use storage_proofs_update::{EmptySectorUpdateCircuit, EmptySectorUpdateCompound};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Porep,
    Window,
    Winning,
    Snap,
}

/// A sector size. The network has five. The crates also take 16 KiB and 32 KiB, for tests: their
/// trees have the shapes of 32 GiB and 64 GiB.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Size {
    #[value(name = "2KiB")]
    #[serde(rename = "2KiB")]
    KiB2 = 11,
    #[value(name = "16KiB")]
    #[serde(rename = "16KiB")]
    KiB16 = 14,
    #[value(name = "32KiB")]
    #[serde(rename = "32KiB")]
    KiB32 = 15,
    #[value(name = "8MiB")]
    #[serde(rename = "8MiB")]
    MiB8 = 23,
    #[value(name = "512MiB")]
    #[serde(rename = "512MiB")]
    MiB512 = 29,
    #[value(name = "32GiB")]
    #[serde(rename = "32GiB")]
    GiB32 = 35,
    #[value(name = "64GiB")]
    #[serde(rename = "64GiB")]
    GiB64 = 36,
}

impl Size {
    pub fn bytes(self) -> u64 {
        1 << self as u32
    }

    pub fn is_for_tests(self) -> bool {
        matches!(self, Size::KiB16 | Size::KiB32)
    }

    /// Registered proofs are numbered in groups of five, one for each size; this is the place in
    /// a group. A test size borrows the place of the size whose tree shape it has.
    pub fn place(self) -> u32 {
        match self {
            Size::KiB2 => 0,
            Size::MiB8 => 1,
            Size::MiB512 => 2,
            Size::GiB32 | Size::KiB16 => 3,
            Size::GiB64 | Size::KiB32 => 4,
        }
    }
}

/// Returns a kind or a size as the command line spells it.
pub fn spell(value: impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no value is hidden");
    value.get_name().to_owned()
}

/// The type of a sector's Poseidon trees. Most of the crates' functions are generic over it.
pub trait Shape: 'static + MerkleTreeTrait<Hasher = TreeRHasher> {}
impl<Tree: 'static + MerkleTreeTrait<Hasher = TreeRHasher>> Shape for Tree {}

/// Calls a generic function with the tree shape of a size. The crates' own macro for this would
/// compile everything for a fourth shape too, which none of our sizes has.
macro_rules! by_shape {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size.place() {
            3 => $function::<filecoin_proofs::SectorShapeSub8>($($argument),*),
            4 => $function::<filecoin_proofs::SectorShapeTop2>($($argument),*),
            _ => $function::<filecoin_proofs::SectorShapeBase>($($argument),*),
        }
    };
}
pub(crate) use by_shape;

/// Returns the registered proof with a number. The crates declare them in the order of their
/// numbers, and bincode reads an enum from the index of its variant.
pub fn registered<Proof: DeserializeOwned>(number: u32) -> Result<Proof> {
    bincode::deserialize(&number.to_le_bytes())
        .with_context(|| format!("{number} is not a registered proof of this kind"))
}

/// One circuit. All the registered proofs of a kind and a size share it, and share its key.
#[derive(Clone, Copy, Args, Serialize, Deserialize)]
pub struct Spec {
    pub kind: Kind,
    pub size: Size,
    /// PoRep's number of layers, if it is not the usual one for the size
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layers: Option<usize>,
}

impl fmt::Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", spell(self.kind), spell(self.size))?;
        match self.layers {
            Some(layers) => write!(out, "/{layers}-layers"),
            None => Ok(()),
        }
    }
}

/// The crates' table of layers as it was before we first wrote to it.
static USUAL_LAYERS: LazyLock<HashMap<u64, usize>> =
    LazyLock::new(|| LAYERS.read().unwrap().clone());

impl Spec {
    pub fn new(kind: Kind, size: Size) -> Self {
        let layers = None;
        Self { kind, size, layers }
    }

    /// Returns the number of the registered proof that the network uses today for this circuit.
    pub fn usual_proof(self) -> u32 {
        let first = match self.kind {
            Kind::Porep => 5,
            Kind::Window => 10,
            Kind::Winning | Kind::Snap => 0,
        };
        first + self.size.place()
    }

    fn check_size(self, number: u32) -> Result<()> {
        let fits = number % 5 == self.size.place();
        ensure!(fits, "registered proof {number} is not for {self}");
        Ok(())
    }

    /// Returns the settings of a PoRep or SnapDeals proof. The crates keep the number of layers in
    /// a global table instead, so this also writes it there.
    pub fn porep_config(self, number: u32) -> Result<PoRepConfig> {
        self.check_size(number)?;
        let bytes = self.size.bytes();
        let layers = self.layers.unwrap_or(USUAL_LAYERS[&bytes]);
        LAYERS.write().unwrap().insert(bytes, layers);
        let config = match self.kind {
            Kind::Snap => registered::<RegisteredUpdateProof>(number)?.as_v1_config(),
            _ => registered::<RegisteredSealProof>(number)?.as_v1_config(),
        };
        if !self.size.is_for_tests() {
            return Ok(config);
        }
        let (id, version) = (config.porep_id, config.api_version);
        PoRepConfig::new_groth16_with_features(bytes, id, version, config.api_features)
    }

    /// Returns the settings of a WindowPoSt or WinningPoSt proof.
    pub fn post_config(self, number: u32) -> Result<PoStConfig> {
        self.check_size(number)?;
        let fits = (number < 5) == (self.kind == Kind::Winning);
        ensure!(fits, "registered proof {number} is not for {self}");
        let mut config = registered::<RegisteredPoStProof>(number)?.as_v1_config();
        if self.size.is_for_tests() {
            config.sector_size = self.size.bytes().into();
            if self.kind == Kind::Window {
                config.sector_count = WINDOW_POST_SECTOR_COUNT.read().unwrap()[&self.size.bytes()];
            }
        }
        Ok(config)
    }

    pub fn post_params<Tree: Shape>(self, number: u32) -> Result<fallback::PublicParams> {
        let config = self.post_config(number)?;
        match self.kind {
            Kind::Winning => winning_post_public_params::<Tree>(&config),
            _ => window_post_public_params::<Tree>(&config),
        }
    }

    pub fn snap_params(self) -> storage_proofs_update::PublicParams {
        storage_proofs_update::PublicParams::from_sector_size(self.size.bytes())
    }

    /// Returns the circuit without values, from which the crates make a key.
    pub fn blank<Tree: Shape>(self) -> Result<AnyCircuit<Tree>> {
        let number = self.usual_proof();
        Ok(match self.kind {
            Kind::Porep => {
                let params = public_params::<Tree>(&self.porep_config(number)?)?;
                AnyCircuit::Porep(Box::new(PoRep::blank_circuit(&params)))
            }
            Kind::Window | Kind::Winning => {
                let params = self.post_params::<Tree>(number)?;
                AnyCircuit::Post(FallbackPoStCompound::blank_circuit(&params))
            }
            Kind::Snap => {
                let circuit = EmptySectorUpdateCompound::blank_circuit(&self.snap_params());
                AnyCircuit::Snap(Box::new(circuit))
            }
        })
    }

    /// Returns the identifier from which the crates make the names of this circuit's key files.
    pub fn key_id(self) -> Result<String> {
        fn id<Tree: Shape>(spec: Spec) -> Result<String> {
            let number = spec.usual_proof();
            match spec.kind {
                Kind::Porep => spec.porep_config(number)?.get_cache_identifier::<Tree>(),
                Kind::Snap => {
                    Ok(EmptySectorUpdateCompound::<Tree>::cache_identifier(&spec.snap_params()))
                }
                _ => spec.post_config(number)?.get_cache_identifier::<Tree>(),
            }
        }
        by_shape!(self.size, id(self))
    }
}

pub type PoRep<Tree> = StackedCompound<Tree, DefaultPieceHasher>;

/// Holds any of the crates' circuits, so that one function can take them all.
pub enum AnyCircuit<Tree: Shape> {
    Porep(Box<StackedCircuit<Tree, DefaultPieceHasher>>),
    Post(FallbackPoStCircuit<Tree>),
    Snap(Box<EmptySectorUpdateCircuit<Tree>>),
}

impl<Tree: Shape> Circuit<Fr> for AnyCircuit<Tree> {
    fn synthesize<CS: ConstraintSystem<Fr>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        match self {
            Self::Porep(circuit) => circuit.synthesize(cs),
            Self::Post(circuit) => circuit.synthesize(cs),
            Self::Snap(circuit) => circuit.synthesize(cs),
        }
    }
}
