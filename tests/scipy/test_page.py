"""``python -m tests.scipy.test_page`` writes the lists in docs/scipy.md from the table of calls."""

import re
import textwrap

from tests.processes import ROOT
from tests.scipy.calls import SUBPACKAGES, table

PAGE = ROOT / "docs" / "scipy.md"


def listed(title, cases):
    since = {}
    for key, case in cases.items():
        name = key.partition(":")[0]
        since[name] = min(case.since, since.get(name, case.since))
    names = (f"`{x}`" + f" (SciPy {since[x]})" * (since[x] > "1.15") for x in sorted(since, key=str.lower))
    return textwrap.fill(f"**{title}:** {', '.join(names)}.", 110, break_on_hyphens=False)


def section(subpackage):
    works, refused = table(subpackage, "WORKS"), table(subpackage, "REFUSED")
    lines = [listed("Tested", works)]
    if refused:
        lines.append(textwrap.fill("**Refused:** " + ", ".join(map(described, refused)) + ".", 110))
    return "\n\n".join(lines)


def described(key):
    name, _, remark = key.partition(":")
    return f"`{name}`" + f" ({remark.strip()})" * bool(remark)


def current_page():
    page = PAGE.read_text(encoding="utf-8")
    for name in SUBPACKAGES:
        page, count = re.subn(f"(?s)(<!-- {name} -->).*?(<!-- end -->)", rf"\1\n{section(name)}\n\2", page)
        assert count == 1, name
    return page


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == current_page(), __doc__


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
