//! A model's inputs: from files where the user gave some, and otherwise drawn as the compiler's examples say.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use onnx_kiln_compiler::examples::{
    Cache, Draft, Examples, Given, Situation, Values, dimension_names,
};
use onnx_kiln_onnx::{Dtype, Graph, Port};

use super::tensor::{Tensor, Tensors};

const MOST_ELEMENTS: usize = 1 << 28;

#[derive(clap::Args)]
#[command(next_help_heading = "Inputs")]
pub struct InputFlags {
    /// Sizes for one set of inputs, as in batch=1,sequence=128 or image=1x3x224x224; repeat it for more sets
    #[arg(long = "shape", value_name = "NAME=SIZE,…", value_parser = shape)]
    shapes: Vec<BTreeMap<String, Vec<usize>>>,
    /// The bounds of an input's seeded values [default: what suits the input]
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

/// The inputs that may be tried, before any is drawn.
pub struct Candidates<'a> {
    flags: &'a InputFlags,
    files: BTreeMap<&'a str, Tensor>,
    /// The situations for each `--shape`, or for the defaults.
    pub sets: Vec<Vec<Situation>>,
}

fn port<'a>(graph: &'a Graph, name: &str) -> Result<&'a Port> {
    let found = graph.inputs.iter().find(|port| port.name == name);
    found.with_context(|| {
        let quoted = |port: &Port| format!("'{}'", port.name);
        let names: Vec<_> = graph.inputs.iter().map(quoted).collect();
        format!(
            "The model has no input '{name}'. It has {}",
            names.join(", ")
        )
    })
}

/// Adds one `--shape` to what is given. A file's shape stands.
fn with_shape(
    mut given: Given,
    shape: &BTreeMap<String, Vec<usize>>,
    graph: &Graph,
) -> Result<Given> {
    let dimensions = dimension_names(graph);
    for (name, dims) in shape {
        match dims[..] {
            [size] if dimensions.contains(name) => {
                given.sizes.insert(name.clone(), size);
            }
            _ if port(graph, name).is_ok() => {
                given.shapes.entry(name.clone()).or_insert(dims.clone());
            }
            _ => bail!(
                "'{name}' in --shape is no input or dimension of the model. `onnx-kiln check` lists them."
            ),
        }
    }
    for Port { name, shape, .. } in &graph.inputs {
        ensure!(
            shape.is_some() || given.shapes.contains_key(name),
            "'{name}' has no declared shape. Add --shape {name}=1x…"
        );
    }
    Ok(given)
}

/// A prompt, and the tokens after it.
pub struct Conversation {
    /// The length of the prompt.
    pub context: usize,
    pub caches: Vec<Cache>,
    /// The inputs of each run. Only the first has the caches.
    pub steps: Vec<Tensors>,
}

const NO_SIZE: &str =
    "The expressions in the inputs' shapes come to no size. Give sizes with --shape.";

impl InputFlags {
    /// Candidates without any sets, and what is given for each `--shape`.
    fn read(
        &self,
        graph: &Graph,
        fixed: &BTreeMap<String, usize>,
    ) -> Result<(Candidates<'_>, Vec<Given>)> {
        for (name, _) in &self.ranges {
            port(graph, name)?;
        }
        let (mut files, mut given) = (BTreeMap::new(), Given::default());
        given.sizes.clone_from(fixed);
        for (name, path) in &self.files {
            let tensor = read(path, Some(port(graph, name)?.dtype))?;
            given.shapes.insert(name.clone(), tensor.dims.clone());
            files.insert(name.as_str(), tensor);
        }
        let shapes = if self.shapes.is_empty() {
            &[BTreeMap::new()][..]
        } else {
            &self.shapes
        };
        let givens = shapes
            .iter()
            .map(|shape| with_shape(given.clone(), shape, graph));
        let candidates = Candidates {
            flags: self,
            files,
            sets: Vec::new(),
        };
        Ok((candidates, givens.collect::<Result<_>>()?))
    }

