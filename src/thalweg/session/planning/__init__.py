"""How a query is bound, optimized and started."""
