"""The compilers: pinned by hash, fetched once, and kept in the cache."""
