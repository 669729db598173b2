//! The activation that a fused layer names in its attribute `activation`.

use onnx_kiln_plan::{Binary, Unary};

use crate::ir::Value;
use crate::lower::Site;
use crate::lower::operators::activations::{
    SELU_ALPHA, SELU_GAMMA, elu, hard_sigmoid, hard_swish, parametric_softplus, scaled_tanh,
    softsign, swish, thresholded_relu,
};

/// Where a node keeps the parameters of its activation.
#[derive(Clone, Copy)]
pub enum Parameters {
    /// In order, in `activation_params`.
    Listed,
    /// In the activation's own attributes, with `activation_` ahead of their names.
    Named,
}

/// A parameter's name in the activation's own spec, and its default there.
type Parameter = (&'static str, Option<f32>);

impl Parameters {
    fn read<const N: usize>(
        self,
        site: &Site<'_, '_>,
        wanted: [Parameter; N],
    ) -> Result<[f64; N], String> {
        let numbers: Option<Vec<f32>> = match self {
            Self::Listed => site.floats("activation_params").map(<[f32]>::to_vec),
            Self::Named => wanted
                .iter()
                .map(|(name, default)| site.float(&format!("activation_{name}")).or(*default))
                .collect(),
        };
        match numbers.as_deref().map(<[f32; N]>::try_from) {
            Some(Ok(numbers)) => Ok(numbers.map(f64::from)),
            _ => {
                let names = wanted.map(|(name, _)| name).join(" and ");
                Err(format!("its activation needs a number for {names}"))
            }
        }
    }
}

pub fn activate<'g>(
    site: &Site<'_, 'g>,
    x: Value<'g>,
    parameters: Parameters,
) -> Result<Value<'g>, String> {
    // ONNX Runtime passes over the parameters that an activation does not have.
    site.ignore(match parameters {
        Parameters::Listed => &["activation_params"],
        Parameters::Named => &["activation_alpha", "activation_beta", "activation_gamma"],
    });
    let alpha_or = |default: f32| {
        let [alpha] = parameters.read(site, [("alpha", Some(default))])?;
        Ok::<f64, String>(alpha)
    };
    let alpha_and_beta = || parameters.read(site, [("alpha", None), ("beta", None)]);

    Ok(match site.text("activation").unwrap_or_default() {
        "" => x,
        "Relu" => x.unary(Unary::Relu),
        "Sigmoid" => x.unary(Unary::Sigmoid),
        "Softplus" => x.unary(Unary::Softplus),
        "Tanh" => x.tanh(),
        "Softsign" => softsign(x),
        "HardSwish" => hard_swish(x),
        "Silu" => swish(x, 1.0),
        "QuickGelu" => swish(x, alpha_or(1.702)?),
        "LeakyRelu" => x.binary(Binary::PRelu, alpha_or(0.01)?),
        "Elu" => elu(x, alpha_or(1.0)?),
        "ThresholdedRelu" => thresholded_relu(x, alpha_or(1.0)?),
        "Clip" => {
            let [min, max] = parameters.read(site, [("min", None), ("max", None)])?;
            x.clamp(min, max)
        }
        "HardSigmoid" => {
            let wanted = [("alpha", Some(0.2)), ("beta", Some(0.5))];
            let [alpha, beta] = parameters.read(site, wanted)?;
            hard_sigmoid(x, alpha, beta)
        }
        "Selu" => {
            let wanted = [("alpha", Some(SELU_ALPHA)), ("gamma", Some(SELU_GAMMA))];
            let [alpha, gamma] = parameters.read(site, wanted)?;
            elu(x, alpha) * gamma
        }
        "ScaledTanh" => {
            let [alpha, beta] = alpha_and_beta()?;
            scaled_tanh(x, alpha, beta)
        }
        "ParametricSoftplus" => {
            let [alpha, beta] = alpha_and_beta()?;
            parametric_softplus(x, alpha, beta)
        }
        other => {
            let name = other.escape_debug();
            return Err(format!("the activation '{name}' is not supported"));
        }
    })
}
