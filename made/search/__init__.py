"""A tree search over whole programs, after HACO (Seong, Kim and Ahn, arXiv:2606.22866). docs/search.md is the guide."""

from made.search.commands import add, export, finish, run, show, steer
from made.search.tasks.base import Task

__all__ = ["Task", "add", "export", "finish", "run", "show", "steer"]
