//! Calls that pool, resize and sample images.

#[doc(hidden)]
#[macro_export]
macro_rules! vision_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

            Pool(x: Any) { pooling: Pooling, kernel: [usize; 2], geometry: Geometry }: Pass;
            ResizeNearest(x: Any, roi: Host, scales: Host, sizes: Host) { how: Resizing, rounding: Rounding }: Pass;
            ResizeSmooth(x: Any, roi: Host, scales: Host, sizes: Host) { how: Resizing, filter: Filter }: Pass;
            /// Interpolates `[batch, channels, height, width]` linearly, with zeros around it. `rows` and `columns`
            /// count pixels, and have one shape: `[batch, points…]`. Gives `[batch, channels, points…]`.
            Sample(x: Any, rows: Any, columns: Any) {}: Pass;
        }
    };
}
