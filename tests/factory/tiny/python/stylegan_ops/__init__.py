"""Stands in for the runtime, so that the factory's tests need no torch."""
