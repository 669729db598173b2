fn element(index: i32) { out[index] = f32(halves[index]); }
