"""The static package index: its manifest, its pages, and what a release may change."""
