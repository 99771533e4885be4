"""The native library and the device images: finding, checking, loading and calling them."""
