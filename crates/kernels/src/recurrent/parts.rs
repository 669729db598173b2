//! What every step repeats. A narrow layer's step takes a few hundred nanoseconds, so these set up little.

use crate::elementwise::Function;
use crate::gemm::patches::table_of_rows;
use crate::gemm::{Block, Matrix, Panels, ROWS};
use crate::program::{Program, Step, Unary};
use crate::simd::{F32s, LANES};
use crate::{Epilogue, Floats, Result, math, parallel};

pub enum Activation {
    Sigmoid,
    Tanh,
    Other(Function),
}

impl Activation {
    pub fn new(program: Program<'_>) -> Self {
        match program {
            [Step::Load(0), Step::Unary(Unary::Sigmoid, 0)] => Self::Sigmoid,
            [Step::Load(0), Step::Unary(Unary::Tanh, 0)] => Self::Tanh,
            _ => Self::Other(Function::new(program)),
        }
    }

    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    pub fn apply(&self, values: &mut [f32]) {
        macro_rules! apply {
            ($function:expr) => {{
                let function = $function;
                for vector in values.chunks_mut(LANES) {
                    let (at, len) = (vector.as_mut_ptr(), vector.len());
                    // SAFETY: these are the chunk's own elements.
                    unsafe {
                        function
                            .of(F32s::load_some(at, len, 0.0))
                            .store_some(at, len)
                    };
                }
            }};
        }
        match self {
            Self::Sigmoid => apply!(math::Sigmoid::new()),
            Self::Tanh => apply!(math::tanh()),
            Self::Other(function) => function.apply(values),
        }
    }
}

/// The hidden state times a part of `R`.
pub struct Product<'a> {
    weights: &'a Matrix,
    batch: usize,
    /// Whether it is too small for threads, and for cutting into blocks.
    is_small: bool,
    sums: Floats,
}

impl<'a> Product<'a> {
    pub fn new(weights: &'a Matrix, batch: usize) -> Result<Self> {
        let work = (weights.depth * weights.columns()).saturating_mul(ROWS);
        Ok(Self {
            weights,
            batch,
            is_small: batch <= ROWS && parallel::threads_for(work) == 1,
            sums: Floats::zeros(&[batch, weights.columns()])?,
        })
    }

    /// Gives `[batch, columns]`.
    pub fn of(&mut self, rows: &[f32], bias: Option<&[f32]>) -> Result<&mut [f32]> {
        let (depth, columns) = (self.weights.depth, self.weights.columns());
        assert!(
            rows.len() == self.batch * depth && bias.is_none_or(|bias| bias.len() == columns),
            "the weights do not fit the state"
        );
        if self.is_small {
            let table = table_of_rows(rows.as_ptr(), depth as isize, self.batch);
            let sizes = [self.batch, depth, columns];
            let block = Block::plain(&table, sizes, self.sums.as_mut_ptr(), columns);
            // SAFETY: the rows were just checked, and `sums` was made for them.
            unsafe { self.weights.multiply(&Block { bias, ..block })? };
        } else {
            let epilogue = Epilogue {
                bias,
                ..Epilogue::NONE
            };
            self.sums = self.weights.linear(rows, &epilogue)?;
        }
        Ok(&mut self.sums)
    }
}

#[inline(never)]
pub fn add(sums: &mut [f32], terms: &[f32]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term;
    }
}

#[inline(never)]
pub fn multiply(products: &mut [f32], factors: &[f32]) {
    for (product, factor) in products.iter_mut().zip(factors) {
        *product *= factor;
    }
}

#[inline(never)]
pub fn add_products(sums: &mut [f32], a: &[f32], b: &[f32]) {
    for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
        *sum += a * b;
    }
}
