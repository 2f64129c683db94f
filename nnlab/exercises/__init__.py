"""The built-in exercises, one per module. Each is loaded through the `nnlab_exercises` hook."""
