//! NonMaxSuppression.

use onnx_kiln_kernels::Suppression;

use crate::ops::*;

impl Run for call::NonMaxSuppression {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::NonMaxSuppression {
            boxes,
            scores,
            max_output_boxes_per_class,
            iou_threshold,
            score_threshold,
        } = inputs;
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
        let settings = Suppression {
            center_point_box: self.center_point_box,
            max_output_boxes_per_class: or(&max_output_boxes_per_class, 0.0)? as usize,
            iou_threshold: or(&iou_threshold, 0.0)? as f32,
            score_threshold: or(&score_threshold, f64::NEG_INFINITY)? as f32,
        };
        if scores.is_empty() {
            return Ok(Value::empty(Dtype::I64, &[0, 3]));
        }
        let (boxes, scores) = (convert(&boxes, Dtype::F32)?, convert(&scores, Dtype::F32)?);
        let selected = settings.run(&boxes.elements()?, &scores.elements()?, [classes, count])?;
        Ok(Value::from_vec(
            Dtype::I64,
            &[selected.len() / 3, 3],
            selected,
        ))
    }
}
