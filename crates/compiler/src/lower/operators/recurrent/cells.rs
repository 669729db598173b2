//! What one step of a recurrent node computes, with the activations that it names as programs.

use std::slice::Iter;

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Cell, List, Step, Unary};

use crate::ir::{Fact, Graph, Program, Source, Value};
use crate::lower::operators::activations::{elu, hard_sigmoid, softsign, thresholded_relu};
use crate::lower::{Site, require};

/// Makes the cell of the next direction.
pub type NextCell = for<'g> fn(&Site<'_, 'g>, &mut Activations<'g>) -> Result<Cell, String>;

pub fn rnn<'g>(_: &Site<'_, 'g>, activations: &mut Activations<'g>) -> Result<Cell, String> {
    Ok(Cell::Rnn {
        f: activations.next_clipped("Tanh")?,
    })
}

pub fn gru<'g>(site: &Site<'_, 'g>, activations: &mut Activations<'g>) -> Result<Cell, String> {
    Ok(Cell::Gru {
        f: activations.next_clipped("Sigmoid")?,
        g: activations.next_clipped("Tanh")?,
        linear_before_reset: site.flag("linear_before_reset", false),
    })
}

pub fn lstm<'g>(site: &Site<'_, 'g>, activations: &mut Activations<'g>) -> Result<Cell, String> {
    Ok(Cell::Lstm {
        f: activations.next_clipped("Sigmoid")?,
        g: activations.next_clipped("Tanh")?,
        // As in ONNX Runtime, `clip` leaves the cell state alone.
        h: activations.next("Tanh", None)?,
        input_forget: site.flag("input_forget", false),
    })
}

/// One cell for each direction.
pub fn read(
    site: &Site<'_, '_>,
    next_cell: NextCell,
    directions: usize,
) -> Result<Vec<Cell>, String> {
    let mut activations = Activations::of(site)?;
    let mut cells = Vec::new();
    for _ in 0..directions {
        cells.push(next_cell(site, &mut activations)?);
    }
    // An RNN's default names two activations, and exporters write that out for one direction too.
    let may_name_more = matches!(cells[..], [Cell::Rnn { .. }, ..]);
    require(
        activations.is_used_up() || may_name_more,
        "it names more activations than it has",
    )?;
    Ok(cells)
}

/// What is left of a node's attributes. Only an activation that has an alpha or a beta takes one.
pub struct Activations<'g> {
    graph: &'g Graph<'g>,
    /// `None` for the defaults.
    names: Option<Iter<'g, String>>,
    alphas: Iter<'g, f32>,
    betas: Iter<'g, f32>,
    clip: Option<f32>,
}

impl<'g> Activations<'g> {
    fn of(site: &Site<'_, 'g>) -> Result<Self, String> {
        let clip = site.float("clip");
        require(
            clip.is_none_or(|clip| clip > 0.0),
            "its clip must be positive",
        )?;
        let names = site.texts("activations").filter(|names| !names.is_empty());
        Ok(Self {
            graph: site.graph,
            names: names.map(<[String]>::iter),
            alphas: site.floats("activation_alpha").unwrap_or_default().iter(),
            betas: site.floats("activation_beta").unwrap_or_default().iter(),
            clip,
        })
    }

    fn is_used_up(&self) -> bool {
        self.names.as_ref().is_none_or(|names| names.len() == 0)
    }

    fn next_clipped(&mut self, default: &str) -> Result<List<Step>, String> {
        self.next(default, self.clip)
    }

    /// The program of the next activation, whose argument `clip` bounds.
    fn next(&mut self, default: &str, clip: Option<f32>) -> Result<List<Step>, String> {
        let name = match &mut self.names {
            Some(names) => names.next().ok_or("it names too few activations")?,
            None => default,
        };
        let argument = self
            .graph
            .add_value(Source::Input, Fact::new(Dtype::F32, None));
        let bounded = match clip.map(f64::from) {
            Some(clip) => argument.clamp(-clip, clip),
            None => argument,
        };
        let result = self.formula(name, bounded)?;
        let program = Program::new(result, &|value| value != argument);
        Ok(program.steps.into())
    }

    fn formula(&mut self, name: &str, x: Value<'g>) -> Result<Value<'g>, String> {
        let mut alpha = || self.alphas.next().copied().map(f64::from);
        let mut beta = || self.betas.next().copied().map(f64::from);
        // Where these have no default, or ONNX and ONNX Runtime differ on it.
        let required = |value: Option<f64>, attribute: &str| {
            value.ok_or_else(|| format!("its {name} needs an {attribute}"))
        };
        Ok(match name.to_ascii_lowercase().as_str() {
            "relu" => x.unary(Unary::Relu),
            "tanh" => x.tanh(),
            "sigmoid" => x.unary(Unary::Sigmoid),
            "softplus" => x.unary(Unary::Softplus),
            "softsign" => softsign(x),
            "leakyrelu" => x.binary(Binary::PRelu, alpha().unwrap_or(0.01)),
            "thresholdedrelu" => thresholded_relu(x, alpha().unwrap_or(1.0)),
            "elu" => elu(x, alpha().unwrap_or(1.0)),
            "hardsigmoid" => hard_sigmoid(x, alpha().unwrap_or(0.2), beta().unwrap_or(0.5)),
            "affine" => x * required(alpha(), "activation_alpha")? + beta().unwrap_or(0.0),
            "scaledtanh" => {
                let scaled = x * required(beta(), "activation_beta")?;
                scaled.tanh() * required(alpha(), "activation_alpha")?
            }
            _ => {
                return Err(format!(
                    "the activation '{}' is not supported",
                    name.escape_debug()
                ));
            }
        })
    }
}
