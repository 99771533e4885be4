"""From a file's text to the replacements that it is known by. Nothing here runs or imports torch.

replacement.py     a meaning that we can replace, and the catalogue of them
syntax.py          the digest of a function
digests.py         the digest of a C++ or CUDA file
stored_modules.py  the digest of a whole Python file, which users' tables may hold
fingerprints.py    the tables of digests
extensions.py      which plugin some sources are
reading.py         which functions of one file are known
prediction.py      what importing a file will do, for `doctor`
"""
