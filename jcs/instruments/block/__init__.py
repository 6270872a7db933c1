"""Block compressed sensing: one matrix measures every square block."""
