"""JIT compilation, threads, clusters, timeouts, seeds and atomic files."""
