//! Makes up inputs for a model: their shapes, and how to draw their values.
//!
//! `uses` reads what the graph demands of each input, and `dimensions` relates the free dimensions to one another. That
//! may not settle everything, so a situation has several attempts, and the caller takes the first that runs.
//!
//! The general engine links this. Each stable sort adds kilobytes to it, and `collect` into a B-tree is one.

mod dimensions;
mod expression;
mod generation;
mod guesses;
mod names;
mod sizes;
mod uses;
mod values;

use std::collections::BTreeMap;

use onnx_kiln_onnx::{self as onnx, Dim, Dtype};
use serde::Serialize;

use self::dimensions::{Dimensions, Kind};
pub use self::generation::Cache;
use self::guesses::DEFAULT_SIZE;
use self::names::Role;
use self::sizes::{Constraints, Sizes};
use self::uses::Uses;
pub use self::values::Values;
use self::values::{Caution, Lengths};

/// Each input that selects a branch adds a situation, up to this many in all.
const MOST_SITUATIONS: usize = 8;

/// The sizes that the user has chosen.
#[derive(Clone, Default)]
pub struct Given {
    /// By the name of a dimension.
    pub sizes: BTreeMap<String, usize>,
    /// By the name of an input.
    pub shapes: BTreeMap<String, Vec<usize>>,
}

/// One input, before its values are drawn.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Draft {
    pub name: String,
    #[serde(serialize_with = "as_name")]
    pub dtype: Dtype,
    pub dims: Vec<usize>,
    pub values: Values,
}

fn as_name<S: serde::Serializer>(dtype: &Dtype, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(dtype.name())
}

/// One way in which a model is used.
#[derive(Clone, Debug, Serialize)]
pub struct Situation {
    /// As in `empty cache, use_cache_branch=0`. It is empty for a model with one way.
    pub label: String,
    /// Each has all the inputs. The likeliest is first, and there are none if the declared shapes come to no size.
    pub attempts: Vec<Vec<Draft>>,
}

#[derive(Clone, Copy, PartialEq)]
struct CacheState {
    label: &'static str,
    past: usize,
    new: usize,
}

const CACHE_STATES: [CacheState; 3] = [
    CacheState {
        label: "full cache",
        past: DEFAULT_SIZE,
        new: 1,
    },
    CacheState {
        label: "empty cache",
        past: 0,
        new: DEFAULT_SIZE,
    },
    CacheState {
        label: "several after a cache",
        past: DEFAULT_SIZE,
        new: 3,
    },
];

/// What sets one situation apart.
#[derive(Clone, Copy)]
struct Setting {
    cache: Option<CacheState>,
    /// An input that has another than its usual value, and that value.
    choice: Option<(usize, f64)>,
}

