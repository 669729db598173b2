//! The free dimensions of a model's inputs, as expressions over variables, and what each variable stands for.

use std::collections::{BTreeMap, BTreeSet};

use onnx_kiln_onnx::{Dim, Port};

use super::expression::{Expression, Function};
use super::names::{Role, has_word};
use super::uses::{Axis, Uses};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Batch,
    /// The weights leave no choice.
    Demanded(usize),
    /// How many positions a cache holds.
    Past,
    /// How many positions a run adds to the cache.
    New,
    Open,
}

pub struct Dimensions {
    /// Of each input. It is empty where no shape is declared.
    pub shapes: Vec<Vec<Expression>>,
    kinds: BTreeMap<String, Kind>,
    /// The variables that must equal another, with that one.
    leaders: BTreeMap<String, String>,
}

fn free_names(ports: &[Port]) -> impl Iterator<Item = &str> {
    let dims = ports.iter().flat_map(|port| port.shape.iter().flatten());
    dims.filter_map(|dim| match dim {
        Dim::Free(name) => Some(name.as_str()),
        Dim::Fixed(_) => None,
    })
}

/// `plain` has the names of all dimensions.
fn expression_of(name: &str, plain: &BTreeSet<&str>) -> Expression {
    // `batch-size` is one name, unless a part of it is a dimension too. So is `-1`, which some exporters write for any size.
    let is_arithmetic = |expression: &Expression| {
        let variables = expression.variables();
        let is_hyphenated = !name.contains([' ', '+', '*', '/', '%', '(']) && name.contains('-');
        !is_hyphenated || variables.iter().any(|variable| plain.contains(variable))
    };
    let expression = Expression::parse(name).filter(is_arithmetic);
    expression.unwrap_or_else(|| Expression::Variable(name.into()))
}

fn shapes_of(ports: &[Port]) -> Vec<Vec<Expression>> {
    let mut plain = BTreeSet::new();
    plain.extend(free_names(ports));
    let shape_of = |port: &Port| {
        let expression = |(axis, dim): (usize, &Dim)| match dim {
            Dim::Fixed(size) => Expression::Number(*size as f64),
            Dim::Free(name) if name.is_empty() => {
                Expression::Variable(format!("{}[{axis}]", port.name))
            }
            Dim::Free(name) => expression_of(name, &plain),
        };
        let dims = port.shape.iter().flatten();
        dims.enumerate().map(expression).collect()
    };
    ports.iter().map(shape_of).collect()
}

fn names_batch(expression: &Expression) -> bool {
    matches!(expression, Expression::Variable(name) if name.to_lowercase().contains("batch"))
}

impl Dimensions {
    pub fn new(ports: &[Port], uses: &Uses) -> Self {
        let mut dimensions = Self {
            shapes: shapes_of(ports),
            kinds: BTreeMap::new(),
            leaders: BTreeMap::new(),
        };
        dimensions.classify(ports, uses);
        if dimensions.first_of(Kind::Past).is_none() {
            dimensions.find_cache_by_name(ports);
        }
        if let Some(past) = dimensions.first_of(Kind::Past) {
            let new = dimensions.find_new(ports);
            dimensions.span_masks(ports, past, new);
        }
        for &(a, b) in &uses.equal {
            dimensions.join(a, b);
        }
        dimensions
    }

    /// The variable that is the whole of this dimension.
    pub fn variable_at(&self, Axis { input, axis }: Axis) -> Option<&str> {
        match self.shapes[input].get(axis)? {
            Expression::Variable(name) => Some(name),
            _ => None,
        }
    }

    pub fn leader<'a>(&'a self, mut variable: &'a str) -> &'a str {
        while let Some(leader) = self.leaders.get(variable) {
            variable = leader;
        }
        variable
    }

    pub fn kind(&self, variable: &str) -> Kind {
        self.kinds[self.leader(variable)]
    }

    pub fn first_of(&self, kind: Kind) -> Option<String> {
        let mut variables = self.shapes.iter().flatten().flat_map(Expression::variables);
        let found = variables.find(|variable| self.kind(variable) == kind);
        found.map(String::from)
    }

    /// The variables of this kind in an input's shape, as their leaders.
    pub fn in_input(&self, input: usize, kind: Kind) -> Vec<&str> {
        let variables = self.shapes[input].iter().flat_map(Expression::variables);
        let variables = variables.filter(|variable| self.kind(variable) == kind);
        variables.map(|variable| self.leader(variable)).collect()
    }

    pub fn is_cache(&self, input: usize) -> bool {
        let mut axes = 0..self.shapes[input].len();
        let is_past = |variable| self.kind(variable) == Kind::Past;
        axes.any(|axis| self.variable_at(Axis { input, axis }).is_some_and(is_past))
    }

