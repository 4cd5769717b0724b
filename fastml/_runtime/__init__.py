"""What every family shares: configuration, fallback, backend choice, compiling and threads."""
