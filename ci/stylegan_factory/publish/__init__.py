"""Hand a finished release to its hosts: a package repository and a GitHub release."""
