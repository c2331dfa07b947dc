"""From runs or structure files to checked candidates. The checks themselves are in made.validation."""
