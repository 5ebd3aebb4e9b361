"""The networks: shared blocks, the baselines and one module for each paper."""
