//! Holds the tuned CPU kernels to the plain Burn forms, on seeded shapes and strides.
#![cfg(all(feature = "cpu", feature = "ndarray"))]

#[path = "support/native_or_worker.rs"]
mod native_or_worker;

use fastrand::Rng;
use onnx_kiln::Layout;
use onnx_kiln::backend::cpu::Cpu;
use onnx_kiln::backend::plain::Plain;
use onnx_kiln::backend::*;
use onnx_kiln_kernels::Floats;
use onnx_kiln_plan::Blocks;
use onnx_kiln_plan::program::{Binary, Step, Unary};

/// Draws the same random arguments for whichever backend it is given.
struct Draw<'a, B> {
    backend: &'a B,
    rng: Rng,
}

impl<B: Backend> Draw<'_, B> {
    fn size(&mut self, most: usize) -> usize {
        self.rng.usize(1..=most)
    }

    fn dims(&mut self) -> Vec<usize> {
        (0..self.size(4)).map(|_| self.size(9)).collect()
    }

    fn floats(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.rng.f32() * 4.0 - 2.0).collect()
    }

    fn vector(&mut self, len: usize) -> View {
        View::contiguous(
            self.backend
                .upload(Floats::copy_of(&self.floats(len)).unwrap())
                .unwrap(),
            &[len],
        )
    }

    /// A view in any memory order, at times a strided or reversed part of a larger tensor.
    fn view(&mut self, dims: &[usize]) -> View {
        let mut order: Vec<usize> = (0..dims.len()).collect();
        if self.rng.bool() {
            self.rng.shuffle(&mut order);
        }
        let (axis, step) = (
            self.rng.usize(..dims.len()),
            [1_isize, 1, 1, 2, -1][self.rng.usize(..5)],
        );
        let mut whole = dims.to_vec();
        whole[axis] = dims[axis] * step.unsigned_abs() + self.rng.usize(..2);
        let start = if step < 0 {
            dims[axis] - 1
        } else {
            whole[axis] - dims[axis] * step.unsigned_abs()
        };
        let layout = Layout::in_order(&whole, &order).slice(axis, start, dims[axis], step);
        self.vector(whole.iter().product()).with_layout(layout)
    }

    fn broadcast(&mut self, dims: &[usize]) -> View {
        let kept: Vec<usize> = dims
            .iter()
            .map(|&size| if self.rng.bool() { size } else { 1 })
            .collect();
        let view = self.view(&kept);
        view.with_layout(view.layout.broadcast(dims).unwrap())
    }

    fn epilogue(&mut self, dims: &[usize], axis: usize) -> Epilogue<'static> {
        let bias = self.rng.bool().then(|| self.vector(dims[axis]));
        let operands = vec![Operand::Tensor(self.broadcast(dims))];
        const ADD: Step = Step::Binary(Binary::Add, 0, 1);
        match self.rng.u8(..3) {
            0 => Epilogue {
                bias,
                ..Epilogue::NONE
            },
            1 => Epilogue {
                bias,
                program: &[Step::Load(0), Step::Unary(Unary::Gelu, 0)],
                operands: Vec::new(),
            },
            _ => Epilogue {
                bias,
                program: &[
                    Step::Load(0),
                    Step::Load(1),
                    ADD,
                    Step::Unary(Unary::Relu, 2),
                ],
                operands,
            },
        }
    }

    fn adjustment(&mut self, dims: &[usize]) -> (Adjustment, View) {
        let len = dims.iter().product();
        let truths: Vec<f32> = (0..len).map(|_| f32::from(self.rng.bool())).collect();
        let truths = View::contiguous(
            self.backend
                .upload(Floats::copy_of(&truths).unwrap())
                .unwrap(),
            dims,
        );
        match self.rng.u8(..4) {
            0 => (Adjustment::ReplaceWhere(f32::MIN), truths),
            1 => (Adjustment::ReplaceUnless(-2.0), truths),
            2 => (Adjustment::Multiply, self.broadcast(dims)),
            _ => (Adjustment::Add, self.broadcast(dims)),
        }
    }

    /// A window, and the size of an image that it fits.
    fn window(&mut self) -> (Window, [usize; 2]) {
        let (kernel, plain) = ([self.size(3), self.size(3)], self.rng.bool());
        let kernel = if plain && self.rng.bool() {
            [3, 3]
        } else {
            kernel
        };
        let [strides, dilations] = [(); 2].map(|()| {
            if plain {
                [1, 1]
            } else {
                [self.size(2), self.size(2)]
            }
        });
        let [before, after] = [(); 2].map(|()| kernel.map(|size| self.rng.usize(..size)));
        let reach = |axis: usize| (kernel[axis] - 1) * dilations[axis] + 1;
        let input = [0, 1].map(|axis| reach(axis) + self.size(12));
        let output = [0, 1].map(|axis| {
            (input[axis] + before[axis] + after[axis] - reach(axis)) / strides[axis] + 1
        });
        (
            Window {
                kernel,
                strides,
                dilations,
                before,
                after,
                output,
            },
            input,
        )
    }

    /// The spec, and the input and output channels.
    fn filter(&mut self, window: &Window) -> (FilterSpec, usize, usize) {
        let (groups, inputs, outputs) = match self.rng.u8(..4) {
            0 => (self.size(20), 1, 1),
            1 => (self.size(3), self.size(5), self.size(5)),
            _ => (1, self.size(40), self.size(40)),
        };
        (
            FilterSpec {
                groups,
                strides: window.strides,
                dilations: window.dilations,
            },
            groups * inputs,
            groups * outputs,
        )
    }

    fn quantization(&mut self) -> Quantization {
        if self.rng.bool() {
            Quantization::Dynamic
        } else {
            Quantization::Static {
                scale: 0.015625,
                zero_point: self.rng.u8(..),
            }
        }
    }

    fn quantized(
        &mut self,
        dims: &[usize],
        outputs: usize,
        pack: impl Fn(QuantizedWeights<'_>) -> Packed,
    ) -> Packed {
        let [values, zero_points] = [dims.iter().product(), outputs]
            .map(|len| (0..len).map(|_| self.rng.i8(..)).collect::<Vec<_>>());
        pack(QuantizedWeights {
            values: &values,
            dims,
            scales: &self.floats(outputs),
            zero_points: &zero_points,
        })
    }
}

