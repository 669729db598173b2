//! Col2Im.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Arithmetic, List, call, inputs};

use super::integers;
use crate::ir::{Dim, Fact, Value};
use crate::lower::site::unsupported_type;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[operator(
    "Col2Im",
    &["input", "image_shape", "block_shape"],
    col2im,
)];

/// An attribute with numbers from `least` on. Their bound keeps the runtime's arithmetic from overflowing.
fn sizes(site: &Site<'_, '_>, name: &str, least: i64) -> Result<List<i64>, String> {
    let most = i32::MAX.into();
    let sizes = site.ints(name).unwrap_or_default();
    if sizes.iter().all(|size| (least..=most).contains(size)) {
        Ok(sizes.to_vec().into())
    } else {
        Err(format!("its {name} must lie between {least} and {most}"))
    }
}

fn col2im<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    let summed_as = match input.dtype() {
        // A device would sum these as floats, which do not wrap around.
        Dtype::BOOL | Dtype::U8 | Dtype::I8 => Dtype::I32,
        dtype if dtype.is_float() || dtype.bits() >= 16 => dtype,
        other => return Err(unsupported_type(other)),
    };
    let call = call::Col2Im {
        strides: sizes(site, "strides", 1)?,
        dilations: sizes(site, "dilations", 1)?,
        pads: sizes(site, "pads", 0)?,
        arithmetic: (summed_as != Dtype::F32).then(|| Arithmetic::of(summed_as)),
    };
    let inputs = inputs::Col2Im {
        input: input.cast(summed_as),
        image_shape: integers(site, "image_shape")?,
        block_shape: integers(site, "block_shape")?,
    };
    let fact = Fact::new(summed_as, image_dims(&inputs));
    let image = site.graph.call(call, inputs, fact);
    Ok(vec![image.cast(input.dtype())])
}

fn image_dims(inputs: &inputs::Col2Im<Value<'_>>) -> Option<Vec<Dim>> {
    let block = inputs.block_shape.elements();
    let channels = inputs.input.dim(1).map(|rows| {
        let taps = Dim::product(block.as_ref()?).known()?;
        rows.checked_div(taps)
    });
    let of_unknown_size = block.map(|block| vec![Dim::Unknown; block.len()]);
    let image = inputs.image_shape.elements().or(of_unknown_size)?;
    Some([vec![inputs.input.dim(0), channels], image].concat())
}
