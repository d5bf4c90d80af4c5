"""Measurements. Run each in the checkout as `python -m benchmarks.NAME`; see docs/benchmarks.md."""
