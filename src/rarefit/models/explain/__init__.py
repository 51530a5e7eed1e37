"""Model-agnostic explanations: importance, reasons and partial dependence."""
