"""History features: point-in-time aggregates over the earlier rows of each entity."""
