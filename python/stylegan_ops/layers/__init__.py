"""Replacements for whole layers of StyleGAN repositories, which the drop-in binds."""
