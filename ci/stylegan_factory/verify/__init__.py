"""Install finished wheels beside real torch builds and record what ran.

`offline` must work with no environment of its own, so it and the modules that it imports
(`check`, `interpreter`, `errors`) use only the standard library.
"""
