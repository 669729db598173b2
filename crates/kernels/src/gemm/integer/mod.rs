//! Products of 8-bit integers, which are exact for all values on every CPU.
//!
//! `narrow` multiplies bytes, where the processor and the weights let it. `wide` takes the rest.

#[cfg(byte_products)]
mod narrow;
mod wide;

use super::patches::Patches;
use super::{Instructions, Panels, product};
use crate::buffer::count;
use crate::quantize::Grid;
use crate::{Epilogue, Floats, Quantization, Result};
#[cfg(byte_products)]
use narrow::NarrowMatrix;
use wide::WideMatrix;

#[derive(Clone, Copy, Debug)]
pub struct QuantizedWeights<'a> {
    /// Row-major: `[depth, columns]` for a matrix, `[outputs, inputs / groups, height, width]` for a filter.
    pub values: &'a [i8],
    /// One for each output column or channel.
    pub scales: &'a [f32],
    pub zero_points: &'a [i8],
}

/// How the values of `QuantizedWeights` make up a matrix for each group.
#[derive(Clone, Copy)]
pub(crate) struct Arrangement {
    pub groups: usize,
    pub taps: usize,
    /// Under each tap, in each group.
    pub inputs: usize,
    /// The distances between neighbours.
    pub column_step: usize,
    pub tap_step: usize,
    pub input_step: usize,
}

pub struct QuantizedMatrix {
    inputs: usize,
    columns: usize,
    form: Form,
}

enum Form {
    Wide(WideMatrix),
    #[cfg(byte_products)]
    Narrow(NarrowMatrix),
}

impl Form {
    #[cfg_attr(
        not(byte_products),
        expect(unused_variables, reason = "there is only one form")
    )]
    fn pack(
        weights: QuantizedWeights,
        arrangement: Arrangement,
        instructions: Instructions,
    ) -> Result<Self> {
        #[cfg(byte_products)]
        if let Some(matrix) = NarrowMatrix::pack(weights, arrangement, instructions)? {
            return Ok(Self::Narrow(matrix));
        }
        WideMatrix::pack(weights, arrangement).map(Self::Wide)
    }
}

/// A product, given the left side in 32-bit words, how many of them a run of inputs takes, and the right side.
type Multiply<'a> = &'a dyn Fn(&[f32], usize, &dyn Panels) -> Result<Floats>;

impl QuantizedMatrix {
    pub fn pack(weights: QuantizedWeights) -> Result<Self> {
        Self::pack_for(weights, Instructions::fastest())
    }

    pub fn pack_for(weights: QuantizedWeights, instructions: Instructions) -> Result<Self> {
        let columns = weights.scales.len();
        let arrangement = Arrangement {
            groups: 1,
            taps: 1,
            inputs: weights.values.len() / columns,
            column_step: 1,
            tap_step: 0,
            input_step: columns,
        };
        Self::pack_groups(weights, arrangement, instructions)
    }

    pub(crate) fn pack_groups(
        weights: QuantizedWeights,
        arrangement: Arrangement,
        instructions: Instructions,
    ) -> Result<Self> {
        let Arrangement { taps, inputs, .. } = arrangement;
        let columns = weights.scales.len();
        let fits = count(&[columns, taps, inputs]) == Ok(weights.values.len())
            && weights.zero_points.len() == columns
            && !weights.values.is_empty()
            && columns.is_multiple_of(arrangement.groups);
        assert!(fits, "the weights do not fit each other");
        Ok(Self {
            inputs,
            columns,
            form: Form::pack(weights, arrangement, instructions)?,
        })
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Quantises the rows of `x`, sums their products with the weights exactly, and multiplies by both scales.
    pub fn linear(&self, x: &[f32], how: Quantization, epilogue: &Epilogue) -> Result<Floats> {
        self.on_grid(x, Grid::new(how, x), &|words, run, weights| {
            let patches = Patches::of_rows(words, run)?;
            // SAFETY: the rows have this matrix's depth, and `pack` made one group with one tap.
            unsafe { product(&patches, weights, [1, self.columns], epilogue) }
        })
    }

    /// Quantises `x` into the form that goes with these weights, and has `multiply` use both.
    pub(crate) fn on_grid(&self, x: &[f32], grid: Grid, multiply: Multiply) -> Result<Floats> {
        let inputs = self.inputs;
        match &self.form {
            Form::Wide(matrix) => multiply(
                &grid.pairs(x, inputs)?,
                inputs.div_ceil(2),
                &matrix.scaled(grid.scale),
            ),
            #[cfg(byte_products)]
            Form::Narrow(matrix) => multiply(
                &grid.bytes(x, inputs, matrix.sign)?,
                inputs.div_ceil(4),
                &matrix.scaled(grid),
            ),
        }
    }
}
