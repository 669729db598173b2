use onnx_kiln_kernels::{self as kernels, Elements, FILL, Filling, OutOfMemory, Strided};

use crate::support::*;

const WIDTHS: [usize; 4] = [1, 2, 4, 8];
const PADDING: [u8; 8] = [1, 2, 3, 4, 5, 6, 7, 8];

/// Random elements of some width, which lie as a tensor's floats do.
struct Words {
    tensor: Tensor<4>,
    bytes: Vec<u8>,
    width: usize,
}

impl Words {
    fn new(draw: &mut Draw, dims: [usize; 4]) -> Self {
        let width = draw.pick(&WIDTHS);
        Self::of_width(draw, dims, width)
    }

    fn of_width(draw: &mut Draw, dims: [usize; 4], width: usize) -> Self {
        let tensor = draw.strided(dims);
        Self::like(draw, tensor, width)
    }

    fn like(draw: &mut Draw, tensor: Tensor<4>, width: usize) -> Self {
        let mut bytes = vec![0; tensor.data.len() * width];
        draw.0.fill(&mut bytes);
        Self {
            tensor,
            bytes,
            width,
        }
    }

    fn view(&self) -> Elements<'_> {
        let Tensor {
            dims,
            strides,
            offset,
            ..
        } = &self.tensor;
        Elements::new(&self.bytes, self.width, *offset, dims, strides)
    }

    /// For each index of `dims`, the element at its `source`, or else the padding.
    fn collect(
        &self,
        dims: [usize; 4],
        source: impl Fn([usize; 4]) -> Option<[usize; 4]>,
    ) -> Vec<u8> {
        let mut bytes = Vec::new();
        for index in indices(dims) {
            let start = source(index).map(|index| self.tensor.position(index) * self.width);
            bytes.extend(&start.map_or(&PADDING[..], |start| &self.bytes[start..])[..self.width]);
        }
        bytes
    }
}

fn dims(draw: &mut Draw) -> [usize; 4] {
    let mut dims = [3, 5, 20, 300].map(|most| draw.size(most));
    draw.0.shuffle(&mut dims);
    dims
}

#[case]
fn copy() {
    for_seeds(300, |draw| {
        let dims = dims(draw);
        let x = draw.strided(dims);
        close(&x.view().copy().unwrap(), &x.elements(), 0.0).and(close(
            &x.view().to_vec().unwrap(),
            &x.elements(),
            0.0,
        ))
    });
}

#[case]
fn copy_of_any_width() {
    for_seeds(400, |draw| {
        let dims = dims(draw);
        let x = Words::new(draw, dims);
        let expected = x.collect(dims, Some);
        let mut target = vec![0; expected.len()];
        x.view().copy_into(&mut target).unwrap();
        same(&x.view().copy().unwrap(), &expected).and(same(&target, &expected))
    });
}

#[case]
fn few_channels_move_between_planes_and_pixels() {
    for_seeds(300, |draw| {
        let (channels, pixels, width) = (draw.size(8), draw.0.usize(1..3000), draw.pick(&[1, 4]));
        let pitch = channels + draw.0.usize(..2);
        let (dims, strides) = match draw.0.bool() {
            true => ([1, 1, pixels, channels], [0, 0, 1, pixels as isize]),
            false => ([1, 1, channels, pixels], [0, 0, 1, pitch as isize]),
        };
        let mut tensor = Tensor::new(vec![0.0; (pixels - 1) * pitch + channels], dims);
        tensor.strides = strides;
        let x = Words::like(draw, tensor, width);
        same(&x.view().copy().unwrap(), &x.collect(dims, Some))
    });
}

