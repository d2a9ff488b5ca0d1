"""Many runs of the benchmark, from one file to one table."""
