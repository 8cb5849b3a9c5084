"""Options, settings, per-query hints, and thalweg.toml."""
