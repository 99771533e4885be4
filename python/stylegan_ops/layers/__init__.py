"""Replacements for the layers of three families of StyleGAN repositories. See docs/layers.md.

`table.py` lists them. Each is made by a builder, which gets the repository's module and the
function to replace. A replacement first decides whether it can give exactly what the original
would. If not, it calls the original, before it has called a submodule or drawn a random number.
It keeps nothing that depends on a weight, so nothing can be stale.
"""
