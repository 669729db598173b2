use fastrand::Rng;
use onnx_kiln_kernels::program::{Binary, Step, Unary, evaluate};
use onnx_kiln_kernels::{Epilogue, Operand, Quantization, Strided};

#[cfg(not(target_family = "wasm"))]
pub use core::prelude::v1::test as case;
#[cfg(target_family = "wasm")]
pub use wasm_bindgen_test::wasm_bindgen_test as case;

/// Runs the check for each seed, and reports every failure at once.
pub fn for_seeds(seeds: u64, check: impl Fn(&mut Draw) -> Result<(), String>) {
    #[cfg(all(feature = "threads", not(target_family = "wasm")))]
    {
        static POOL: std::sync::Once = std::sync::Once::new();
        POOL.call_once(|| {
            (0..2).for_each(|_| drop(std::thread::spawn(|| onnx_kiln_kernels::parallel::serve())));
            onnx_kiln_kernels::parallel::set_threads(3);
        });
    }
    let failure = |seed| {
        check(&mut Draw(Rng::with_seed(seed)))
            .err()
            .map(|what| format!("seed {seed}: {what}"))
    };
    let failures: Vec<String> = (0..seeds).filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Within `tolerance` of the largest expected value; NaN and infinities must be the same.
pub fn close(actual: &[f32], expected: &[f32], tolerance: f32) -> Result<(), String> {
    if actual.len() != expected.len() {
        return Err(format!("{} elements, not {}", actual.len(), expected.len()));
    }
    let slack = tolerance
        * expected
            .iter()
            .filter(|x| x.is_finite())
            .fold(1.0_f32, |most, x| most.max(x.abs()));
    let agree = |a: f32, b: f32| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= slack;
    match (0..actual.len()).find(|&at| !agree(actual[at], expected[at])) {
        Some(at) => Err(format!(
            "element {at} of {} is {}, not {}",
            actual.len(),
            actual[at],
            expected[at]
        )),
        None => Ok(()),
    }
}

/// Like `close`, for what must be equal.
pub fn same<T: PartialEq + std::fmt::Debug>(actual: &[T], expected: &[T]) -> Result<(), String> {
    match (0..actual.len().max(expected.len())).find(|&at| actual.get(at) != expected.get(at)) {
        Some(at) => Err(format!(
            "element {at} is {:?}, not {:?}",
            actual.get(at),
            expected.get(at)
        )),
        None => Ok(()),
    }
}

/// Every index of these dimensions, in row-major order.
pub fn indices<const N: usize>(dims: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..dims.iter().product()).map(move |mut rest: usize| {
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (index[axis], rest) = (rest % dims[axis], rest / dims[axis]);
        }
        index
    })
}

pub fn sum(terms: impl Iterator<Item = f32>) -> f32 {
    terms.map(f64::from).sum::<f64>() as f32
}

pub struct Tensor<const N: usize> {
    pub data: Vec<f32>,
    pub dims: [usize; N],
    pub strides: [isize; N],
    pub offset: usize,
}

impl<const N: usize> Tensor<N> {
    pub fn new(data: Vec<f32>, dims: [usize; N]) -> Self {
        let strides =
            std::array::from_fn(|axis| dims[axis + 1..].iter().product::<usize>() as isize);
        Self {
            data,
            dims,
            strides,
            offset: 0,
        }
    }

    /// Where an element lies in the data.
    pub fn position(&self, index: [usize; N]) -> usize {
        let distance: isize = index
            .iter()
            .zip(self.strides)
            .map(|(&at, stride)| at as isize * stride)
            .sum();
        self.offset.wrapping_add_signed(distance)
    }

    pub fn at(&self, index: [usize; N]) -> f32 {
        self.data[self.position(index)]
    }

    pub fn elements(&self) -> Vec<f32> {
        indices(self.dims).map(|index| self.at(index)).collect()
    }

    /// A dense copy with the axes in another order.
    pub fn permuted(&self, order: [usize; N]) -> Self {
        let moved = Self {
            data: self.data.clone(),
            dims: order.map(|axis| self.dims[axis]),
            strides: order.map(|axis| self.strides[axis]),
            offset: self.offset,
        };
        Self::new(moved.elements(), moved.dims)
    }

    pub fn view(&self) -> Strided<'_> {
        Strided::new(&self.data, self.offset, &self.dims, &self.strides)
    }
}

pub struct Draw(pub Rng);

impl Draw {
    /// Small as often as large, since edges are where kernels go wrong.
    pub fn size(&mut self, most: usize) -> usize {
        let most = if self.0.bool() { most } else { most.min(9) };
        self.0.usize(1..=most)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    pub fn floats(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.0.f32() * 4.0 - 2.0).collect()
    }

    /// At times with many ties, and with none, a few or many zeros, infinities and NaNs.
    pub fn awkward_floats(&mut self, len: usize) -> Vec<f32> {
        let mut floats = self.floats(len);
        if self.0.bool() {
            floats.iter_mut().for_each(|x| *x = x.round());
        }
        for _ in 0..self.pick(&[0, 0, 2, len / 4, 3 * len]) {
            let special = [
                0.0,
                -0.0,
                f32::INFINITY,
                f32::NEG_INFINITY,
                f32::NAN,
                -f32::NAN,
            ];
            floats[self.0.usize(..len)] = self.pick(&special);
        }
        floats
    }

