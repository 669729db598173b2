use onnx_kiln_kernels::program::Binary;
use onnx_kiln_kernels::{self as kernels, Cumulation, Indices};

use crate::support::*;

/// Indices into an axis of this size. At times one is outside it, by a little or in its high half alone.
fn draw_indices(draw: &mut Draw, count: usize, size: usize) -> Vec<i64> {
    let size = size as i64;
    let mut indices: Vec<i64> = (0..count).map(|_| draw.0.i64(-size..size)).collect();
    if draw.0.bool() {
        let outside = [
            size,
            -size - 1,
            1 << 32,
            -1 << 32,
            u32::MAX.into(),
            i64::MIN,
            i64::MAX,
        ];
        indices[draw.0.usize(..count)] = draw.pick(&outside);
    }
    indices
}

fn position(index: i64, size: usize) -> Option<u32> {
    let size = size as i64;
    (-size..size)
        .contains(&index)
        .then(|| index.rem_euclid(size) as u32)
}

#[case]
fn indices_are_checked() {
    for_seeds(300, |draw| {
        let (count, size) = (draw.size(9000), draw.size(70_000));
        let wide = draw_indices(draw, count, size);
        let clamp = |&index: &i64| index.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        let narrow: Vec<i32> = wide.iter().map(clamp).collect();
        let expected: Option<Vec<u32>> = wide.iter().map(|&index| position(index, size)).collect();
        let actual = [Indices::I64(&wide), Indices::I32(&narrow)].map(|x| x.resolve(size).unwrap());
        same(&actual, &[expected.clone(), expected])
    });
}

#[case]
fn positions_spread_over_a_tensor() {
    for_seeds(50, |draw| {
        let (dims, step) = ([4, 9, 40].map(|most| draw.size(most)), draw.size(50));
        let strides = dims.map(|_| draw.0.isize(0..99));
        let mut positions: Vec<u32> = indices(dims).map(|_| draw.0.u32(..99)).collect();
        let naive = |(index, &position): ([usize; 3], &u32)| {
            let start: usize = (0..3)
                .map(|axis| index[axis] * strides[axis] as usize)
                .sum();
            (start + step * position as usize) as u32
        };
        let expected: Vec<u32> = indices(dims).zip(&positions).map(naive).collect();
        kernels::spread_positions(&mut positions, step, &dims, &strides);
        same(&positions, &expected)
    });
}

#[case]
fn elements_are_taken() {
    for_seeds(200, |draw| {
        let [outer, size, count, inner] = [5, 50, 300, 20].map(|most| draw.size(most));
        let width: usize = draw.pick(&[1, 2, 4, 8]);
        let mut table = vec![0_u8; outer * size * inner * width];
        draw.0.fill(&mut table);
        let list = draw_indices(draw, outer * count * inner, size);
        let naive = |([i, _, k], &index): ([usize; 3], &i64)| {
            let row = i * size + position(index, size)? as usize;
            Some(table[(row * inner + k) * width..][..width].to_vec())
        };
        let expected: Option<Vec<Vec<u8>>> = indices([outer, count, inner])
            .zip(&list)
            .map(naive)
            .collect();
        let taken =
            kernels::take_elements(&table, width, [outer, size, inner], Indices::I64(&list));
        match (taken.unwrap(), expected) {
            (Some(taken), Some(expected)) => same(&taken, &expected.concat()),
            (taken, expected) => same(&[taken.is_some()], &[expected.is_some()]),
        }
    });
}

#[case]
fn tuples_are_checked() {
    for_seeds(100, |draw| {
        let [batch, per_batch, height, width] = [3, 20, 30, 30].map(|most| draw.size(most));
        let [rows, columns] =
            [height, width].map(|size| draw_indices(draw, batch * per_batch, size));
        let tuples: Vec<i64> = rows
            .iter()
            .zip(&columns)
            .flat_map(|(&a, &b)| [a, b])
            .collect();
        let naive = |at: usize| {
            let row = (at / per_batch * height) as u32 + position(rows[at], height)?;
            Some(row * width as u32 + position(columns[at], width)?)
        };
        let actual = kernels::locate_tuples(&tuples, &[height, width], per_batch).unwrap();
        same(&[actual], &[(0..rows.len()).map(naive).collect()])
    });
}

#[case]
fn later_rows_replace_earlier_ones() {
    for_seeds(100, |draw| {
        let [height, count, width] = [20, 30, 1100].map(|most| draw.size(most));
        let rows: Vec<u32> = (0..count).map(|_| draw.0.u32(..height as u32)).collect();
        let (mut target, mut updates) = (vec![7; height * width], vec![0; count * width]);
        draw.0.fill(&mut updates);
        let mut expected = target.clone();
        for [update, at] in indices([count, width]) {
            expected[rows[update] as usize * width + at] = updates[update * width + at];
        }
        kernels::put_rows(&mut target, &rows, &updates);
        same(&target, &expected)
    });
}

#[case]
fn rows_are_combined_in_order() {
    for_seeds(100, |draw| {
        let [height, count, width] = [20, 30, 70].map(|most| draw.size(most));
        let op = draw.pick(&[Binary::Add, Binary::Mul, Binary::Max, Binary::Min]);
        let rows: Vec<u32> = (0..count).map(|_| draw.0.u32(..height as u32)).collect();
        let [mut target, updates] = [height, count].map(|rows| draw.awkward_floats(rows * width));
        let mut expected = target.clone();
        for [update, at] in indices([count, width]) {
            let element = &mut expected[rows[update] as usize * width + at];
            *element = op.apply(*element, updates[update * width + at]);
        }
        kernels::combine_rows(&mut target, &rows, &updates, op);
        close(&target, &expected, 0.0)
    });
}

#[case]
#[should_panic(expected = "the updates do not fit the target")]
fn a_row_past_the_target_is_refused() {
    kernels::put_rows(&mut [0; 7], &[3], &[1, 2]);
}

#[case]
fn one_hot() {
    for_seeds(100, |draw| {
        let dims @ [outer, depth, inner] = [900, 30, 12].map(|most| draw.size(most));
        let width = draw.pick(&[1, 2, 4, 8]);
        let [off, on] = [(); 2].map(|()| draw.0.u64(..).to_le_bytes()[..width].to_vec());
        let hot = draw_indices(draw, outer * inner, depth);
        let naive = |[i, j, k]: [usize; 3]| {
            let is_hot = position(hot[i * inner + k], depth) == Some(j as u32);
            if is_hot { &on } else { &off }
        };
        let expected: Vec<u8> = indices(dims).flat_map(naive).copied().collect();
        same(&kernels::one_hot(&hot, dims, &off, &on).unwrap(), &expected)
    });
}

#[case]
fn running_sums() {
    for_seeds(100, |draw| {
        let dims @ [_, len, _] = [4, 12, 1100].map(|most| draw.size(most));
        let (x, exclusive, reverse) = (draw.dense(dims), draw.0.bool(), draw.0.bool());
        let naive = |[i, j, k]: [usize; 3]| {
            let counts = |&row: &usize| {
                if row == j {
                    !exclusive
                } else {
                    (row > j) == reverse
                }
            };
            sum((0..len).filter(counts).map(|row| x.at([i, row, k])))
        };
        let sums = Cumulation {
            dims,
            exclusive,
            reverse,
        }
        .sum_floats(&x.data)
        .unwrap();
        let expected: Vec<f32> = indices(dims).map(naive).collect();
        close(&sums.into_floats(), &expected, 1e-7)
    });
}
