"""The data and the queries of the benchmarks."""
