"""`ci/factory audit`: is a finished wheel what it says? Each check yields its problems."""
