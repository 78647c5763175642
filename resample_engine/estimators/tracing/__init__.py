"""`rs.trace`: finding the sums and quantiles that a plain function is made of.

The function is called once on `standins`, which follow NumPy's `functions` and `groupby` and record
each step in a `graph`. A sum of something that depends on another reduction is multiplied out in
`polynomials`. The steps that the result needs make a `program`, which the `estimator` checks
against real calls and offers to the engine's routes.
"""
