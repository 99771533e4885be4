"""Compiles as cached steps, and ninja to run them."""
