//! Fingerprints the three matrices of a circuit as bellperson synthesizes it.
//!
//! The fingerprint of a matrix is the sum, over its rows i and their terms, of
//! coefficient * R^i * weight, where input j weighs S^j and auxiliary variable j weighs T^(j+1).
//! So the order of rows and variables matters, but the order of a row's terms does not, nor do
//! terms that are zero or repeated.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar as Fr;
use clap::ValueEnum;
use ff::Field;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::circuits::{by_shape, Kind, Shape, Size, Spec};
use crate::files::{field_hex, read_json, write_json};

type Terms = LinearCombination<Fr>;

#[derive(Serialize, Deserialize)]
pub struct Rows {
    constraints: usize,
    inputs: usize,
    aux: usize,
    a: String,
    b: String,
    c: String,
}

pub fn fingerprint(spec: Spec, dump: Option<&Path>) -> Result<Rows> {
    fn synthesize<Tree: Shape>(spec: Spec, recorder: &mut Recorder) -> Result<()> {
        Ok(spec.blank::<Tree>()?.synthesize(recorder)?)
    }
    let mut recorder = Recorder {
        rows: 0,
        inputs: 1,
        aux: 0,
        row_base: from_name("rows"),
        row_weight: Fr::ONE,
        input_weights: Powers::of(from_name("inputs")),
        aux_weights: Powers::of(from_name("aux")),
        sums: [Fr::ZERO; 3],
        dump: dump.map(File::create).transpose()?.map(BufWriter::new),
        namespaces: Vec::new(),
    };
    by_shape!(spec.size, synthesize(spec, &mut recorder))?;
    if let Some(dump) = &mut recorder.dump {
        dump.flush()?;
    }
    let [a, b, c] = recorder.sums.each_ref().map(field_hex);
    Ok(Rows { constraints: recorder.rows, inputs: recorder.inputs, aux: recorder.aux, a, b, c })
}

/// Fingerprints every circuit of some sizes into a JSON file, whose other entries are kept.
pub fn update_table(path: &Path, sizes: &[Size]) -> Result<()> {
    let mut table = BTreeMap::<String, Rows>::new();
    if path.exists() {
        table = read_json(path)?;
    }
    for &size in sizes {
        let kinds = Kind::value_variants().iter();
        let mut specs: Vec<_> = kinds.map(|&kind| Spec::new(kind, size)).collect();
        if size.is_for_tests() {
            let mut spec = Spec::new(Kind::Porep, size);
            spec.layers = Some(11);
            specs.push(spec);
        }
        for spec in specs {
            eprintln!("Fingerprinting {spec}");
            table.insert(spec.to_string(), fingerprint(spec, None)?);
            write_json(path, &table)?;
        }
    }
    Ok(())
}

/// Returns the SHA-256 digest of a name, read as a big-endian number, in the field.
fn from_name(name: &str) -> Fr {
    let append = |number: Fr, &byte: &u8| number * Fr::from(256) + Fr::from(u64::from(byte));
    Sha256::digest(name).iter().fold(Fr::ZERO, append)
}

/// Gives any power of a number below 2^28 with one multiplication, from two small tables.
struct Powers {
    low: Vec<Fr>,
    high: Vec<Fr>,
}

impl Powers {
    const STEP: usize = 1 << 14;

    fn of(base: Fr) -> Self {
        let table = |step: Fr| {
            let powers = std::iter::successors(Some(Fr::ONE), |power| Some(power * step));
            powers.take(Self::STEP).collect()
        };
        Self { low: table(base), high: table(base.pow_vartime([Self::STEP as u64])) }
    }

    fn get(&self, exponent: usize) -> Fr {
        self.low[exponent % Self::STEP] * self.high[exponent / Self::STEP]
    }
}

/// A constraint system that adds each row to the fingerprints and then forgets it. It never asks
/// for a variable's value, and asks for names only when it writes a dump.
struct Recorder {
    rows: usize,
    inputs: usize,
    aux: usize,
    row_base: Fr,
    row_weight: Fr,
    input_weights: Powers,
    aux_weights: Powers,
    sums: [Fr; 3],
    dump: Option<BufWriter<File>>,
    namespaces: Vec<String>,
}

impl Recorder {
    fn add_row(&mut self, row: &[Terms; 3]) {
        for (sum, terms) in self.sums.iter_mut().zip(row) {
            let mut total = Fr::ZERO;
            for (&index, coefficient) in terms.iter_inputs() {
                total += self.input_weights.get(index) * coefficient;
            }
            for (&index, coefficient) in terms.iter_aux() {
                total += self.aux_weights.get(index + 1) * coefficient;
            }
            *sum += total * self.row_weight;
        }
        self.row_weight *= self.row_base;
        self.rows += 1;
    }

    fn dump_row(&mut self, row: &[Terms; 3], name: String) {
        let [a, b, c] = row.each_ref().map(terms_as_text);
        let path = self.namespaces.join("/");
        let dump = self.dump.as_mut().expect("a dump was asked for");
        writeln!(dump, "{a}|{b}|{c}|{path}/{name}").expect("the dump could not be written");
    }
}

/// Spells terms as in "i0:1 x17:2a": merged, without zeros, inputs first, and by rising index.
fn terms_as_text(terms: &Terms) -> String {
    let mut merged = BTreeMap::new();
    for (variable, coefficient) in terms.iter() {
        let key = match variable.get_unchecked() {
            Index::Input(index) => ('i', index),
            Index::Aux(index) => ('x', index),
        };
        *merged.entry(key).or_insert(Fr::ZERO) += coefficient;
    }
    merged.retain(|_, coefficient| *coefficient != Fr::ZERO);
    let words = merged.iter().map(|((letter, index), coefficient)| {
        let digits = field_hex(coefficient);
        format!("{letter}{index}:{}", digits.trim_start_matches('0'))
    });
    words.collect::<Vec<_>>().join(" ")
}

impl ConstraintSystem<Fr> for Recorder {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, _: F) -> Result<Variable, SynthesisError> {
        self.aux += 1;
        Ok(Variable::new_unchecked(Index::Aux(self.aux - 1)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, _: F) -> Result<Variable, SynthesisError> {
        self.inputs += 1;
        Ok(Variable::new_unchecked(Index::Input(self.inputs - 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, name: A, a: LA, b: LB, c: LC)
    where
        A: FnOnce() -> AR,
        AR: Into<String>,
        LA: FnOnce(Terms) -> Terms,
        LB: FnOnce(Terms) -> Terms,
        LC: FnOnce(Terms) -> Terms,
    {
        let row = [a(Terms::zero()), b(Terms::zero()), c(Terms::zero())];
        self.add_row(&row);
        if self.dump.is_some() {
            self.dump_row(&row, name().into());
        }
    }

    fn push_namespace<NR: Into<String>, N: FnOnce() -> NR>(&mut self, name: N) {
        if self.dump.is_some() {
            self.namespaces.push(name().into());
        }
    }

    fn pop_namespace(&mut self) {
        self.namespaces.pop();
    }

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
