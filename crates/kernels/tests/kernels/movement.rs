use onnx_kiln_kernels::{self as kernels, FILL, Filling, OutOfMemory, Strided};

use crate::support::*;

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
fn concat() {
    for_seeds(200, |draw| {
        let (mut dims, axis) = (dims(draw), draw.0.usize(..4));
        let parts = [(); 3].map(|()| {
            dims[axis] = draw.size(12);
            draw.strided(dims)
        });
        let (rows, elements) = (
            dims[..axis].iter().product(),
            parts.each_ref().map(Tensor::elements),
        );
        let row = |row: usize| {
            elements
                .iter()
                .flat_map(move |part| &part[row * part.len() / rows..][..part.len() / rows])
        };
        let expected: Vec<f32> = (0..rows).flat_map(row).copied().collect();
        close(
            &kernels::concat(&parts.each_ref().map(Tensor::view), rows).unwrap(),
            &expected,
            0.0,
        )
    });
}

#[case]
fn remap() {
    for_seeds(300, |draw| {
        let dims = dims(draw);
        let x = draw.strided(dims);
        let picks = dims.map(|size| {
            let index = |draw: &mut Draw| {
                if draw.0.u8(..6) == 0 {
                    FILL
                } else {
                    draw.0.u32(..size as u32)
                }
            };
            draw.0
                .bool()
                .then(|| (0..draw.size(15)).map(|_| index(draw)).collect::<Vec<_>>())
        });
        let naive = |index: [usize; 4]| {
            let source = [0, 1, 2, 3].map(|axis| {
                picks[axis]
                    .as_ref()
                    .map_or(index[axis] as u32, |pick| pick[index[axis]])
            });
            if source.contains(&FILL) {
                7.0
            } else {
                x.at(source.map(|at| at as usize))
            }
        };
        let sizes = [0, 1, 2, 3].map(|axis| picks[axis].as_ref().map_or(dims[axis], Vec::len));
        let actual =
            kernels::remap(&x.view(), &picks.each_ref().map(Option::as_deref), 7.0).unwrap();
        close(&actual, &indices(sizes).map(naive).collect::<Vec<_>>(), 0.0)
    });
}

#[case]
fn resample() {
    for_seeds(150, |draw| {
        let [outer, len, inner, outputs, taps] = [9, 20, 70, 40, 4].map(|most| draw.size(most));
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
        0.0,
    );
}
