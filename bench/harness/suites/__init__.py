"""Each suite maps the names of its cases to functions that measure them."""
