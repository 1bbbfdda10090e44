"""The checker, which shares no cost code with the solvers or the evaluator."""
