"""What a policy printed in an episode, and its tracebacks, in a text file beside the record."""

from pathlib import Path

MAX_BYTES = 1_000_000
CUT = f"\n[Prints past {MAX_BYTES:,} bytes are not kept.]\n"


def log_path(record: Path) -> Path:
    return record.with_suffix(".log")


def append(record: Path, text: str, is_traceback: bool = False) -> None:
    with log_path(record).open("ab") as file:
        data = text.encode(errors="replace")
        room = MAX_BYTES - file.tell()
        if is_traceback or len(data) < room:
            file.write(data)
        elif room > 0:
            file.write(data[:room].decode(errors="ignore").encode() + CUT.encode())
