"""A ride-hailing company's skewed data, and queries that the optimizer was not tuned on."""
