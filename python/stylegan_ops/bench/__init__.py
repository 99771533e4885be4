"""The benchmark behind `stylegan-ops bench`."""
