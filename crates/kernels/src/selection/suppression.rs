//! Greedy non-maximum suppression.

use super::order::{Ranked, bring_forward, sort, total_key};
use super::scan::next_outside;
use crate::buffer::reserved;
use crate::simd::{F32s, LANES};
use crate::{OutOfMemory, Result};

/// The low and the high edge of a box, on both axes.
#[derive(Clone, Copy)]
struct Extent([[f32; 2]; 2]);

impl Extent {
    fn new(numbers: [f32; 4], centered: bool) -> Self {
        Self([0, 1].map(|axis| {
            let (a, b) = (numbers[axis], numbers[axis + 2]);
            if centered {
                [a - b / 2.0, a + b / 2.0]
            } else if a < b {
                // On wasm, `min` and `max` are calls.
                [a, b]
            } else {
                [a.min(b), a.max(b)]
            }
        }))
    }

    fn area(self) -> f32 {
        let [height, width] = self.0.map(|[low, high]| (high - low).max(0.0));
        height * width
    }

    /// The intersection over the union.
    #[inline(never)]
    fn overlap(self, other: Self) -> f32 {
        let (a, b) = (self.0, other.0);
        let common = |axis: usize| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])];
        let shared = Self([common(0), common(1)]).area();
        if shared > 0.0 {
            shared / (self.area() + other.area() - shared)
        } else {
            0.0
        }
    }

    /// The edges, then the area. Vectors agree with `overlap` only on finite edges, so any others make the area NaN.
    fn fields(self) -> [f32; 5] {
        let [[top, bottom], [left, right]] = self.0;
        let is_finite = self.0.as_flattened().iter().all(|edge| edge.is_finite());
        let area = if is_finite { self.area() } else { f32::NAN };
        [top, bottom, left, right, area]
    }
}

/// The boxes that a class has kept so far.
struct Kept {
    /// The `fields` of a vector's worth of boxes in each.
    groups: Vec<[[f32; LANES]; 5]>,
    len: usize,
}

impl Kept {
    fn push(&mut self, extent: Extent) {
        let lane = self.len % LANES;
        if lane == 0 {
            self.groups.push([[1.0; LANES]; 5]);
        }
        let group = &mut self.groups[self.len / LANES];
        for (lanes, field) in group.iter_mut().zip(extent.fields()) {
            lanes[lane] = field;
        }
        self.len += 1;
    }

    /// Whether none of them overlaps this box by more than the limit.
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    #[inline(never)]
    fn admit(&self, extent: Extent, limit: f32) -> bool {
        let [top, bottom, left, right, area] = extent.fields().map(F32s::splat);
        let (zero, limits) = (F32s::zero(), F32s::splat(limit));
        for (number, group) in self.groups.iter().enumerate() {
            let [tops, bottoms, lefts, rights, areas] = group.map(F32s::new);
            let heights = bottoms.at_most(bottom) - tops.at_least(top);
            let widths = rights.at_most(right) - lefts.at_least(left);
            let shared = heights.at_least(zero) * widths.at_least(zero);
            let overlaps = shared / (area + areas - shared);
            let clear = overlaps.less_or_equal(limits).marks();
            if clear == (1 << LANES) - 1 {
                continue;
            }
            // The vectors give NaN for boxes that are empty or not finite.
            for lane in
                (0..LANES.min(self.len - number * LANES)).filter(|at| (clear >> at) & 1 == 0)
            {
                let [top, bottom, left, right, _] = group.map(|lanes| lanes[lane]);
                let is_apart = extent.overlap(Extent([[top, bottom], [left, right]])) <= limit;
                if !is_apart {
                    return false;
                }
            }
        }
        true
    }
}

/// The settings of ONNX's NonMaxSuppression.
#[derive(Clone, Copy, Debug)]
pub struct Suppression {
    pub center_point_box: bool,
    pub max_output_boxes_per_class: usize,
    pub iou_threshold: f32,
    pub score_threshold: f32,
}

impl Suppression {
    /// Takes `[batch, count, 4]` and `[batch, classes, count]`. Gives the item, class and number of each box kept.
    pub fn run(
        &self,
        boxes: &[f32],
        scores: &[f32],
        [classes, count]: [usize; 2],
    ) -> Result<Vec<i64>> {
        let most = self.max_output_boxes_per_class.min(count);
        let mut candidates = reserved(count)?;
        let mut kept = Kept {
            groups: reserved(most.div_ceil(LANES))?,
            len: 0,
        };
        let mut selected = Vec::new();
        for (row, scores) in scores.chunks_exact(count).enumerate() {
            let (item, class) = (row / classes, row % classes);
            let boxes = &boxes.as_chunks().0[item * count..][..count];
            self.find_candidates(scores, &mut candidates);
            self.keep_best(boxes, &mut candidates, most, &mut kept);
            selected
                .try_reserve(3 * kept.len)
                .map_err(|_| OutOfMemory)?;
            for candidate in &candidates[..kept.len] {
                selected.extend([item, class, candidate.position()].map(|number| number as i64));
            }
        }
        Ok(selected)
    }

    #[inline(never)]
    fn find_candidates(&self, scores: &[f32], candidates: &mut Vec<Ranked>) {
        candidates.clear();
        let mut start = 0;
        let too_low = [f32::NEG_INFINITY, self.score_threshold];
        while let Some(marks) = next_outside(scores, start, too_low) {
            start = marks.end();
            for position in marks.filter(|&position| scores[position] > self.score_threshold) {
                candidates.push(Ranked::new(!total_key(scores[position]), position));
            }
        }
    }

    /// Moves those that it keeps to the front of the candidates.
    #[inline(never)]
    fn keep_best(
        &self,
        boxes: &[[f32; 4]],
        candidates: &mut [Ranked],
        most: usize,
        kept: &mut Kept,
    ) {
        kept.groups.clear();
        kept.len = 0;
        // The best few often fill the quota, so candidates are sorted in growing batches.
        let (mut sorted, mut batch) = (0, most + most / 4 + 8);
        for next in 0..candidates.len() {
            if kept.len == most {
                return;
            }
            if next == sorted {
                let rest = &mut candidates[next..];
                if rest.len() > batch + batch / 2 {
                    bring_forward(rest, batch);
                } else {
                    batch = rest.len();
                }
                sort(&mut rest[..batch]);
                (sorted, batch) = (sorted + batch, 2 * batch);
            }
            let extent = Extent::new(boxes[candidates[next].position()], self.center_point_box);
            if kept.admit(extent, self.iou_threshold) {
                candidates[kept.len] = candidates[next];
                kept.push(extent);
            }
        }
    }
}