#[case]
fn concat() {
    for_seeds(200, |draw| {
        let (mut dims, axis, width) = (dims(draw), draw.0.usize(..4), draw.pick(&WIDTHS));
        let parts = [(); 3].map(|()| {
            dims[axis] = draw.size(12);
            Words::of_width(draw, dims, width)
        });
        let rows: usize = dims[..axis].iter().product();
        let dense = parts
            .each_ref()
            .map(|part| part.collect(part.tensor.dims, Some));
        let row = |row: usize| {
            dense
                .iter()
                .flat_map(move |part| &part[row * part.len() / rows..][..part.len() / rows])
        };
        let expected: Vec<u8> = (0..rows).flat_map(row).copied().collect();
        let joined = kernels::concat(&parts.each_ref().map(Words::view), axis).unwrap();
        same(&joined, &expected)
    });
}

/// Indices at random, at times around a stretch that counts up.
fn draw_picks(draw: &mut Draw, size: usize) -> Vec<u32> {
    let scattered = |draw: &mut Draw| -> Vec<u32> {
        let count = draw.size(7);
        let index = |_| match draw.0.u8(..5) {
            0 => FILL,
            _ => draw.0.u32(..size as u32),
        };
        (0..count).map(index).collect()
    };
    let mut picks = scattered(draw);
    if draw.0.bool() {
        picks.extend(draw.0.u32(..size.min(3) as u32)..size as u32);
    }
    if draw.0.bool() {
        picks.extend(scattered(draw));
    }
    picks
}

#[case]
fn remap() {
    for_seeds(300, |draw| {
        let dims = dims(draw);
        let x = Words::new(draw, dims);
        let picks = dims.map(|size| (draw.0.u8(..3) == 0).then(|| draw_picks(draw, size)));
        let source = |index: [usize; 4]| {
            let source = [0, 1, 2, 3].map(|axis| {
                picks[axis]
                    .as_ref()
                    .map_or(index[axis] as u32, |pick| pick[index[axis]])
            });
            (!source.contains(&FILL)).then(|| source.map(|at| at as usize))
        };
        let sizes = [0, 1, 2, 3].map(|axis| picks[axis].as_ref().map_or(dims[axis], Vec::len));
        let lists = picks.each_ref().map(Option::as_deref);
        let actual = kernels::remap(&x.view(), &lists, &PADDING[..x.width]).unwrap();
        same(&actual, &x.collect(sizes, source))
    });
}

#[case]
fn resample() {
    for_seeds(150, |draw| {
        let [outer, len, inner, outputs, taps] = [40, 20, 70, 40, 4].map(|most| draw.size(most));
        let (x, weights) = (draw.dense([outer, len, inner]), draw.floats(outputs * taps));
        let sources: Vec<u32> = weights.iter().map(|_| draw.0.u32(..len as u32)).collect();
        let naive = |[i, j, k]: [usize; 3]| {
            sum((j * taps..(j + 1) * taps)
                .map(|at| x.at([i, sources[at] as usize, k]) * weights[at]))
        };
        let expected: Vec<f32> = indices([outer, outputs, inner]).map(naive).collect();
        close(
            &kernels::resample(&x.data, x.dims, taps, &sources, &weights).unwrap(),
            &expected,
            1e-6,
        )
    });
}

#[case]
fn bytes_arrive_in_any_pieces() {
    for_seeds(50, |draw| {
        let (len, piece) = (draw.size(100), draw.size(50));
        let (values, mut filling) = (draw.floats(len), Filling::new(len).unwrap());
        let bytes: Vec<u8> = values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect();
        bytes.chunks(piece).for_each(|piece| filling.write(piece));
        close(&filling.finish(), &values, 0.0)
    });
}

#[case]
fn a_result_past_memory_is_an_error() {
    let everywhere = Strided::new(&[1.0], 0, &[usize::MAX / 4], &[0]);
    assert_eq!(everywhere.copy().err(), Some(OutOfMemory));
}

#[case]
#[should_panic(expected = "reaches outside its buffer")]
fn a_view_past_its_buffer_is_refused() {
    Strided::new(&[0.0; 6], 1, &[2, 3], &[3, 1]);
}

#[case]
#[should_panic(expected = "an index is outside its axis")]
fn an_index_past_its_axis_is_refused() {
    let _ = kernels::remap(
        &Strided::dense(&[0.0; 6], &[2, 3]),
        &[Some(&[2]), None],
        &[0; 4],
    );
}
