//! Operators whose results depend on comparing elements. All their inputs are on the host.

use std::cmp::Ordering;

use super::*;
use crate::Layout;

impl Run for call::NonZero {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::NonZero { data: x } = inputs;
        byte_count(
            Dtype::I64,
            &[x.rank(), x.floats().filter(|value| *value != 0.0).count()],
        )?;
        let found: Vec<usize> = x
            .floats()
            .enumerate()
            .filter(|(_, value)| *value != 0.0)
            .map(|(at, _)| at)
            .collect();
        let Layout { dims, strides, .. } =
            Layout::contiguous(if x.rank() == 0 { &[1] } else { x.dims() });
        let along = |axis: usize| {
            found
                .iter()
                .map(|at| at / strides[axis] as usize % dims[axis])
                .collect::<Vec<_>>()
        };
        Value::from_indices(
            &[dims.len(), found.len()],
            &(0..dims.len()).flat_map(along).collect::<Vec<_>>(),
        )
    }
}

/// Integers that are in the order of the elements. NaN is the largest.
fn sort_keys(x: &Value) -> Vec<i128> {
    let key = |value: f64| {
        if value.is_nan() {
            i128::MAX
        } else {
            i128::from(value.abs().to_bits()) * value.signum() as i128
        }
    };
    if x.dtype().is_float() {
        x.floats().map(key).collect()
    } else {
        x.integers().collect()
    }
}

impl Run for call::TopIndices {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::TopIndices { data: x, count } = inputs;
        let Self { axis, largest } = *self;
        let (axis, count) = (resolve_axis(axis, x.rank())?, count.int()?);
        let size = x.dims()[axis];
        ensure!(
            (0..=size as i64).contains(&count),
            InvalidValue,
            "there is no top {count} of {size} elements."
        );
        let (rows, count) = (swap_with_last(&x, axis), count as usize);
        byte_count(Dtype::I64, &with_size(x.dims(), axis, count))?;
        let mut top = Vec::new();
        for keys in sort_keys(&rows).chunks(size.max(1)) {
            let ahead = |a: &usize, b: &usize| -> Ordering {
                (if largest {
                    keys[*b].cmp(&keys[*a])
                } else {
                    keys[*a].cmp(&keys[*b])
                })
                .then(a.cmp(b))
            };
            let mut order: Vec<usize> = (0..size).collect();
            order.select_nth_unstable_by(count.max(1) - 1, ahead);
            order[..count].sort_unstable_by(ahead);
            top.extend(&order[..count]);
        }
        Ok(swap_with_last(
            &Value::from_indices(&with_size(rows.dims(), x.rank() - 1, count), &top)?,
            axis,
        ))
    }
}

impl Run<[Value; 3]> for call::Unique {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 3]> {
        let inputs::Unique { data: x } = inputs;
        let Self { sorted } = *self;
        let count = x.dims()[resolve_axis(0, x.rank())?];
        let (keys, width) = (sort_keys(&x), x.len() / count.max(1));
        let slice = |at: &usize| &keys[at * width..][..width];
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by_key(slice);
        let mut groups: Vec<&[usize]> = order.chunk_by(|a, b| slice(a) == slice(b)).collect();
        if !sorted {
            groups.sort_by_key(|group| group[0]);
        }
        let mut inverse = vec![0; count];
        groups
            .iter()
            .enumerate()
            .for_each(|(number, group)| group.iter().for_each(|&at| inverse[at] = number));
        let each = |fact: fn(&[usize]) -> usize| {
            Value::from_indices(
                &[groups.len()],
                &groups.iter().map(|group| fact(group)).collect::<Vec<_>>(),
            )
        };
        Ok([
            each(|group| group[0])?,
            Value::from_indices(&[count], &inverse)?,
            each(<[usize]>::len)?,
        ])
    }
}

/// The low and high corner of a box, on both axes.
fn extent(numbers: &[f64], centered: bool) -> [[f32; 2]; 2] {
    [0, 1].map(|axis| {
        let (a, b) = (numbers[axis] as f32, numbers[axis + 2] as f32);
        if centered {
            [a - b / 2.0, a + b / 2.0]
        } else {
            [a.min(b), a.max(b)]
        }
    })
}

fn overlap(a: [[f32; 2]; 2], b: [[f32; 2]; 2]) -> f32 {
    let area = |[rows, columns]: [[f32; 2]; 2]| {
        (rows[1] - rows[0]).max(0.0) * (columns[1] - columns[0]).max(0.0)
    };
    let shared = area([0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    if shared > 0.0 {
        shared / (area(a) + area(b) - shared)
    } else {
        0.0
    }
}

impl Run for call::NonMaxSuppression {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::NonMaxSuppression {
            boxes,
            scores,
            max_output_boxes_per_class: most,
            iou_threshold: max_overlap,
            score_threshold: min_score,
        } = inputs;
        let Self {
            center_point_box: centered,
        } = *self;
        let (classes, count) = match (boxes.dims(), scores.dims()) {
            (&[batch, count, 4], &[scored, classes, per_class])
                if (batch, count) == (scored, per_class) =>
            {
                (classes, count)
            }
            (boxes, scores) => bail!(
                ShapeMismatch,
                "boxes of shape {boxes:?} do not go with scores of shape {scores:?}."
            ),
        };
        let or = |value: &Value, default: f64| value.present().map_or(Ok(default), Value::scalar);
        let (most, max_overlap) = (or(&most, 0.0)? as usize, or(&max_overlap, 0.0)? as f32);
        let min_score = or(&min_score, f64::NEG_INFINITY)?;
        let boxes: Vec<_> = boxes
            .floats()
            .collect::<Vec<_>>()
            .chunks(4)
            .map(|numbers| extent(numbers, centered))
            .collect();
        let mut selected = Vec::new();
        for (row, scores) in scores
            .floats()
            .collect::<Vec<_>>()
            .chunks(count.max(1))
            .enumerate()
        {
            let boxes = &boxes[row / classes * count..];
            let mut candidates: Vec<usize> =
                (0..count).filter(|&at| scores[at] > min_score).collect();
            candidates.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
            let mut kept: Vec<usize> = Vec::new();
            for at in candidates {
                if kept.len() < most
                    && kept
                        .iter()
                        .all(|&other| overlap(boxes[at], boxes[other]) <= max_overlap)
                {
                    kept.push(at);
                }
            }
            selected.extend(
                kept.into_iter()
                    .flat_map(|at| [row / classes, row % classes, at]),
            );
        }
        Value::from_indices(&[selected.len() / 3, 3], &selected)
    }
}
