"""A policy that spends each query and each force call where it expects the hull to fall most."""
