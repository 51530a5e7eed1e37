"""A two-class blend whose trees use 16-bit integers, so that one instruction tests 16 rows.

Start at `blend`, the stored predictor. On first use, `folds` converts its members with
`heap_trees`, `tree_table` and `networks`. Its kernel then takes each block of rows through
`features`, `traversal` and `networks`, one fold at a time.
"""
