"""The programs that the built-in tasks start from. Each is copied into a campaign as program.py."""
