"""The built-in architectures. They use only the public names that any plugin may use."""
