"""Adds the pages that live outside docs/ to the site, and mends the links that cross that border."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files: Any, config: Any) -> Any:
    outside = [
        ROOT / "CHANGELOG.md",
        ROOT / "CONTRIBUTING.md",
        *ROOT.glob("benchmarks/*.md"),
        *ROOT.glob("benchmarks/*.png"),
        *ROOT.glob("benchmarks/**/*.py"),
        *ROOT.glob("examples/*.py"),
        *ROOT.glob("policies/*.py"),
    ]
    for path in outside:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri.startswith("benchmarks/"):
        return markdown.replace("](../docs/", "](../")
    if page.file.src_uri in {"index.md", "CHANGELOG.md", "CONTRIBUTING.md"}:
        return markdown.replace("](docs/", "](")
    return markdown if "/" in page.file.src_uri else markdown.replace("](../", "](")
