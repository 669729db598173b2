//! The activations that a recurrent node names, as programs.

use std::slice::Iter;

use onnx_kiln_onnx::Dtype;

use super::Site;
use super::elementwise::{elu, hard_sigmoid, softsign, thresholded_relu};
use super::site::require;
use crate::ir::{Fact, Graph, Program, Source, Value, program_code};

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
    pub fn of(s: &Site<'_, 'g>) -> Result<Self, String> {
        let clip = s.optional_number("clip");
        require(
            clip.is_none_or(|clip| clip > 0.0),
            "its clip must be positive",
        )?;
        Ok(Self {
            graph: s.graph,
            names: s
                .texts("activations")
                .filter(|names| !names.is_empty())
                .map(<[String]>::iter),
            alphas: s.float_list("activation_alpha").unwrap_or_default().iter(),
            betas: s.float_list("activation_beta").unwrap_or_default().iter(),
            clip,
        })
    }

    pub fn is_used_up(&self) -> bool {
        self.names.as_ref().is_none_or(|names| names.len() == 0)
    }

    /// The code of the next activation, whose argument `clip` bounds.
    pub fn next_clipped(&mut self, default: &str) -> Result<String, String> {
        self.next(default, self.clip)
    }

    pub fn next_unclipped(&mut self, default: &str) -> Result<String, String> {
        self.next(default, None)
    }

    fn next(&mut self, default: &str, clip: Option<f32>) -> Result<String, String> {
        let name = match &mut self.names {
            Some(names) => names.next().ok_or("it names too few activations")?,
            None => default,
        };
        let argument = self
            .graph
            .add_value(Source::Input, Fact::new(Dtype::F32, None));
        let bounded = clip.map_or(argument, |clip| {
            argument.clamp(f64::from(-clip), f64::from(clip))
        });
        let result = self.formula(name, bounded)?;
        Ok(program_code(
            &Program::new(result, &|value| value != argument).steps,
        ))
    }

    fn formula(&mut self, name: &str, x: Value<'g>) -> Result<Value<'g>, String> {
        let mut alpha = || self.alphas.next().copied().map(f64::from);
        let mut beta = || self.betas.next().copied().map(f64::from);
        // Where these have no default, or ONNX and ONNX Runtime differ on it.
        let required = |value: Option<f64>, attribute: &str| {
            value.ok_or(format!("its {name} needs an {attribute}"))
        };
        Ok(match name.to_ascii_lowercase().as_str() {
            "relu" => x.unary("Relu"),
            "tanh" => x.unary("Tanh"),
            "sigmoid" => x.unary("Sigmoid"),
            "softplus" => x.unary("Softplus"),
            "softsign" => softsign(x),
            "leakyrelu" => x.binary("PRelu", alpha().unwrap_or(0.01)),
            "thresholdedrelu" => thresholded_relu(x, alpha().unwrap_or(1.0)),
            "elu" => elu(x, x, alpha().unwrap_or(1.0)),
            "hardsigmoid" => hard_sigmoid(x, alpha().unwrap_or(0.2), beta().unwrap_or(0.5)),
            "affine" => x * required(alpha(), "activation_alpha")? + beta().unwrap_or(0.0),
            "scaledtanh" => {
                (x * required(beta(), "activation_beta")?).unary("Tanh")
                    * required(alpha(), "activation_alpha")?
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
