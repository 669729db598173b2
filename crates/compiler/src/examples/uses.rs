//! What the graph does with each input. This is read from the primitives, so it holds for any operator that lowers to them.

use std::collections::{BTreeMap, BTreeSet};

use onnx_kiln_onnx as onnx;
use onnx_kiln_plan::{Binary, Call, MAIN_BODY, call};

use crate::Options;
use crate::ir::{Dim, Graph, Node, Op, ProductShape, Value, ValueId, Weights};
use crate::lower::lower;

/// An axis of one of the model's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Axis {
    pub input: usize,
    pub axis: usize,
}

/// A size that something computed from an input must have, as a table of positions fixes the number of patches.
#[derive(Clone, Copy, PartialEq)]
pub struct Extent {
    pub size: usize,
    /// How many of the input's elements make one there, along an axis.
    pub stride: usize,
}

#[derive(Clone, Default)]
pub struct InputUses {
    /// Of the smallest table that it indexes.
    pub rows: Option<usize>,
    /// The constants that it is compared with.
    pub compared_with: BTreeSet<i64>,
    /// Its elements that scale random numbers.
    pub noise_scales: BTreeSet<usize>,
    pub is_shape: bool,
    /// The bodies that it chooses as an If's condition: when true, and when false.
    pub branches: Option<[usize; 2]>,
    /// The bodies that read it.
    pub readers: BTreeSet<usize>,
    pub extents: Vec<Extent>,
    /// The product of the strides along its most reduced path.
    pub stride: usize,
}

#[derive(Default)]
pub struct Uses {
    pub inputs: Vec<InputUses>,
    /// The sizes that weights demand.
    pub sizes: BTreeMap<Axis, usize>,
    pub equal: BTreeSet<(Axis, Axis)>,
    /// The axes along which a computed tensor is appended to an input, as to a cache.
    pub extended: BTreeSet<Axis>,
}

impl Uses {
    /// Knows nothing of a model that cannot be compiled.
    pub fn of(model: &onnx::Graph) -> Self {
        let uses = Self {
            inputs: vec![InputUses::default(); model.inputs.len()],
            ..Self::default()
        };
        let graph = Graph::new(model);
        if pollster::block_on(lower(&graph, &Options::default())).is_err() {
            return uses;
        }
        let mut walk = Walk::new(&graph, uses);
        for id in graph.order() {
            walk.visit(&graph.node(id));
        }
        walk.uses
    }
}

/// The input that a value was computed from, by the path that reduced it most.
#[derive(Clone, Copy)]
struct Descent {
    input: usize,
    stride: usize,
}

struct Walk {
    uses: Uses,
    axes: BTreeMap<u32, Axis>,
    /// The values that hold only elements of one input, with that input.
    copies: BTreeMap<ValueId, usize>,
    /// Those of them that hold one known element, with its position.
    picks: BTreeMap<ValueId, usize>,
    descents: BTreeMap<ValueId, Descent>,
    /// Random numbers, scaled or not.
    noise: BTreeSet<ValueId>,
}

fn size_of(dim: Dim) -> Option<usize> {
    usize::try_from(dim.known()?).ok()
}

fn rearranges(op: &Op) -> bool {
    matches!(
        op,
        Op::Retype
            | Op::Call(
                Call::Cast(_)
                    | Call::Reshape(_)
                    | Call::Flatten(_)
                    | Call::Squeeze(_)
                    | Call::Unsqueeze(_)
                    | Call::Transpose(_)
                    | Call::Expand(_)
            )
    )
}

fn selects(op: &Op) -> bool {
    matches!(
        op,
        Op::Call(Call::Slice(_) | Call::Split(_) | Call::Gather(_))
    )
}

fn stride(op: &Op) -> usize {
    let geometry = match op {
        Op::Product(product) => match product.shape {
            ProductShape::Conv(geometry) => geometry,
            _ => return 1,
        },
        Op::IntegerProduct(Some(geometry)) | Op::Call(Call::Pool(call::Pool { geometry, .. })) => {
            *geometry
        }
        _ => return 1,
    };
    geometry.strides[0].max(geometry.strides[1])
}

