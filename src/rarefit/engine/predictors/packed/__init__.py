"""The form in which a blend's fold ensembles are scored exactly, derived from them on first use.

Start at `folds`. It computes sparse rows with `features`, and passes them to one class per kind of
member: `additive`, `boosted_trees`, `forests` and `networks`. Each gives the same margins as the
member's own `predict_margins`, which is easier to read. Training, many classes and older model
files use this form; a new two-class blend is saved in the faster form of `quantized`.
"""
