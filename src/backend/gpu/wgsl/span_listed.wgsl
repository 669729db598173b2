fn span_of(batch: i32, query: i32) -> vec2i { return edges[batch * p.queries + query]; }
