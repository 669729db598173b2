//! NonMaxSuppression.

use crate::ops::*;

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
