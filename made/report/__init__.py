"""Results as text, figures, files and one self-contained page."""
