//! Calls that pool, resize and sample images.

use serde::Serialize;

use crate::{Geometry, Pads};

#[doc(hidden)]
#[macro_export]
macro_rules! vision_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

            /// Like a forward `UnfoldDepth` without dilation, but gives the channels as `[taps, channels]`. Neighbouring
            /// depths of the result then share their memory.
            OverlapDepth(x: Any, taps: Host) { geometry: Geometry }: Pass;

            /// With `whole_windows`, all that a window covers outside the input counts as padding.
            Pool(x: Any) { pooling: Pooling, kernel: [usize; 2], geometry: Geometry, whole_windows: bool }: Pass;
            /// Gives two results: the largest element of each window, and where in all of `x` it first occurs.
            /// `mask` is that of MaxpoolWithMask, and may be absent.
            FindMaxima(x: Host, mask: Host) { slides: List<Slide>, column_major: bool }: Product;
            /// Zeros, with each element of `x` at its index into the whole result. Without `shape`, a spatial axis of
            /// `n` elements gets `(n - 1) · stride + margin`.
            Unpool(x: Any, indices: Host, shape: Host) { strides: List<i64>, margins: List<i64> }: Pass;

            ResizeNearest(x: Any, roi: Host, scales: Host, sizes: Host) { how: Resizing, rounding: Rounding }: Pass;
            ResizeSmooth(x: Any, roi: Host, scales: Host, sizes: Host) { how: Resizing, filter: Filter }: Pass;
            /// Like `ResizeSmooth`, on the host, where each step can round as ONNX Runtime's does.
            ResizeIntegers(x: Host, roi: Host, scales: Host, sizes: Host) { how: Resizing, filter: Filter }: Product;

            /// Interpolates `[batch, channels, height, width]` linearly, with zeros around it. `rows` and `columns`
            /// count pixels, and have one shape: `[batch, points…]`. Gives `[batch, channels, points…]`.
            Sample(x: Any, rows: Any, columns: Any) {}: Pass;
            AffineGrid(theta: Any, size: Host) { align_corners: bool }: Pass;

            /// `bins` is the height and the width of each region's result.
            RoiAlign(x: Any, rois: Host, batch_indices: Host) { bins: [usize; 2], how: RoiSampling }: Product;
            MaxRoiPool(x: Any, rois: Host) { bins: [usize; 2], spatial_scale: f32 }: Product;
            CropAndResize(x: Any, rois: Host, batch_indices: Host, crop_size: Host) {
                nearest: bool, extrapolation: f32
            }: Product;
        }
    };
}

/// A window's way along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Slide {
    pub kernel: usize,
    /// It has the axis as its width.
    pub geometry: Geometry,
}

impl Geometry {
    /// Whether `ceil_mode` adds a dilated window that reaches past the padding, along the height (0) or the width (1).
    /// ONNX's node tests count that overhang in an average, and ONNX Runtime does not.
    pub fn has_dilated_overhang(&self, axis: usize, size: u64, kernel: usize) -> bool {
        let Pads::Explicit(pads) = self.pads else {
            return false;
        };
        let dilation = self.dilations[axis];
        let reach = ((kernel - 1) * dilation + 1) as u64;
        let end_of_input = pads[axis] as u64 + size;
        let end_of_padding = end_of_input + pads[2 + axis] as u64;
        let last_start = end_of_padding
            .saturating_sub(reach)
            .next_multiple_of(self.strides[axis] as u64);
        let overhangs = last_start < end_of_input && last_start + reach > end_of_padding;
        self.ceil && dilation > 1 && overhangs
    }
}

/// How RoiAlign samples each bin of a region.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RoiSampling {
    pub spatial_scale: f32,
    /// Along each axis. Zero means as many as the bin covers pixels.
    pub sampling_ratio: usize,
    pub half_pixel: bool,
    pub takes_max: bool,
}

/// Why an average is refused, at load if the sizes are known by then.
pub const DISPUTED_AVERAGE: &str = "with count_include_pad and ceil_mode, a last dilated window reaches past the \
    padding, where ONNX and ONNX Runtime divide by different counts; pad the input so that the window fits";
