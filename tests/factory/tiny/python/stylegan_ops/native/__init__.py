"""The built files go below this package."""
