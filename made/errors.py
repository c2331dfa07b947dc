"""The error that users are meant to read, and help with wording it."""

import contextlib
import difflib
import os
import re
from collections.abc import Iterable, Iterator

MAX_CHOICES_LISTED = 16
MIN_SECRET_LENGTH = 8
NO_OUTPUT = "no output yet"

_secrets: set[str] = set()  # those given as settings


class MadeError(ValueError):
    """Bad input or set-up. The message names the cause and the remedy; the command line prints it alone.

    Examples:
        >>> try:
        ...     made.oracles.load("sevennet-O")
        ... except made.MadeError as error:
        ...     print(str(error)[:28])
        Unknown oracle 'sevennet-O'.
    """


class RunStopped(MadeError):
    """No episode can go on until the user acts, as when a cap is reached or a key is rejected. A sweep stops at it."""


class WaitingForResults(RunStopped):
    """`oracle=manual` needs calculations that the user has yet to run. Its argument says what each folder lacks."""

    SHOWN = 40

    def __str__(self) -> str:
        # A folder that only lacks its output comes last, as it needs no mending.
        wanted = sorted(self.args[0].items(), key=lambda pair: (pair[1] == NO_OUTPUT, pair[0]))
        lines = [f"  {folder}: {reason}" for folder, reason in wanted[: self.SHOWN]]
        lines += [f"  ... and {len(wanted) - self.SHOWN} more"] * (len(wanted) > self.SHOWN)
        remedy = "Put each output in its folder and run the same command. A file named FAILED there gives that one up."
        return "\n".join([f"Waiting for {len(wanted)} calculation(s):", *lines, remedy])


class SurrogateBudgetSpent(MadeError):
    """A policy asked a potential for more force calls than `surrogate_budget` has left.

    If it leaves `propose`, that query is `invalid`, and the episode goes on.

    Examples:
        >>> issubclass(made.SurrogateBudgetSpent, made.MadeError)
        True
    """


def unknown_name(kind: str, name: object, choices: Iterable[str], remedy: str = "") -> MadeError:
    """The error for a mistyped name: it offers the near names, or all of them when they are few."""
    by_lowercase = {choice.lower(): choice for choice in sorted(choices)}
    near = difflib.get_close_matches(str(name).lower(), by_lowercase, n=3, cutoff=0.5)
    hint = ""
    if near:
        hint = f"Did you mean {' or '.join(repr(by_lowercase[match]) for match in near)}?"
    elif 0 < len(by_lowercase) <= MAX_CHOICES_LISTED:
        hint = f"Choose from: {', '.join(by_lowercase.values())}."
    return MadeError(" ".join(filter(None, [f"Unknown {kind} {name!r}.", hint, remedy])))


def describe(error: BaseException) -> str:
    """One bounded line about an exception, fit for a record or a message."""
    text = " ".join(str(error).split())
    if not isinstance(error, MadeError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return redacted(text)[:600]


def redacted(text: str, key: str | None = None) -> str:
    """Without `key` or any other credential: libraries and servers like to quote the one that failed."""
    for secret in (key or "", *_secrets, *(value.strip() for name, value in os.environ.items() if is_secret(name))):
        if len(secret) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, "***")
    return text


def keep_secret(value: object) -> None:
    """From now on, leave this out of what `describe` says."""
    if isinstance(value, str):
        _secrets.add(value)


def is_secret(name: str) -> bool:
    """Whether a setting or an environment variable of this name sounds like a credential."""
    return words_of(name)[-1] in {"key", "apikey", "token", "secret", "password", "credentials", "authorization"}


def words_of(name: str) -> list[str]:
    """Of `access_token`, `Access-Token` or `accessToken`, in lower case."""
    return [word.lower() for word in re.split("[-_]|(?<=[a-z])(?=[A-Z])(?!Word)", name)]


@contextlib.contextmanager
def plain_file_errors() -> Iterator[None]:
    """Also a decorator."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        what = f"Cannot use {error.filename}" if error.filename else "The system refused"
        raise MadeError(f"{what}: {error.strerror or error}. Check the path, its permissions and the disk.") from error
