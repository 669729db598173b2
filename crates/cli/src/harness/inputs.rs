//! A model's inputs: from files where the user gave some, and otherwise seeded noise.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use onnx_kiln_onnx::{Dim, Dtype, Port};

use super::tensor::{Tensor, Tensors};

/// Suits networks that halve an image five times, and is a plausible sentence.
const DEFAULT_SIZE: usize = 32;
const MOST_ELEMENTS: usize = 1 << 28;

#[derive(clap::Args)]
#[command(next_help_heading = "Inputs")]
pub struct InputFlags {
    /// Sizes for one set of inputs, as in batch=1,sequence=128 or image=1x3x224x224; repeat it for more sets
    #[arg(long = "shape", value_name = "NAME=SIZE,…", value_parser = shape)]
    shapes: Vec<BTreeMap<String, Vec<usize>>>,
    /// The bounds of an input's seeded values [default: -1:1 for floats, 0:1 for others]
    #[arg(long = "range", value_name = "NAME=LOW:HIGH", value_parser = range)]
    ranges: Vec<(String, (f64, f64))>,
    /// Take an input from an .npy file or an ONNX .pb tensor
    #[arg(long = "input", value_name = "NAME=FILE", value_parser = file)]
    files: Vec<(String, PathBuf)>,
    /// Seeds the values that no file gives
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn shape(text: &str) -> Result<BTreeMap<String, Vec<usize>>, String> {
    let entry = |entry: &str| {
        let (name, sizes) = entry.rsplit_once('=')?;
        Some((
            name.trim().to_owned(),
            sizes
                .split('x')
                .map(|size| size.trim().parse().ok())
                .collect::<Option<_>>()?,
        ))
    };
    let entries = text.split(',').map(entry).collect::<Option<_>>();
    entries.ok_or_else(|| "expected sizes such as batch=1,sequence=128 or image=1x3x224x224".into())
}

fn range(text: &str) -> Result<(String, (f64, f64)), String> {
    let parsed = text.rsplit_once('=').and_then(|(name, bounds)| {
        let (low, high) = bounds.split_once(':').unwrap_or((bounds, bounds));
        let (low, high): (f64, f64) = (low.parse().ok()?, high.parse().ok()?);
        (low <= high && (high - low).is_finite()).then(|| (name.to_owned(), (low, high)))
    });
    parsed.ok_or_else(|| {
        "expected an input and its bounds, such as input_ids=1000:20000, or one value".into()
    })
}

fn file(text: &str) -> Result<(String, PathBuf), String> {
    let parts = text
        .split_once('=')
        .map(|(name, file)| (name.to_owned(), file.into()));
    parts.ok_or_else(|| "expected an input and a file, such as image=cat.npy".into())
}

pub fn read(path: &Path, dtype: Option<Dtype>) -> Result<Tensor> {
    let tensor = fs::read(path)
        .map_err(Into::into)
        .and_then(|bytes| Tensor::parse(&bytes));
    let tensor = tensor.and_then(|tensor| {
        if let Some(dtype) = dtype {
            tensor.cast(dtype)
        } else {
            Ok(tensor)
        }
    });
    tensor.with_context(|| format!("Cannot use {}", path.display()))
}

/// The inputs' shapes, as in `1x16`, or `1x576 2x1x128` where they differ.
pub fn describe(inputs: &Tensors) -> String {
    let shape = |tensor: &Tensor| {
        tensor
            .dims
            .iter()
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join("x")
    };
    let mut shapes: Vec<_> = inputs
        .iter()
        .map(|(_, tensor)| shape(tensor))
        .filter(|shape| !shape.is_empty())
        .collect();
    shapes.dedup();
    if shapes.is_empty() {
        "scalar".into()
    } else {
        shapes.join(" ")
    }
}

fn free_names(port: &Port) -> impl Iterator<Item = (usize, &str)> {
    let dims = port.shape.iter().flatten().enumerate();
    dims.filter_map(|(axis, dim)| {
        if let Dim::Free(name) = dim {
            Some((axis, name.as_str()))
        } else {
            None
        }
    })
    .filter(|(_, name)| !name.is_empty())
}

impl InputFlags {
    /// One set of inputs for each `--shape`. `fixed` holds the dimensions that the build fixed.
    pub fn sets(&self, ports: &[Port], fixed: &BTreeMap<String, usize>) -> Result<Vec<Tensors>> {
        let port = |name: &str| {
            ports
                .iter()
                .find(|port| port.name == name)
                .with_context(|| {
                    let names: Vec<_> = ports
                        .iter()
                        .map(|port| format!("'{}'", port.name))
                        .collect();
                    format!(
                        "The model has no input '{name}'. It has {}",
                        names.join(", ")
                    )
                })
        };
        self.ranges
            .iter()
            .try_for_each(|(name, _)| port(name).map(drop))?;
        let given = self
            .files
            .iter()
            .map(|(name, path)| Ok((name.as_str(), read(path, Some(port(name)?.dtype))?)));
        let given = given.collect::<Result<BTreeMap<_, _>>>()?;
        let shapes = if self.shapes.is_empty() {
            &[BTreeMap::new()][..]
        } else {
            &self.shapes
        };

        let set = |shape: &BTreeMap<String, Vec<usize>>| {
            let whole = |port: &Port| {
                given
                    .get(&*port.name)
                    .map(|tensor| &tensor.dims)
                    .or(shape.get(&port.name))
            };
            let mut sizes: BTreeMap<&str, usize> = fixed
                .iter()
                .map(|(name, size)| (name.as_str(), *size))
                .collect();
            for (name, value) in shape {
                match value[..] {
                    [size] if ports.iter().flat_map(free_names).any(|free| free.1 == name) => {
                        sizes.insert(name, size);
                    }
                    _ if port(name).is_ok() => {}
                    _ => bail!(
                        "'{name}' in --shape is no input or dimension of the model. `onnx-kiln check` lists them."
                    ),
                }
            }
            for (port, dims) in ports.iter().filter_map(|port| Some((port, whole(port)?))) {
                sizes.extend(
                    free_names(port).filter_map(|(axis, name)| Some((name, *dims.get(axis)?))),
                );
            }
            let mut random = fastrand::Rng::with_seed(self.seed);
            let mut tensors = Vec::new();
            for port in ports {
                let dims = whole(port)
                    .cloned()
                    .map_or_else(|| default_dims(port, &mut sizes), Ok)?;
                let tensor = given
                    .get(&*port.name)
                    .cloned()
                    .map_or_else(|| self.noise(port, dims, &mut random), Ok);
                tensors.push((
                    port.name.clone(),
                    tensor.with_context(|| format!("Cannot make the input '{}'", port.name))?,
                ));
            }
            Ok(tensors)
        };
        shapes.iter().map(set).collect()
    }

