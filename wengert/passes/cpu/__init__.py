"""From loops to what a processor runs: threads, SIMD lanes and its own arithmetic."""
