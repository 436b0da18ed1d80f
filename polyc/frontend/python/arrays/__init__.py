"""NumPy's semantics: types, layouts, subscripts and element-wise operations."""