fn assert_close(seed: u64, tuned: (Vec<usize>, Vec<f32>), plain: (Vec<usize>, Vec<f32>)) {
    assert_eq!(tuned.0, plain.0, "the dimensions for seed {seed}");
    let slack = 1e-4
        * plain
            .1
            .iter()
            .filter(|x| x.is_finite())
            .fold(1e-2_f32, |largest, x| largest.max(x.abs()));
    for (at, (a, b)) in tuned.1.iter().zip(&plain.1).enumerate() {
        assert!(
            a == b || (a - b).abs() <= slack,
            "seed {seed}, element {at} of {:?}: {a}, not {b}",
            plain.0
        );
    }
}

/// Defines a test that evaluates its body on both backends, for many seeds.
macro_rules! agree {
    ($($name:ident($draw:ident, $backend:ident) $body:block)+) => {$(
        #[native_or_worker::test]
        fn $name() {
            fn result($backend: &impl Backend, seed: u64) -> (Vec<usize>, Vec<f32>) {
                let $draw = &mut Draw { backend: $backend, rng: Rng::with_seed(seed) };
                let view: onnx_kiln::Result<View> = $body;
                let view = view.unwrap();
                (view.dims().to_vec(), pollster::block_on($backend.download(&view)).unwrap())
            }
            for seed in 0..25 {
                assert_close(seed, result(&Cpu::new(), seed), result(&Plain::ndarray(), seed));
            }
        }
    )+};
}

