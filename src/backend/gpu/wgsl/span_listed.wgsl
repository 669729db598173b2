fn span_of(batch: i32, query: i32) -> vec2i { return spans[batch * p.queries + query]; }
