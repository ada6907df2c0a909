"""The benchmark: inputs, peers, measurement and the report."""
