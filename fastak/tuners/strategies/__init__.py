"""The values of `tuner=`: each decides which trial comes next."""
