//! What exporters and their users call the inputs whose meaning no operator shows.

/// The words of a name in lower case, whether it is written `sample_rate` or `sampleRate`.
pub fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for character in name.chars() {
        if previous.is_lowercase() && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character);
        previous = character;
    }
    let words = spaced.split(|character: char| !character.is_alphabetic());
    let words = words.filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

pub fn has_word(name: &str, wanted: &[&str]) -> bool {
    words(name).iter().any(|word| wanted.contains(&&**word))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Mask,
    Positions,
    Length,
    SampleRate,
    /// A speed or the like, which means nothing unless it is positive.
    Factor,
    Data,
}

impl Role {
    pub fn of(port: &onnx_kiln_onnx::Port) -> Self {
        let has = |wanted: &[&str]| has_word(&port.name, wanted);
        let is_integer = !port.dtype.is_float() && port.dtype != onnx_kiln_onnx::Dtype::BOOL;
        let rank = port.shape.as_ref().map_or(0, Vec::len);
        if has(&["mask", "masks"]) {
            Self::Mask
        } else if rank <= 1 && (has(&["sr"]) || (has(&["sample", "sampling"]) && has(&["rate"]))) {
            Self::SampleRate
        } else if is_integer && has(&["position", "positions", "pos"]) {
            Self::Positions
        } else if is_integer && has(&["length", "lengths", "len", "lens", "seqlen", "seqlens"]) {
            Self::Length
        } else if rank <= 1 && has(&["speed", "scale", "scales", "temperature", "penalty"]) {
            Self::Factor
        } else {
            Self::Data
        }
    }
}
