"""The default method: a cross-fitted blend, optionally distilled."""