/// The names that `Given::sizes` may have.
pub fn dimension_names(model: &onnx::Graph) -> Vec<String> {
    let mut names = Vec::new();
    for dim in model
        .inputs
        .iter()
        .flat_map(|port| port.shape.iter().flatten())
    {
        if let Dim::Free(name) = dim {
            let parsed = expression::Expression::parse(name);
            let variables = parsed.iter().flat_map(|parsed| parsed.variables());
            names.extend(variables.chain([name.as_str()]).map(String::from));
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

pub struct Examples<'a> {
    model: &'a onnx::Graph,
    uses: Uses,
    dimensions: Dimensions,
    words: Vec<String>,
}

impl<'a> Examples<'a> {
    pub fn new(model: &'a onnx::Graph) -> Self {
        let uses = Uses::of(model);
        Self {
            model,
            dimensions: Dimensions::new(&model.inputs, &uses),
            uses,
            words: values::words_of(model),
        }
    }

    /// The most usual is first. An input that has no shape, declared or given, is a scalar.
    pub fn situations(&self, given: &Given) -> Vec<Situation> {
        let constraints = Constraints::new(&self.model.inputs, &self.dimensions, &self.uses, given);
        let mut guesses: Vec<_> = guesses::guesses(&self.dimensions, &self.uses)
            .into_iter()
            .map(|guess| (guess, Caution::None))
            .collect();
        // The first two are the default sizes and those that the graph suggests.
        let cautious = [Caution::Small, Caution::Positive].into_iter();
        let cautious =
            cautious.flat_map(|caution| [0, 1].map(|at| (guesses[at].0.clone(), caution)));
        guesses.splice(2..2, cautious.collect::<Vec<_>>());

        let mut situations = Vec::new();
        for setting in self.settings() {
            let mut attempts = Vec::<Vec<Draft>>::new();
            for (guess, caution) in &guesses {
                let sizes = constraints.sizes(setting.cache, guess);
                let attempt = self.attempt(given, &sizes, setting, *caution);
                attempts.extend(attempt.filter(|attempt| !attempts.contains(attempt)));
            }
            // `floor(n/64)` is 0 for a small n, and then little is compared.
            let lacking = attempts.extract_if(.., |attempt| self.lacks_data(attempt));
            let lacking: Vec<_> = lacking.collect();
            attempts.extend(lacking);
            let label = self.label(setting);
            situations.push(Situation { label, attempts });
        }
        situations
    }

    fn lacks_data(&self, attempt: &[Draft]) -> bool {
        let mut drafts = attempt.iter().enumerate();
        drafts.any(|(input, draft)| draft.dims.contains(&0) && !self.dimensions.is_cache(input))
    }

    fn settings(&self) -> Vec<Setting> {
        let caches = match self.dimensions.first_of(Kind::Past) {
            Some(_) => CACHE_STATES.map(Some).to_vec(),
            None => vec![None],
        };
        let mut settings: Vec<_> = caches
            .into_iter()
            .map(|cache| Setting {
                cache,
                choice: None,
            })
            .collect();
        // An empty cache suits a branch that ignores it as well as one that reads it.
        let mut caches = settings.iter().filter_map(|setting| setting.cache);
        let cache = caches.find(|cache| cache.past == 0);
        for (input, port) in self.model.inputs.iter().enumerate() {
            if self.value_with_cache(input).is_none() {
                let choices = values::choices(port, &self.uses.inputs[input]);
                settings.extend(choices.into_iter().skip(1).map(|value| Setting {
                    choice: Some((input, value)),
                    cache,
                }));
            }
        }
        settings.truncate(MOST_SITUATIONS);
        settings
    }

    fn label(&self, Setting { cache, choice }: Setting) -> String {
        let name = |input: usize| &self.model.inputs[input].name;
        let cache = cache.map(|cache| cache.label.to_owned());
        let choice = choice.map(|(input, value)| format!("{}={value}", name(input)));
        let parts: Vec<_> = cache.into_iter().chain(choice).collect();
        parts.join(", ")
    }

    /// For the flag of a merged decoder: the value that chooses the one branch that reads the cache.
    fn value_with_cache(&self, flag: usize) -> Option<bool> {
        let reads_cache = |body| {
            let mut inputs = self.uses.inputs.iter().enumerate();
            inputs.any(|(input, uses)| {
                self.dimensions.is_cache(input) && uses.readers.contains(&body)
            })
        };
        let [when_true, when_false] = self.uses.inputs[flag].branches?.map(reads_cache);
        (when_true != when_false).then_some(when_true)
    }

    fn dims(&self, input: usize, given: &Given, sizes: &Sizes<'_>) -> Option<Vec<usize>> {
        let port = &self.model.inputs[input];
        if let Some(dims) = given.shapes.get(&port.name) {
            return Some(dims.clone());
        }
        let dims = port
            .shape
            .iter()
            .flatten()
            .zip(&self.dimensions.shapes[input]);
        dims.map(|(dim, expression)| match dim {
            Dim::Fixed(size) => usize::try_from(*size).ok(),
            Dim::Free(name) => given
                .sizes
                .get(name)
                .copied()
                .or_else(|| expression.size(&|variable| sizes.of(variable))),
        })
        .collect()
    }

    /// The length of the sequence that a run is given: of its tokens, or of the last free axis of its first signal.
    fn sequence_length(&self, shapes: &[Vec<usize>], sizes: &Sizes<'_>) -> usize {
        if let Some(new) = self.dimensions.first_of(Kind::New) {
            return sizes.of(&new);
        }
        let is_signal = |&input: &usize| {
            Role::of(&self.model.inputs[input]) == Role::Data && !self.dimensions.is_cache(input)
        };
        let mut signals = (0..shapes.len()).filter(is_signal);
        let open = signals
            .clone()
            .find_map(|input| self.dimensions.in_input(input, Kind::Open).pop());
        let fixed = || signals.find_map(|input| shapes[input].get(1).copied());
        open.map(|variable| sizes.of(variable))
            .or_else(fixed)
            .unwrap_or(1)
    }

    fn attempt(
        &self,
        given: &Given,
        sizes: &Sizes<'_>,
        setting: Setting,
        caution: Caution,
    ) -> Option<Vec<Draft>> {
        let ports = &self.model.inputs;
        let shapes = (0..ports.len()).map(|input| self.dims(input, given, sizes));
        let shapes: Vec<_> = shapes.collect::<Option<_>>()?;
        let lengths = Lengths {
            past: self
                .dimensions
                .first_of(Kind::Past)
                .map(|past| sizes.of(&past)),
            new: self.sequence_length(&shapes, sizes),
        };
        let draft = |(input, dims): (usize, Vec<usize>)| {
            let (port, uses) = (&ports[input], &self.uses.inputs[input]);
            let values = match self.chosen_value(input, setting, lengths) {
                _ if port.dtype == Dtype::STRING => Values::Words(self.words.clone()),
                Some(value) => Values::Cycle(vec![value]),
                None => values::values(port, uses, &dims, lengths, caution),
            };
            Draft {
                name: port.name.clone(),
                dtype: port.dtype,
                dims,
                values,
            }
        };
        Some(shapes.into_iter().enumerate().map(draft).collect())
    }

    /// Of an input that selects what the model does.
    fn chosen_value(&self, input: usize, setting: Setting, lengths: Lengths) -> Option<f64> {
        if let Some(with_cache) = self.value_with_cache(input) {
            let has_cache = lengths.past != Some(0);
            return Some(f64::from(with_cache == has_cache));
        }
        match setting.choice {
            Some((chosen, value)) if chosen == input => Some(value),
            _ => values::choices(&self.model.inputs[input], &self.uses.inputs[input])
                .first()
                .copied(),
        }
    }
}