    fn classify(&mut self, ports: &[Port], uses: &Uses) {
        for shape in &self.shapes {
            let leads_with_batch = shape.len() > 1 && !shape[1..].iter().any(names_batch);
            for (axis, expression) in shape.iter().enumerate() {
                for variable in expression.variables() {
                    // A variable for a dimension without a name has its input's name, and ends with its axis.
                    let names_past = has_word(variable, &["past"]) && !variable.ends_with(']');
                    let kind = if names_batch(expression) {
                        Kind::Batch
                    } else if names_past {
                        Kind::Past
                    } else if axis == 0 && leads_with_batch {
                        Kind::Batch
                    } else {
                        Kind::Open
                    };
                    self.kinds.entry(variable.into()).or_insert(kind);
                }
            }
        }
        let may_be_cache =
            |axis: &&Axis| ports[axis.input].dtype.is_float() && self.shapes[axis.input].len() >= 3;
        let caches = uses.extended.iter().filter(may_be_cache);
        let caches: Vec<_> = caches.map(|&axis| (axis, Kind::Past)).collect();
        let demands = uses.sizes.iter();
        let demands = demands.map(|(&axis, &size)| (axis, Kind::Demanded(size)));
        for (axis, kind) in caches.into_iter().chain(demands) {
            if let Some(variable) = self.variable_at(axis) {
                self.kinds.insert(variable.into(), kind);
            }
        }
    }

    /// For a cache that the graph does not visibly append to, and whose dimensions have names like `s3`.
    fn find_cache_by_name(&mut self, ports: &[Port]) {
        let is_named = |&input: &usize| {
            let name = &ports[input].name;
            has_word(name, &["past"])
                && !has_word(name, &["encoder", "cross"])
                && self.shapes[input].len() >= 3
        };
        let caches = (0..ports.len()).filter(is_named);
        let lengths = caches.filter_map(|input| self.in_input(input, Kind::Open).pop());
        let lengths: Vec<_> = lengths
            .map(|length| (length.to_owned(), Kind::Past))
            .collect();
        self.kinds.extend(lengths);
    }

    /// What a run adds to the cache is as long as its tokens, or else as its embeddings.
    fn find_new(&mut self, ports: &[Port]) -> Expression {
        let is_sequence = |&input: &usize| {
            Role::of(&ports[input]) == Role::Data
                && !self.is_cache(input)
                && self.shapes[input].len() >= 2
        };
        let tokens = (0..ports.len()).filter(is_sequence).min_by_key(|&input| {
            let Port { name, dtype, .. } = &ports[input];
            (has_word(name, &["encoder"]), dtype.is_float())
        });
        let Some(tokens) = tokens else {
            return Expression::Number(1.0);
        };
        let Some(&length) = self.in_input(tokens, Kind::Open).first() else {
            return self.shapes[tokens][1].clone();
        };
        let length = length.to_owned();
        self.kinds.insert(length.clone(), Kind::New);
        Expression::Variable(length)
    }

    /// A mask covers the cache and what is added to it, unless its length is that of another input.
    fn span_masks(&mut self, ports: &[Port], past: String, new: Expression) {
        let sum =
            |new| Expression::Apply(Function::Add, vec![Expression::Variable(past.clone()), new]);
        let (masks, others): (Vec<usize>, Vec<usize>) =
            (0..ports.len()).partition(|&input| Role::of(&ports[input]) == Role::Mask);
        let shared = others
            .iter()
            .flat_map(|&input| self.in_input(input, Kind::Open));
        let shared: Vec<String> = shared.map(String::from).collect();
        for input in masks {
            let spans = match self.shapes[input].last() {
                Some(Expression::Variable(length)) => {
                    self.kind(length) == Kind::Open
                        && !shared.contains(length)
                        && !has_word(&ports[input].name, &["encoder", "cross"])
                }
                // Optimum has written this also for models that take any number of tokens.
                length => length == Some(&sum(Expression::Number(1.0))),
            };
            if spans {
                self.shapes[input].pop();
                self.shapes[input].push(sum(new.clone()));
            }
        }
    }

    /// The variable of which more is known leads.
    fn join(&mut self, a: Axis, b: Axis) {
        let (Some(a), Some(b)) = (self.variable_at(a), self.variable_at(b)) else {
            return;
        };
        let (a, b) = (self.leader(a), self.leader(b));
        let (follower, leader) = match (self.kind(a), self.kind(b)) {
            _ if a == b => return,
            (Kind::Open, _) | (Kind::Batch, Kind::Demanded(_)) => (a, b),
            (a_kind, b_kind) if a_kind == b_kind => (a, b),
            _ => return,
        };
        self.leaders.insert(follower.into(), leader.into());
    }
}
