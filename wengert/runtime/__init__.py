"""What compiled code needs in order to run: linking, memory, threads and BLAS. It never imports xDSL."""
