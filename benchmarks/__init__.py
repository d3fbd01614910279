"""Measurements. The tests hold the quality measures to their targets; timings are only reported."""