impl Walk {
    fn new<'g>(graph: &'g Graph<'g>, uses: Uses) -> Self {
        let mut walk = Self {
            uses,
            axes: BTreeMap::new(),
            copies: BTreeMap::new(),
            picks: BTreeMap::new(),
            descents: BTreeMap::new(),
            noise: BTreeSet::new(),
        };
        for (input, value) in graph.body(MAIN_BODY).inputs.into_iter().enumerate() {
            for (axis, dim) in value.dims().into_iter().flatten().enumerate() {
                if let Dim::Symbol(symbol) = dim {
                    walk.axes.insert(symbol, Axis { input, axis });
                }
            }
            walk.copies.insert(value.id, input);
            if value.len() == Some(1) {
                walk.picks.insert(value.id, 0);
            }
            walk.descents.insert(value.id, Descent { input, stride: 1 });
        }
        walk
    }

    fn visit(&mut self, node: &Node<'_>) {
        self.note_sizes(node);
        self.note_values(node);
        self.follow(node);
    }

    fn axis(&self, dim: Dim) -> Option<Axis> {
        match dim {
            Dim::Symbol(symbol) => self.axes.get(&symbol).copied(),
            _ => None,
        }
    }

    fn uses_of(&mut self, value: Value<'_>) -> Option<&mut InputUses> {
        Some(&mut self.uses.inputs[*self.copies.get(&value.id)?])
    }

    fn note_sizes(&mut self, node: &Node<'_>) {
        match (&*node.op, &node.inputs[..]) {
            (Op::Product(product), &[x, weights, ..]) => match (product.shape, product.weights) {
                (ProductShape::Conv(geometry), _) => self.convolve(x, weights, geometry.groups),
                (ProductShape::ConvTranspose(_), _) => self.require(x, x.dim(1), weights.dim(0)),
                (ProductShape::Linear, Weights::Blocks(_, blocks)) => {
                    self.require(x, x.dim(-1), Dim::Known(blocks.depth as i64));
                }
                (ProductShape::Linear, _) => self.multiply(x, weights),
            },
            (Op::IntegerProduct(Some(geometry)), &[x, weights, ..]) => {
                self.convolve(x, weights, geometry.groups);
            }
            (
                Op::IntegerProduct(None) | Op::Call(Call::MatMul(_) | Call::ExactMatMul(_)),
                &[a, b, ..],
            ) => self.multiply(a, b),
            (Op::Binary(_), &[a, b]) => self.broadcast(a, b),
            (Op::Select, &[condition, a, b]) => {
                self.broadcast(condition, a);
                self.broadcast(condition, b);
                self.broadcast(a, b);
            }
            (Op::Call(Call::Concat(concat)), &[first, ref rest @ ..]) => {
                for &part in rest {
                    self.append(first, part, concat.axis);
                }
            }
            (Op::Call(Call::WriteCache(_)), &[past, new, ..]) => {
                self.append(past, new, call::WriteCache::AXIS as i64);
            }
            _ => {}
        }
    }

    fn convolve(&mut self, x: Value<'_>, weights: Value<'_>, groups: usize) {
        let channels = weights.dim(1).map(|size| size.checked_mul(groups as i64));
        self.require(x, x.dim(1), channels);
    }

    fn multiply(&mut self, a: Value<'_>, b: Value<'_>) {
        let depth = b.dim(if b.rank() == Some(1) { 0 } else { -2 });
        self.require(a, a.dim(-1), depth);
        self.require(b, depth, a.dim(-1));
    }

    fn broadcast(&mut self, a: Value<'_>, b: Value<'_>) {
        let [a_dims, b_dims] = [a, b].map(|value| value.dims().unwrap_or_default());
        for (&a_dim, &b_dim) in a_dims.iter().rev().zip(b_dims.iter().rev()) {
            if a_dim != Dim::ONE && b_dim != Dim::ONE {
                self.require(a, a_dim, b_dim);
                self.require(b, b_dim, a_dim);
            }
        }
    }

    fn append(&mut self, first: Value<'_>, part: Value<'_>, axis: i64) {
        let Some(joined) = first.axis(axis) else {
            return;
        };
        for (axis, dim) in first.dims().into_iter().flatten().enumerate() {
            let other = part.dim(axis as i64);
            if axis != joined {
                self.require(first, dim, other);
                self.require(part, other, dim);
            } else if let Some(extended) = self.axis(dim)
                && self.copies.get(&first.id) == Some(&extended.input)
                && self.descents.contains_key(&part.id)
                && !self.copies.contains_key(&part.id)
            {
                self.uses.extended.insert(extended);
            }
        }
    }

    /// `dim`, which is one of `value`'s, must equal `other`.
    fn require(&mut self, value: Value<'_>, dim: Dim, other: Dim) {
        match (self.axis(dim), size_of(other)) {
            (Some(axis), Some(size)) => {
                self.uses.sizes.entry(axis).or_insert(size);
            }
            (Some(axis), None) => {
                let pair = self.axis(other).map(|other| (axis, other));
                self.uses.equal.extend(pair);
            }
            (None, Some(size)) if matches!(dim, Dim::Symbol(_)) => {
                if let Some(&Descent { input, stride }) = self.descents.get(&value.id) {
                    let extent = Extent { size, stride };
                    self.uses.inputs[input].extents.push(extent);
                }
            }
            (None, _) => {}
        }
    }

    fn note_values(&mut self, node: &Node<'_>) -> Option<()> {
        for &value in &node.inputs {
            if let Some(uses) = self.uses_of(value) {
                uses.readers.insert(node.cursor.body);
            }
        }
        match (&*node.op, &node.inputs[..]) {
            (Op::Call(Call::Gather(gather)), &[table, indices]) => {
                let rows = size_of(table.dim(gather.axis))?;
                let uses = self.uses_of(indices)?;
                uses.rows = Some(uses.rows.map_or(rows, |fewest| fewest.min(rows)));
            }
            (Op::Call(Call::Reshape(_)), &[_, shape]) => self.uses_of(shape)?.is_shape = true,
            (Op::Call(Call::If(branch)), &[condition, ..]) => {
                self.uses_of(condition)?.branches = Some([branch.then_branch, branch.else_branch]);
            }
            (Op::Binary(Binary::Equal), &[a, b]) => {
                let (value, constant) = if a.is_constant() { (b, a) } else { (a, b) };
                self.uses_of(value)?.compared_with.extend(constant.ints()?);
            }
            (Op::Binary(Binary::Mul), &[a, b]) => {
                let (noise, scale) = if self.noise.contains(&a.id) {
                    (a, b)
                } else {
                    (b, a)
                };
                self.noise.get(&noise.id)?;
                let position = *self.picks.get(&scale.id)?;
                self.uses_of(scale)?.noise_scales.insert(position);
            }
            _ => {}
        }
        Some(())
    }

    /// Passes what is known of the node's inputs on to its results.
    fn follow(&mut self, node: &Node<'_>) {
        let (Some(&data), Some(&result)) = (node.inputs.first(), node.outputs.first()) else {
            return;
        };
        let op = &*node.op;
        if let Some(&input) = self.copies.get(&data.id)
            && (rearranges(op) || selects(op))
        {
            self.copies.insert(result.id, input);
            let position = self.picks.get(&data.id).copied();
            let position = position.or_else(|| picked_position(node));
            self.picks.extend(position.map(|at| (result.id, at)));
        }

        let keeps_noise = rearranges(op) || *op == Op::Binary(Binary::Mul);
        let reads_noise = node.inputs.iter().any(|x| self.noise.contains(&x.id));
        if matches!(op, Op::Call(Call::Random(_))) || (keeps_noise && reads_noise) {
            self.noise.insert(result.id);
        }

        // Of equals, the last is taken, and the first input is the one that is transformed.
        let descents = node.inputs.iter().rev();
        let descents = descents.filter_map(|value| self.descents.get(&value.id).copied());
        if let Some(mut descent) = descents.max_by_key(|descent| descent.stride) {
            descent.stride = descent.stride.saturating_mul(stride(op));
            let uses = &mut self.uses.inputs[descent.input];
            uses.stride = uses.stride.max(descent.stride);
            let results = node.outputs.iter().map(|value| (value.id, descent));
            self.descents.extend(results);
        }
    }
}

/// The element that a Gather or a Slice takes from an input that is a vector.
fn picked_position(node: &Node<'_>) -> Option<usize> {
    let &[data, first, ..] = &node.inputs[..] else {
        return None;
    };
    let is_pick = matches!(*node.op, Op::Call(Call::Gather(_) | Call::Slice(_)))
        && data.node_id().is_none()
        && data.rank() == Some(1)
        && node.outputs[0].len() == Some(1);
    onnx::resolve_axis(*first.ints().filter(|_| is_pick)?.first()?, data.len()?)
}