agree! {
    copy(draw, backend) {
        let dims = draw.dims();
        backend.copy(&draw.broadcast(&dims))
    }

    concat(draw, backend) {
        let mut dims = draw.dims();
        let axis = draw.size(dims.len()) - 1;
        let parts = [(); 3].map(|()| {
            dims[axis] = draw.size(5);
            draw.view(&dims)
        });
        backend.concat(&parts, axis)
    }

    append(draw, backend) {
        let parts = [(); 3].map(|()| {
            let dims = draw.dims();
            draw.view(&dims)
        });
        let (mut buffer, mut filled) = (backend.reserve(20_000).unwrap(), 0);
        for part in parts {
            buffer = backend.append(&buffer, filled, &part).unwrap();
            filled += part.layout.len();
        }
        Ok(View::contiguous(buffer, &[filled]))
    }

    remap(draw, backend) {
        let dims = draw.dims();
        let mut along = |size: usize| {
            let index = |rng: &mut Rng| Some(rng.u32(..=size as u32)).filter(|&at| at < size as u32).unwrap_or(Remap::FILL);
            Remap(draw.rng.bool().then(|| (0..draw.size(9)).map(|_| index(&mut draw.rng)).collect()))
        };
        let axes: Vec<Remap> = dims.iter().map(|&size| along(size)).collect();
        backend.remap(&draw.view(&dims), &axes, 7.0)
    }

    scatter(draw, backend) {
        let [height, count, width] = [20, 30, 20].map(|most| draw.size(most));
        let rows: Vec<u32> = (0..count).map(|_| draw.rng.u32(..height as u32)).collect();
        backend.scatter(draw.broadcast(&[height, width]), &rows, &draw.view(&[count, width]))
    }

    resample(draw, backend) {
        let (dims, per_output) = (draw.dims(), draw.size(4));
        let (axis, len) = (draw.size(dims.len()) - 1, per_output * draw.size(9));
        let indices = (0..len).map(|_| draw.rng.u32(..dims[axis] as u32)).collect();
        let taps = Taps { per_output, indices, weights: draw.floats(len) };
        backend.resample(&draw.view(&dims), axis, &taps)
    }

    map(draw, backend) {
        use Step::{Binary as Two, Const, Load, Select, Unary as One};
        const PROGRAM: &[Step] = &[
            Load(0), Load(1), Load(2), Const(0.5), Two(Binary::Mul, 1, 2), One(Unary::Tanh, 0), One(Unary::Erf, 4),
            Two(Binary::Less, 0, 3), Select(7, 5, 6), One(Unary::Sigmoid, 8), Two(Binary::PRelu, 0, 9),
        ];
        let dims = draw.dims();
        let operands = [draw.view(&dims), draw.broadcast(&dims)].map(Operand::Tensor);
        backend.map(PROGRAM, [&operands[..], &[Operand::Scalar(1.5)]].concat(), &dims)
    }

    reduce(draw, backend) {
        use Reduction::*;
        let (dims, reduction) = (draw.dims(), [Sum, Mean, Max, Min, Product, ArgMax][draw.rng.usize(..6)]);
        let first = draw.size(dims.len()) - 1;
        let more = |rng: &mut Rng| !matches!(reduction, ArgMax | Product) && rng.bool();
        let axes: Vec<usize> = (0..dims.len()).filter(|&axis| axis == first || more(&mut draw.rng)).collect();
        backend.reduce(&draw.view(&dims), reduction, &axes)
    }

    softmax(draw, backend) {
        let dims = [draw.size(3), draw.size(5), draw.size(70)];
        backend.softmax(&draw.view(&dims))
    }

    normalize(draw, backend) {
        let dims = [draw.size(3), draw.size(5), draw.size(70)];
        let [scale, bias] = [(); 2].map(|()| draw.rng.bool().then(|| draw.vector(dims[2])));
        backend.normalize(&draw.view(&dims), &Norm { centered: draw.rng.bool(), epsilon: 1e-5, scale, bias })
    }

    matmul(draw, backend) {
        let [batch, rows, depth, columns] = [3, 20, 40, 40].map(|most| draw.size(most));
        backend.matmul(&draw.view(&[batch, rows, depth]), &draw.broadcast(&[batch, depth, columns]))
    }

    attention(draw, backend) {
        let [batch, key_heads, shared, queries, keys, depth, value_depth] = [2, 2, 2, 20, 40, 20, 20].map(|most| draw.size(most));
        let heads = key_heads * shared;
        backend.attention(&Attention {
            query: draw.view(&[batch, heads, queries, depth]),
            key: draw.view(&[batch, key_heads, keys, depth]),
            value: draw.view(&[batch, key_heads, keys, value_depth]),
            query_scale: [1.0, 0.5][draw.rng.usize(..2)],
            scale: 0.3,
            clears_nan: draw.rng.bool(),
            adjustments: (0..draw.rng.usize(..3)).map(|_| draw.adjustment(&[batch, heads, queries, keys])).collect(),
            spans: draw.rng.bool().then(|| (0..batch * queries).map(|_| draw.size(keys) as u32).map(|end| end / 3..end).collect()),
        })
    }

    sample(draw, backend) {
        let [batch, channels, height, width, points] = [2, 9, 3, 3, 30].map(|most| draw.size(most));
        backend.sample(&draw.view(&[batch, channels, height, width]), &draw.view(&[batch, points]), &draw.view(&[batch, points]))
    }

    recur(draw, backend) {
        const SIGMOID: &[Step] = &[Step::Load(0), Step::Unary(Unary::Sigmoid, 0)];
        const TANH: &[Step] = &[Step::Load(0), Step::Unary(Unary::Tanh, 0)];
        let ([steps, batch, size], flag) = ([3, 7, 20].map(|most| draw.size(most)), draw.rng.bool());
        let cell = match draw.rng.u8(..3) {
            0 => Cell::Rnn { f: TANH.into() },
            1 => Cell::Gru { f: SIGMOID.into(), g: TANH.into(), linear_before_reset: flag },
            _ => Cell::Lstm { f: SIGMOID.into(), g: TANH.into(), h: SIGMOID.into(), input_forget: flag },
        };
        let [gate_weights, candidate_weights] =
            [cell.gates().max(1), 1].map(|parts| backend.pack_matrix(draw.view(&[size, parts * size]), Precision::Single).unwrap());
        let mut optional = |dims: &[usize]| {
            draw.rng.bool().then(|| draw.vector(dims.iter().product()).with_layout(Layout::contiguous(dims)))
        };
        backend.recur(&Recurrence {
            cell: &cell,
            gate_weights: (cell.gates() > 0).then_some(&gate_weights),
            candidate_weights: &candidate_weights,
            reset_bias: optional(&[size]),
            peepholes: optional(&[3 * size]),
            initial_h: optional(&[batch, size]),
            initial_c: optional(&[batch, size]),
            projected: draw.view(&[steps, batch, (cell.gates() + 1) * size]),
        })
    }

    linear(draw, backend) {
        let [batch, rows, depth, columns] = [2, 12, 70, 70].map(|most| draw.size(most));
        let weights = backend.pack_matrix(draw.view(&[depth, columns]), Precision::Single).unwrap();
        backend.linear(&draw.view(&[batch, rows, depth]), &weights, &draw.epilogue(&[batch, rows, columns], 2))
    }

    quantized_linear(draw, backend) {
        let [rows, depth, columns] = [12, 70, 70].map(|most| draw.size(most));
        let weights = draw.quantized(&[depth, columns], columns, |weights| backend.pack_quantized_matrix(weights).unwrap());
        let (x, how) = (draw.view(&[rows, depth]), draw.quantization());
        backend.quantized_linear(&x, how, &weights, &draw.epilogue(&[rows, columns], 1))
    }

    block_linear(draw, backend) {
        let [rows, depth, columns] = [12, 100, 40].map(|most| draw.size(most));
        let (bits, block) = (1 << draw.size(3), 8 << draw.size(2));
        let blocks = columns * depth.div_ceil(block);
        let values: Vec<u8> = (0..blocks * block * bits / 8).map(|_| draw.rng.u8(..)).collect();
        let (scales, zero_points) = (&draw.floats(blocks), &draw.floats(blocks));
        let weights = BlockWeights { blocks: Blocks { depth, columns, bits, block, may_round_input: false }, values: &values, scales, zero_points };
        let weights = backend.pack_block_matrix(weights).unwrap();
        backend.block_linear(&draw.view(&[rows, depth]), &weights, &draw.epilogue(&[rows, columns], 1))
    }

    coded_linear(draw, backend) {
        const LEVELS: [f32; 16] = [0., 1., 2., 3., 5., 8., 9., 12., -1., -2., -3., -4., -6., -7., -10., -11.];
        let [rows, depth, columns] = [12, 100, 40].map(|most| draw.size(most));
        let layout = CodeLayout { depth, columns, by_column: draw.rng.bool(), block: 8 << draw.size(2) };
        let codes: Vec<u8> = (0..(depth * columns).div_ceil(2)).map(|_| draw.rng.u8(..)).collect();
        let scales = &draw.floats((depth * columns).div_ceil(layout.block));
        let weights = backend.pack_coded_matrix(CodedWeights { layout, levels: &LEVELS, codes: &codes, scales }).unwrap();
        backend.coded_linear(&draw.view(&[rows, depth]), &weights, &draw.epilogue(&[rows, columns], 1))
    }

    conv(draw, backend) {
        let (batch, (window, [height, width])) = (draw.size(2), draw.window());
        let (spec, inputs, outputs) = draw.filter(&window);
        let weights = draw.view(&[outputs, inputs / spec.groups, window.kernel[0], window.kernel[1]]);
        let epilogue = draw.epilogue(&[batch, outputs, window.output[0], window.output[1]], 1);
        let weights = backend.pack_filter(weights, spec, Precision::Single).unwrap();
        backend.conv(&draw.view(&[batch, inputs, height, width]), &weights, &window, &epilogue)
    }

    quantized_conv(draw, backend) {
        let (window, [height, width]) = draw.window();
        let (spec, inputs, outputs) = draw.filter(&window);
        let dims = [outputs, inputs / spec.groups, window.kernel[0], window.kernel[1]];
        let weights = draw.quantized(&dims, outputs, |weights| backend.pack_quantized_filter(weights, spec).unwrap());
        let epilogue = draw.epilogue(&[1, outputs, window.output[0], window.output[1]], 1);
        backend.quantized_conv(&draw.view(&[1, inputs, height, width]), draw.quantization(), &weights, &window, &epilogue)
    }

    conv_transpose(draw, backend) {
        let (forward, output) = draw.window();
        let (spec, inputs, outputs) = draw.filter(&forward);
        let weights = draw.view(&[inputs, outputs / spec.groups, forward.kernel[0], forward.kernel[1]]);
        let weights = backend.pack_transposed_filter(weights, spec, Precision::Single).unwrap();
        let x = draw.view(&[1, inputs, forward.output[0], forward.output[1]]);
        let epilogue = draw.epilogue(&[1, outputs, output[0], output[1]], 1);
        backend.conv_transpose(&x, &weights, &Window { output, ..forward }, &epilogue)
    }

    pool(draw, backend) {
        let (channels, (window, [height, width])) = (draw.size(20), draw.window());
        let pooling = if draw.rng.bool() { Pooling::Max } else { Pooling::Average { count_padding: draw.rng.bool() } };
        backend.pool(&draw.view(&[2, channels, height, width]), pooling, &window)
    }
}
