//! One token's step of one head of linear attention. The state has a row for each of the key's features.

/// What a token brings to a head.
pub struct Token<'a> {
    /// A row as long as the key for each query head that reads this state.
    pub queries: &'a [f32],
    pub key: &'a [f32],
    pub value: &'a [f32],
    /// A factor for each row of the state, or one for all.
    pub decay: &'a [f32],
    /// With it, the state learns only this share of what it got wrong.
    pub beta: Option<f32>,
}

fn add_multiple(sums: &mut [f32], factor: f32, terms: &[f32]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += factor * term;
    }
}

impl Token<'_> {
    /// Updates the state, and adds each query's product with it to a row of `outputs`. `update` is room for a value.
    #[inline(never)]
    pub fn apply(&self, state: &mut [f32], update: &mut [f32], outputs: &mut [f32]) {
        let width = self.value.len();
        update.fill(0.0);
        let decays = self.decay.iter().cycle();
        for ((row, &key), &decay) in state.chunks_exact_mut(width).zip(self.key).zip(decays) {
            for (element, retrieved) in row.iter_mut().zip(&mut *update) {
                *element *= decay;
                *retrieved += key * *element;
            }
        }
        for (update, &value) in update.iter_mut().zip(self.value) {
            *update = self.beta.map_or(value, |beta| (value - *update) * beta);
        }
        for (feature, (row, &key)) in state.chunks_exact_mut(width).zip(self.key).enumerate() {
            add_multiple(row, key, update);
            let queries = self.queries.chunks_exact(self.key.len());
            for (output, query) in outputs.chunks_exact_mut(width).zip(queries) {
                add_multiple(output, query[feature], row);
            }
        }
    }
}
