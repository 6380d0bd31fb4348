"""Holds docs/architecture.md to the sources."""

import os
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text()
TABLE = {
    folder: set(re.findall(r"[\w/]+", uses))
    for folder, uses in re.findall(r"^\| `([\w/]+)/` \|.*\|(.*)\|$", PAGE, re.MULTILINE)
}


def folder_of(path):
    return max((folder for folder in TABLE if path.startswith(folder + "/")), key=len, default=None)


def sources_in(top):
    return [path for path in (ROOT / top).rglob("*") if path.suffix in (".h", ".cc", ".cu", ".cuh")]


def includes_of(path):
    """Each as a path from the root, or None if it does not resolve without a build."""
    for name in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
        found = [each for each in (path.parent / name, ROOT / name) if each.is_file()]
        yield name, os.path.relpath(found[0], ROOT) if found else None


class Architecture(unittest.TestCase):
    def test_the_table_is_what_the_sources_include(self):
        used = {folder: set() for folder in TABLE}
        for top in {folder.split("/")[0] for folder in TABLE}:
            for path in sources_in(top):
                own = folder_of(str(path.relative_to(ROOT)))
                used[own] |= {folder_of(found) for _, found in includes_of(path) if found} - {own}
        self.assertEqual(used, TABLE)

    def test_a_folder_uses_only_those_above_it(self):
        for place, (folder, uses) in enumerate(TABLE.items()):
            self.assertLessEqual(uses, set(list(TABLE)[:place]), folder)

    def test_includes_resolve_without_a_build(self):
        paths = [path for top in (*TABLE, "bench", "tests") for path in sources_in(top)]
        own = [path for path in paths if "fixtures" not in path.parts]
        missing = [(path, name) for path in own for name, found in includes_of(path) if not found]
        self.assertEqual(missing, [])

    def test_generic_folders_name_no_layer(self):
        names = re.findall(r"(\w+)_layer\(\);", (ROOT / "layers/all.h").read_text())
        self.assertIn("gru", names)
        named = re.compile(rf"(?<![a-z])({'|'.join(names)})(?![a-z])|layers/all\.h", re.IGNORECASE)
        for top in ("oracle", "fuzz", "harness", "formats"):
            for path in sources_in(top):
                self.assertIsNone(named.search(path.read_text()), path)

    def test_the_files_that_the_page_names_exist(self):
        for name in re.findall(r"`([\w./]+/[\w.]+)`", PAGE):
            self.assertTrue((ROOT / name).exists(), name)
