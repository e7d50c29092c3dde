"""The manual's links lead somewhere, its names exist, and its reference pages miss nothing."""

import re
import subprocess
import unittest

import manual
import settings_page
from manual import PAGES, ROOT, name_of

HEADER = (ROOT / "include/plait.h").read_text()
PROMISED = (ROOT / "tests/promises/names.txt").read_text()
SOURCE = ["CMakeLists.txt", "cli", "cmake", "dedup", "include", "nccl", "python", "src"]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", manual.prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`]*`", "", manual.prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


class Pages(unittest.TestCase):
    maxDiff = None

    def test_each_link_leads_somewhere(self):
        broken = []
        for page in PAGES:
            for link in links(page):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{name_of(page)}: {link}")
        self.assertEqual(broken, [])

    def test_the_readme_leads_to_each_page(self):
        readme, *others = PAGES
        linked = {link.partition("#")[0] for link in links(readme)}
        self.assertEqual({name_of(page) for page in others} - linked, set())

    def test_each_page_that_the_source_names_exists(self):
        search = ["grep", "-rhoIE", r"\bdocs/[a-z/]+\.md", "Makefile", *SOURCE, "bench", "tests"]
        named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
        self.assertEqual(named - {name_of(page) for page in PAGES}, set())

    def test_no_block_of_commands_goes_by_another_name(self):
        for page in PAGES:
            languages = {fence[1] for fence in manual.FENCE.finditer(page.read_text())}
            self.assertEqual(languages & {"bash", "console", "shell"}, set(), page.name)

    def test_each_name_with_the_prefix_is_in_the_source(self):
        pattern = r"\b(?:PLAIT_[A-Z0-9_]*[A-Z0-9]\b|plait_\w+(?=\())"
        search = ["grep", "-rhoIP", "--exclude=*.md", r"\b(PLAIT|plait)_\w+"]
        known = set(subprocess.check_output([*search, *SOURCE], cwd=ROOT, text=True).split())
        known |= {setting.name for setting in settings_page.settings()}
        known |= {"plait_add_test", "plait_add_bed_test"}
        for page in PAGES:
            self.assertEqual(set(re.findall(pattern, page.read_text())) - known, set(), page.name)


class Reference(unittest.TestCase):
    maxDiff = None

    def assert_named(self, names, page):
        text = (ROOT / "docs" / page).read_text()
        self.assertTrue(names)
        self.assertEqual([name for name in names if not re.search(rf"\b{name}\b", text)], [])

    def test_the_settings_are_those_of_the_table(self):
        advice = "run python3 tests/docs/settings_page.py"
        self.assertEqual(settings_page.PAGE.read_text(), settings_page.page(), advice)

    def test_the_c_page_has_each_function(self):
        self.assert_named(re.findall(r"(?m)^PLAIT_API .*?\b(plait_\w+)\(", HEADER), "api.md")

    def test_the_python_page_has_each_name(self):
        names = re.findall(r"(?m)^python plait\.((?:elastic\.)?\w+)$", PROMISED)
        self.assert_named(names, "python.md")


if __name__ == "__main__":
    unittest.main()