    /// `fixed` holds the dimensions that the build fixed.
    pub fn candidates(
        &self,
        graph: &Graph,
        fixed: &BTreeMap<String, usize>,
    ) -> Result<Candidates<'_>> {
        let (mut candidates, givens) = self.read(graph, fixed)?;
        let examples = Examples::new(graph);
        for given in &givens {
            let situations = examples.situations(given);
            let first = situations
                .iter()
                .find_map(|situation| situation.attempts.first());
            // A mistake in the flags shows now, and not after the build.
            candidates.draw(first.context(NO_SIZE)?)?;
            candidates.sets.push(situations);
        }
        Ok(candidates)
    }

    /// A prompt of `context` tokens, and then `tokens` runs of one each.
    pub fn conversation(
        &self,
        graph: &Graph,
        fixed: &BTreeMap<String, usize>,
        context: usize,
        tokens: usize,
    ) -> Result<Conversation> {
        let (candidates, givens) = self.read(graph, fixed)?;
        let [given] = &givens[..] else {
            bail!("--generate takes at most one --shape.");
        };
        let examples = Examples::new(graph);
        let caches = examples.caches();
        ensure!(
            !caches.is_empty(),
            "--generate needs a decoder with a cache, and no input of this model grows as one does."
        );
        let prompt = examples.step(given, 0, context).context(NO_SIZE)?;
        let mut steps = vec![candidates.draw(&prompt)?];
        for past in context..context + tokens {
            let mut drafts = examples.step(given, past, 1).context(NO_SIZE)?;
            drafts.retain(|draft| caches.iter().all(|cache| cache.input != draft.name));
            steps.push(candidates.draw(&drafts)?);
        }
        Ok(Conversation {
            context,
            caches,
            steps,
        })
    }
}

impl Candidates<'_> {
    /// Each `--shape` is one set of inputs.
    pub fn wants_every_situation(&self) -> bool {
        self.flags.shapes.is_empty()
    }

    pub fn draw(&self, drafts: &[Draft]) -> Result<Tensors> {
        let mut random = fastrand::Rng::with_seed(self.flags.seed);
        let mut tensors = Vec::new();
        for draft in drafts {
            let name = &draft.name;
            let tensor = match self.files.get(name.as_str()) {
                Some(tensor) => tensor.clone(),
                None => self
                    .draw_one(draft, &mut random)
                    .with_context(|| format!("Cannot make the input '{name}'"))?,
            };
            tensors.push((name.clone(), tensor));
        }
        Ok(tensors)
    }

    fn draw_one(&self, draft: &Draft, random: &mut fastrand::Rng) -> Result<Tensor> {
        let (dtype, dims) = (draft.dtype, draft.dims.clone());
        ensure!(dtype.is_wire(), "its type is {dtype}");
        let count = dims
            .iter()
            .try_fold(1usize, |product, &dim| product.checked_mul(dim));
        let count = count.filter(|&count| count <= MOST_ELEMENTS);
        let count =
            count.with_context(|| format!("{dims:?} is more than {MOST_ELEMENTS} elements"))?;
        let range = self
            .flags
            .ranges
            .iter()
            .rfind(|(name, _)| *name == draft.name);
        match (&draft.values, range) {
            (Values::Words(_), Some(_)) => bail!("it holds strings, which have no --range"),
            (Values::Words(words), None) => {
                let word = |_| words[random.usize(..words.len())].as_str();
                Ok(Tensor::from_strings(dims, (0..count).map(word)))
            }
            (_, Some(&(_, (low, high)))) | (&Values::Uniform { low, high }, None) => {
                let number = |_| match dtype.is_float() {
                    true => low + (high - low) * random.f64(),
                    false => low + ((high - low + 1.0) * random.f64()).floor(),
                };
                Tensor::from_numbers(dtype, dims, (0..count).map(number))
            }
            (Values::Cycle(numbers), None) => {
                Tensor::from_numbers(dtype, dims, numbers.iter().copied().cycle().take(count))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use onnx_kiln_onnx::Dim;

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
        let inputs = vec![
            port("ids", Dtype::I64, vec![free("n"), free("length")]),
            port(
                "state",
                Dtype::F32,
                vec![Dim::Fixed(2), free("n"), free("")],
            ),
        ];
        let graph = Graph {
            inputs,
            ..Graph::default()
        };
        let line = Line::try_parse_from(["verify"].into_iter().chain(flags.split_whitespace()))?;
        let candidates = line.flags.candidates(&graph, &BTreeMap::new())?;
        let first = |set: &Vec<Situation>| candidates.draw(&set[0].attempts[0]);
        candidates.sets.iter().map(first).collect()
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
