//! Calls on sound and spectra.

#[doc(hidden)]
#[macro_export]
macro_rules! signal_calls {
    ($($earlier:tt)*) => {
        $crate::for_each_call! {
            $($earlier)*

            /// `dft_length` may be absent.
            Dft(input: Host, dft_length: Host, axis: Host) { inverse: bool, onesided: bool }: Product;
            /// `window` and `frame_length` may be absent.
            Stft(signal: Host, frame_step: Host, window: Host, frame_length: Host) { onesided: bool }: Product;
            /// `a₀ - a₁ cos θ + a₂ cos 2θ` over one turn, in float64.
            CosineWindow(size: Host) { coefficients: [f32; 3], periodic: bool }: Pass;
            /// Gives float64.
            MelWeightMatrix(
                num_mel_bins: Host, dft_length: Host, sample_rate: Host, lower_edge_hertz: Host, upper_edge_hertz: Host
            ) {}: Pass;
            /// An empty list stands for its default. Without an arithmetic, the input is float32.
            Col2Im(input: Any, image_shape: Host, block_shape: Host) {
                strides: List<i64>, dilations: List<i64>, pads: List<i64>, arithmetic: Option<Arithmetic>
            }: Pass;

            /// Like `Recur`, for an LSTM that quantises its hidden state at each step, by the range of the whole batch.
            ///
            /// `weights` is all of `R`, from `PackQuantizedMatrix`. The two programs give the next states, and their
            /// operands are those of `LstmOperand`.
            QuantizedLstm(
                projected: Any, weights: Any, peepholes: Any, initial_h: Any, initial_c: Any, sequence_lens: Host
            ) { next_cell: List<Step>, next_hidden: List<Step>, reverse: bool }: Product;
        }
    };
}

/// The operands of the programs of `QuantizedLstm`, in order. Gates and the candidate come ahead of their activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LstmOperand {
    InputGate,
    OutputGate,
    ForgetGate,
    Candidate,
    /// The old one for `next_cell`, and the new one for `next_hidden`.
    CellState,
    InputPeephole,
    OutputPeephole,
    ForgetPeephole,
}

impl LstmOperand {
    pub const ALL: [Self; 8] = [
        Self::InputGate,
        Self::OutputGate,
        Self::ForgetGate,
        Self::Candidate,
        Self::CellState,
        Self::InputPeephole,
        Self::OutputPeephole,
        Self::ForgetPeephole,
    ];
}
