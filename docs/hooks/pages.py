"""MkDocs hooks that make a site of pages which are written for a repository browser."""

import logging
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
_CODE_OR_LINK = re.compile(
    r"```.*?```|`[^`]*`|\[(?P<text>[^\]]+)\]\((?!\w+:)(?P<path>[^)#]+)(?P<anchor>#[^)]*)?\)", re.S
)
_log = logging.getLogger("mkdocs.hooks")


def on_files(files: Files, config: MkDocsConfig) -> None:
    """The README is the home page."""
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """A link to a file that the site lacks becomes that file's path, once it is known to exist."""
    source = Path(str(page.file.abs_src_path))

    def for_site(link: re.Match[str]) -> str:
        if not link["path"]:
            return link[0]
        target = (source.parent / link["path"]).resolve()
        if target.is_relative_to(DOCS):
            return f"[{link['text']}]({target.relative_to(DOCS).as_posix()}{link['anchor'] or ''})"
        if not (target.exists() and target.is_relative_to(ROOT)):
            _log.warning("%s links to %s, which is not in the repository.", source, link["path"])
            return link["text"]
        path = target.relative_to(ROOT).as_posix()
        named = link["text"].strip("`/") == path
        return f"`{path}`" if named else f"{link['text']} (`{path}`)"

    if source.name == "api.md":
        for name in re.findall(r" as (\w+)", (ROOT / "src/qexec/__init__.pyi").read_text("utf-8")):
            if f"::: qexec.{name}\n" not in markdown:
                _log.warning("api.md lacks the public name qexec.%s.", name)
    return _CODE_OR_LINK.sub(for_site, markdown).replace('src="docs/', 'src="')