    fn noise(&self, port: &Port, dims: Vec<usize>, random: &mut fastrand::Rng) -> Result<Tensor> {
        ensure!(port.dtype.is_wire(), "its type is {}", port.dtype);
        let count = dims
            .iter()
            .try_fold(1usize, |product, &dim| product.checked_mul(dim));
        let count = count.filter(|&count| count <= MOST_ELEMENTS);
        let count =
            count.with_context(|| format!("{dims:?} is more than {MOST_ELEMENTS} elements"))?;
        let is_float = port.dtype.is_float();
        // 0 and 1 are valid as token ids, masks and segment ids alike.
        let chosen = self
            .ranges
            .iter()
            .rfind(|(name, _)| *name == port.name)
            .map(|&(_, bounds)| bounds);
        let (low, high) = chosen.unwrap_or((if is_float { -1.0 } else { 0.0 }, 1.0));
        let mut next = || match is_float {
            true => low + (high - low) * random.f64(),
            false => low + ((high - low + 1.0) * random.f64()).floor(),
        };
        Tensor::from_numbers(port.dtype, dims, (0..count).map(|_| next()))
    }
}

/// Chooses the free dimensions that `sizes` lacks, and notes them there for the inputs that share them.
fn default_dims<'a>(port: &'a Port, sizes: &mut BTreeMap<&'a str, usize>) -> Result<Vec<usize>> {
    let name = &port.name;
    let shape = port
        .shape
        .as_ref()
        .with_context(|| format!("'{name}' has no declared shape. Add --shape {name}=1x…"))?;
    let size = |(axis, dim): (usize, &'a Dim)| match dim {
        Dim::Fixed(size) => *size as usize,
        Dim::Free(name) => {
            let is_batch = (axis == 0 && shape.len() > 1) || name.to_lowercase().contains("batch");
            let default = if is_batch { 1 } else { DEFAULT_SIZE };
            if name.is_empty() {
                default
            } else {
                *sizes.entry(name).or_insert(default)
            }
        }
    };
    Ok(shape.iter().enumerate().map(size).collect())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: InputFlags,
    }

    fn sets(flags: &str) -> Result<Vec<Tensors>> {
        let free = |name: &str| Dim::Free(name.into());
        let port = |name: &str, dtype, shape| Port {
            name: name.into(),
            dtype,
            shape: Some(shape),
        };
        let ports = [
            port("ids", Dtype::I64, vec![free("n"), free("length")]),
            port(
                "state",
                Dtype::F32,
                vec![Dim::Fixed(2), free("n"), free("")],
            ),
        ];
        Line::try_parse_from(["verify"].into_iter().chain(flags.split_whitespace()))?
            .flags
            .sets(&ports, &BTreeMap::new())
    }

    #[test]
    fn a_dimension_has_one_size_in_all_inputs() {
        let shapes = |flags| {
            sets(flags)
                .unwrap()
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
        };
        assert_eq!(shapes(""), ["1x32 2x1x32"]);
        assert_eq!(
            shapes("--shape n=3,length=5 --shape state=2x4x1"),
            ["3x5 2x3x32", "4x32 2x4x1"]
        );
    }

    #[test]
    fn noise_follows_the_seed_and_covers_its_range() {
        assert_eq!(sets("--seed 2").unwrap(), sets("--seed 2").unwrap());
        assert_ne!(sets("--seed 2").unwrap(), sets("--seed 3").unwrap());
        let ids = sets("--range ids=-1:1").unwrap()[0][0]
            .1
            .numbers()
            .map(|id| id as i64)
            .collect();
        assert_eq!(std::collections::BTreeSet::from([-1, 0, 1]), ids);
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            (
                "--shape lenght=3",
                "'lenght' in --shape is no input or dimension",
            ),
            ("--range id=0:1", "no input 'id'. It has 'ids', 'state'"),
            ("--range ids=0.5:1", "does not fit int64"),
            ("--shape length=99999999999", "more than 268435456 elements"),
            ("--input ids=absent.npy", "Cannot use absent.npy"),
        ];
        for (flags, expected) in cases {
            let message = format!("{:#}", sets(flags).unwrap_err());
            assert!(message.contains(expected), "{message}");
        }
    }
}