    pub fn dense<const N: usize>(&mut self, dims: [usize; N]) -> Tensor<N> {
        Tensor::new(self.floats(dims.iter().product()), dims)
    }

    /// In any memory order, at times with axes repeated, reversed or spread out.
    pub fn strided<const N: usize>(&mut self, dims: [usize; N]) -> Tensor<N> {
        let mut order: [usize; N] = std::array::from_fn(|axis| N - 1 - axis);
        if self.0.bool() {
            self.0.shuffle(&mut order);
        }
        let (mut strides, mut offset, mut len) = ([0; N], 0, 1);
        for axis in order {
            let step = self.pick(&[1_isize, 1, 1, 1, 1, 0, -1, 2]);
            strides[axis] = step * len as isize;
            offset += if step < 0 { (dims[axis] - 1) * len } else { 0 };
            len *= (dims[axis] * step.unsigned_abs()).max(1);
        }
        Tensor {
            data: self.floats(len),
            dims,
            strides,
            offset,
        }
    }

    pub fn quantization(&mut self) -> Quantization {
        if self.0.bool() {
            Quantization::Dynamic
        } else {
            Quantization::Static {
                scale: 0.01,
                zero_point: self.0.u8(..),
            }
        }
    }

    /// Weights over the whole range or about half of it, their scales, and zero points that are at times all zero.
    pub fn quantized(&mut self, len: usize, outputs: usize) -> (Vec<i8>, Vec<f32>, Vec<i8>) {
        let shifted = self.0.bool();
        let zero_points = (0..outputs)
            .map(|_| if shifted { self.0.i8(..) } else { 0 })
            .collect();
        let range = self.pick(&[[-128, 127], [-64, 64], [0, 127], [-128, 0]]);
        (
            (0..len).map(|_| self.0.i8(range[0]..=range[1])).collect(),
            self.floats(outputs),
            zero_points,
        )
    }

    /// Runs a kernel with a random epilogue, and compares it with that epilogue of the sums.
    pub fn check_product<const N: usize>(
        &mut self,
        sums: Tensor<N>,
        tolerance: f32,
        kernel: impl FnOnce(&Epilogue) -> Vec<f32>,
    ) -> Result<(), String> {
        self.check_product_along(N - 1, sums, tolerance, kernel)
    }

    /// The same, where the bias lies along this axis.
    pub fn check_product_along<const N: usize>(
        &mut self,
        axis: usize,
        sums: Tensor<N>,
        tolerance: f32,
        kernel: impl FnOnce(&Epilogue) -> Vec<f32>,
    ) -> Result<(), String> {
        use Step::{Const, Load};
        const RESIDUAL: &[Step] = &[
            Load(0),
            Load(1),
            Step::Binary(Binary::Add, 0, 1),
            Step::Unary(Unary::Relu, 2),
        ];
        const HARD_SWISH: &[Step] = &[
            Load(0),
            Const(0.75),
            Step::Binary(Binary::Mul, 1, 0),
            Step::Binary(Binary::Sub, 2, 1),
            Const(3.0),
            Step::Binary(Binary::Add, 3, 4),
            Step::Unary(Unary::Relu, 5),
            Const(6.0),
            Step::Binary(Binary::Min, 6, 7),
            Step::Binary(Binary::Mul, 3, 8),
            Step::Binary(Binary::Div, 9, 7),
            Step::Binary(Binary::Add, 10, 1),
        ];
        const PRELU: &[Step] = &[Load(0), Load(1), Step::Binary(Binary::PRelu, 0, 1)];
        let program = self.pick(&[
            Epilogue::NONE.program,
            &[Load(0), Step::Unary(Unary::Gelu, 0)],
            RESIDUAL,
            HARD_SWISH,
            PRELU,
        ]);
        let (bias, operand) = (
            self.0.bool().then(|| self.floats(sums.dims[axis])),
            self.strided(sums.dims),
        );
        let finish = |index: [usize; N]| {
            let sum = sums.at(index) + bias.as_ref().map_or(0.0, |bias| bias[index[axis]]);
            evaluate(
                program,
                |number| if number == 0 { sum } else { operand.at(index) },
            )
        };
        let actual = kernel(&Epilogue {
            bias: bias.as_deref(),
            program,
            operands: &[Operand::Tensor(operand.view())],
        });
        // An activation can hide the large sums that set the size of the errors.
        let largest = |values: &[f32]| values.iter().fold(1.0_f32, |most, x| most.max(x.abs()));
        let expected: Vec<f32> = indices(sums.dims).map(finish).collect();
        close(
            &actual,
            &expected,
            tolerance * (largest(&sums.data) / largest(&expected)).max(1.0),
        )
    }
}

/// The steps from the zero point, and their size.
pub fn quantize(x: &[f32], how: Quantization) -> (Vec<f32>, f32) {
    let (scale, zero_point) = match how {
        Quantization::Static { scale, zero_point } => (scale, f32::from(zero_point)),
        Quantization::Dynamic => {
            let (low, high) = x.iter().fold((0.0_f32, 0.0_f32), |(low, high), &x| {
                (low.min(x), high.max(x))
            });
            (
                (high - low) / 255.0,
                (-low / ((high - low) / 255.0)).round_ties_even(),
            )
        }
    };
    (
        x.iter()
            .map(|x| ((x / scale).round_ties_even() + zero_point).clamp(0.0, 255.0) - zero_point)
            .collect(),
        scale,
    )
}
