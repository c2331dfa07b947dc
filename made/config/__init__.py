"""The catalogue of named YAML files, and changes to them from the command line."""
