"""What every family shares: configuration, fallback, compiling and threads."""
