"""The HTML pages: the report, the shortlist and the leaderboard. Each is one file that needs no network."""
