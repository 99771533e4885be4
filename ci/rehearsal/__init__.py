"""A rehearsal of the workflows on this machine, with nothing sent anywhere."""
