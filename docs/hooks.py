"""MkDocs hooks that make the site's home page, API pages and navigation from what exists elsewhere.

The home page is the README, and the navigation is the README's table of contents. The API pages
list the packages' public names, and mkdocstrings fills in their docstrings.
"""

import re
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]

# Each API page's title, and its sections by the start of the module that defines a name.
# A name goes to the first section that fits it.
ENGINE = {
    "Calls": {"methods": "Methods", "io": "Files", "batch": "Batches"},
    "Options": {
        "draws.schemes": "Schemes",
        "draws.splits": "Splits",
        "inference": "Stopping rules",
    },
    "Results": {"results": "Results", "errors": "Errors and checks"},
    "For plugin authors": {"contract": "Forms and hooks", "": "Helpers"},
}
PLUGINS = {
    "Statistics": {
        "summaries": "Summaries",
        "comparisons": "Comparisons",
        "survival": "Survival",
    },
    "Models": {"regression": "Regression", "": "Evaluating models"},
}
PACKAGES = [
    ("resample_engine", "rs", ROOT / "resample_engine/__init__.pyi", ENGINE),
    ("resample_plugins", "rp", ROOT / "plugins/resample_plugins/__init__.py", PLUGINS),
]


class SharedDescriptions(griffe.Extension):
    """Lists parameters that share a description on one line, without their types and defaults.

    Left alone, Griffe repeats the description for each, and gives them all the type of the first.
    """

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        for section in func.docstring.parsed if func.docstring else ():
            if section.kind is griffe.DocstringSectionKind.parameters:
                section.value = [
                    griffe.DocstringParameter(", ".join(p.name for p in sharing), description=text)
                    for text, sharing in groupby(section.value, lambda p: p.description)
                ]


def on_files(files: Files, config: Any) -> Files:
    """Add the generated pages and set the navigation."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    home = readme.replace("](docs/", "](").replace("](LICENSE)", "](licence.md)")
    api = api_pages()
    generated = {
        "index.md": home.replace("](CHANGELOG.md)", "](changelog.md)"),
        "changelog.md": (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"),
        "licence.md": f"# Licence\n\n```text\n{(ROOT / 'LICENSE').read_text(encoding='utf-8')}```",
    }
    sections = contents(readme)
    listed = {path for links in sections.values() for _, path in links}
    unlisted = [page.src_uri for page in files.documentation_pages() if page.src_uri not in listed]
    for path, text in (generated | api).items():
        files.append(File.generated(config, path, content=text))
    config.nav = [
        {"Home": "index.md"},
        *({name: [{title: path} for title, path in links]} for name, links in sections.items()),
        {"API": list(api)},
        {"More": [*unlisted, "changelog.md", "licence.md"]},
    ]
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Unescape the bars of code in tables. GitHub needs the backslash, and MkDocs would show it."""
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)


def contents(readme: str) -> dict[str, list[tuple[str, str]]]:
    """The title and path of each page, by section, from the table under the README's "Manual"."""
    rows = re.findall(r"^\| (.+?) \| (.+) \|$", readme.partition("\n## Manual\n")[2], re.M)
    found = {name: re.findall(r"\[([^]]+)\]\(docs/([^)#]+)\)", pages) for name, pages in rows}
    return {name: links for name, links in found.items() if links}


def api_pages() -> dict[str, str]:
    """The Markdown of each API page, by its path."""
    pages = {}
    for package, alias, exports, layout in PACKAGES:
        starts = [start for sections in layout.values() for start in sections]
        entries = defaultdict(list)
        source = exports.read_text(encoding="utf-8")
        for module, name in re.findall(r"^from \.([\w.]*) import (\w+) as", source, re.M):
            entry = f"::: {'.'.join(filter(None, [package, module, name]))}\n"
            # A result's methods are mostly inherited, while a form's base class has its own entry.
            entry += f"    options: {{inherited_members: {module.startswith('results')}}}\n"
            entries[next(filter(module.startswith, starts))].append(entry)
        for title, sections in layout.items():
            lines = [f"# {title}\n", f"These names come from `import {package} as {alias}`.\n"]
            for start, heading in sections.items():
                lines += [f"## {heading}\n", *entries[start]]
            pages[f"api/{title.lower().replace(' ', '-')}.md"] = "\n".join(lines)
    return pages
