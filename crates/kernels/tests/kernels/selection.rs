use std::cmp::Ordering;

use bytemuck::cast_slice;
use onnx_kiln_kernels::{self as kernels, Reduction, Suppression, Wide, WideType};

use crate::support::*;

/// Both zeros are equal, and NaN is the largest.
fn compare(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

fn naive_top(
    total: usize,
    [len, count]: [usize; 2],
    largest: bool,
    compare: impl Fn(usize, usize) -> Ordering,
) -> Vec<i64> {
    let mut top = Vec::new();
    for first in (0..total).step_by(len) {
        let mut order: Vec<usize> = (first..first + len).collect();
        order.sort_by(|&a, &b| {
            if largest {
                compare(b, a)
            } else {
                compare(a, b)
            }
        });
        top.extend(order[..count].iter().map(|at| (at - first) as i64));
    }
    top
}

#[case]
fn top_k() {
    for_seeds(400, |draw| {
        let (rows, len, largest) = (draw.size(3), draw.size(1500), draw.0.bool());
        let most = draw.pick(&[40, len]).min(len);
        let (count, mut x) = (draw.0.usize(1..=most), draw.awkward_floats(rows * len));
        if draw.0.u8(..4) == 0 {
            x.sort_by(f32::total_cmp);
        }
        let by_value = |a: usize, b: usize| compare(x[a].into(), x[b].into());
        let top = kernels::top_k(&x, None, len, count, largest).unwrap();
        same(
            cast_slice(&top),
            &naive_top(x.len(), [len, count], largest, by_value),
        )
    });
}

/// Numbers that often tie, as floats or altogether.
fn draw_wide(draw: &mut Draw, len: usize) -> (WideType, Vec<u64>) {
    let of = draw.pick(&[WideType::U64, WideType::I64, WideType::F64]);
    let centres = [0.0, -0.0, 1.5, -1.5, 1e300, -1e300, f64::INFINITY, f64::NAN].map(f64::to_bits);
    let spread = draw.pick(&[1, 3, 1 << 34]);
    let number = |_| draw.pick(&centres) + draw.0.u64(..spread);
    (of, (0..len).map(number).collect())
}

fn compare_wide(of: WideType, a: u64, b: u64) -> Ordering {
    match of {
        WideType::U64 => a.cmp(&b),
        WideType::I64 => (a as i64).cmp(&(b as i64)),
        WideType::F64 => compare(f64::from_bits(a), f64::from_bits(b)),
    }
}

#[case]
fn top_k_of_what_floats_round() {
    for_seeds(300, |draw| {
        let (rows, len, largest) = (draw.size(3), draw.size(300), draw.0.bool());
        let (count, (of, bits)) = (draw.0.usize(1..=len), draw_wide(draw, rows * len));
        let round = |&bits: &u64| match of {
            WideType::U64 => bits as f32,
            WideType::I64 => bits as i64 as f32,
            WideType::F64 => f64::from_bits(bits) as f32,
        };
        let rounded: Vec<f32> = bits.iter().map(round).collect();
        let exact = Some(Wide { of, bits: &bits });
        let by_value = |a: usize, b: usize| compare_wide(of, bits[a], bits[b]);
        let top = kernels::top_k(&rounded, exact, len, count, largest).unwrap();
        same(
            cast_slice(&top),
            &naive_top(bits.len(), [len, count], largest, by_value),
        )
    });
}

#[case]
fn equal_slices_share_a_group() {
    for_seeds(200, |draw| {
        let (count, len) = (draw.size(200), draw.size(3));
        let (of, bits) = draw_wide(draw, count * len);
        let lexical = |a: &&[u64], b: &&[u64]| {
            let orders = a.iter().zip(*b).map(|(&a, &b)| compare_wide(of, a, b));
            orders.fold(Ordering::Equal, Ordering::then)
        };
        let mut distinct: Vec<&[u64]> = bits.chunks(len).collect();
        distinct.sort_by(lexical);
        distinct.dedup_by(|a, b| lexical(a, b).is_eq());
        let group = |slice| distinct.partition_point(|other| lexical(other, &slice).is_lt()) as u32;
        let expected: Vec<u32> = bits.chunks(len).map(group).collect();
        same(
            &kernels::group_slices(Wide { of, bits: &bits }, count).unwrap(),
            &expected,
        )
    });
}

#[case]
fn the_first_largest_is_found() {
    for_seeds(400, |draw| {
        let [outer, len] = [4, 90].map(|most| draw.size(most));
        let inner = if draw.0.bool() { 1 } else { draw.size(80) };
        let x = Tensor::new(
            draw.awkward_floats(outer * len * inner),
            [outer, len, inner],
        );
        let naive = |[i, k]: [usize; 2]| {
            let value = |row: &usize| f64::from(x.at([i, *row, k]));
            (0..len).min_by(|a, b| compare(value(b), value(a))).unwrap() as i64
        };
        let found = kernels::reduce(&x.data, x.dims, Reduction::ArgMax).unwrap();
        let expected: Vec<i64> = indices([outer, inner]).map(naive).collect();
        same(&kernels::decode_positions(&found).unwrap(), &expected)
    });
}

#[case]
fn non_zero() {
    for_seeds(200, |draw| {
        let (dims, rarity) = (
            [5, 20, 70].map(|most| draw.size(most)),
            draw.pick(&[1, 2, 50]),
        );
        let flag = |_| {
            if draw.0.u8(..rarity) == 0 {
                draw.0.u8(1..)
            } else {
                0
            }
        };
        let flags: Vec<u8> = indices(dims).map(flag).collect();
        let found = || indices(dims).zip(&flags).filter(|(_, flag)| **flag != 0);
        let along = |axis: usize| found().map(move |(index, _)| index[axis] as i64);
        let expected: Vec<i64> = (0..3).flat_map(along).collect();
        let positions = kernels::true_positions(&flags).unwrap();
        if expected.is_empty() {
            return same(&positions, &[]);
        }
        same(
            cast_slice(&kernels::coordinates(positions, &dims).unwrap()),
            &expected,
        )
    });
}

fn naive_overlap(boxes: [&[f32]; 2], centered: bool) -> f32 {
    let edges = |numbers: &[f32], axis: usize| match (numbers[axis], numbers[axis + 2]) {
        (centre, size) if centered => (centre - size / 2.0, centre + size / 2.0),
        (a, b) => (a.min(b), a.max(b)),
    };
    let (mut areas, mut shared) = ([1.0; 2], 1.0);
    for axis in 0..2 {
        let [a, b] = boxes.map(|numbers| edges(numbers, axis));
        areas[0] *= (a.1 - a.0).max(0.0);
        areas[1] *= (b.1 - b.0).max(0.0);
        shared *= (a.1.min(b.1) - a.0.max(b.0)).max(0.0);
    }
    if shared > 0.0 {
        shared / (areas[0] + areas[1] - shared)
    } else {
        0.0
    }
}

#[case]
fn suppression() {
    for_seeds(400, |draw| {
        let [batch, classes, count] = [2, 3, 200].map(|most| draw.size(most));
        let boxes = draw.awkward_floats(batch * count * 4);
        let scores = draw.awkward_floats(batch * classes * count);
        let settings = Suppression {
            center_point_box: draw.0.bool(),
            max_output_boxes_per_class: draw.pick(&[0, 1, 5, 30, usize::MAX]),
            iou_threshold: draw.pick(&[-1.0, 0.0, 0.1, 0.5, 1.0]),
            score_threshold: draw.pick(&[f32::NEG_INFINITY, 0.0, 1.5]),
        };
        let mut expected = Vec::new();
        for ([item, class], scores) in indices([batch, classes]).zip(scores.chunks(count)) {
            let numbers = |at: usize| &boxes[(item * count + at) * 4..][..4];
            let mut order: Vec<usize> = (0..count).collect();
            order.retain(|&at| scores[at] > settings.score_threshold);
            order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            let mut kept = Vec::new();
            for at in order {
                let is_apart = |&other: &usize| {
                    naive_overlap([at, other].map(numbers), settings.center_point_box)
                        <= settings.iou_threshold
                };
                if kept.len() < settings.max_output_boxes_per_class && kept.iter().all(is_apart) {
                    kept.push(at);
                    expected.extend([item, class, at].map(|number| number as i64));
                }
            }
        }
        same(
            &settings.run(&boxes, &scores, [classes, count]).unwrap(),
            &expected,
        )
    });
}
