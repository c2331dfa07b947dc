"""How new and how varied an episode's results are. These need structure matching, so a record keeps them."""

from made.measures.episode import of_episode

__all__ = ["of_episode"]
