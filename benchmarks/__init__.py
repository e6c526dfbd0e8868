"""`python -m benchmarks` times each stage beside its plain baseline, in one run."""
