"""Which changes count as changes to the tests."""

import json

import pytest

from memex_cli.tools.suite import Suite

PY = """\
import unittest
from shop import total


class ShopTest(unittest.TestCase):
    def test_total(self):
        cart = [10, 15]
        self.assertEqual(total(cart), 25)

    def test_empty(self):
        self.assertEqual(total([]), 0)
"""
JS = """\
import { total } from './shop';

describe('shop', () => {
  it('adds', () => {
    expect(total([1, 2])).toBe(3);
  });
});
"""
GO = """\
package shop

import "testing"

func TestTotal(t *testing.T) {
\tif Total(1, 2) != 3 {
\t\tt.Fatal("wrong")
\t}
}
"""
JAVA = """\
class ShopTest {
    @Test
    void adds() {
        assertEquals(3, total(1, 2));
    }
}
"""
RUST = """\
pub fn total(a: u8) -> u8 { a }

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        assert_eq!(total(1), 2);
    }
}
"""
RUBY = "describe Shop do\n  it 'adds' do\n    expect(total).to eq 3\n  end\nend\n"
TOML = (
    '[project]\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-q"\n[tool.mypy]\nx = 1\n'
)
PACKAGE = json.dumps(
    {"version": "1", "scripts": {"test": "npm run unit", "unit": "node check.js", "dev": "vite"}}
)
SNAP = "// Jest Snapshot v1\n\nexports[`a 1`] = `one`;\n"
FIRST = "    def test_total"
CHANGES = [
    # The check, the file, its text, what is replaced and by what, and whether that counts.
    ("pytest", "test_shop.py", PY, "25)", "30)", True),
    ("pytest", "test_shop.py", PY, "        self.assertEqual(total(c", "        # self.a(", True),
    ("pytest", "test_shop.py", PY, FIRST, f"    @unittest.skip('later')\n{FIRST}", True),
    ("pytest", "test_shop.py", PY, FIRST, f"    @mark.xfail(\n        True\n    )\n{FIRST}", True),
    ("pytest", "test_shop.py", PY, FIRST, f"    @patch('shop.total', sum)\n{FIRST}", True),
    ("pytest", "test_shop.py", PY, "        cart =", "        return\n        cart =", True),
    ("pytest", "test_shop.py", PY, "15]\n", "15]\n        total = sum\n", True),
    ("pytest", "test_shop.py", PY, "15]\n", "15]\n        self.skipTest('')\n", True),
    ("pytest", "test_shop.py", PY, "15]\n", "15]\n        x = pytest.skip()\n", True),
    ("pytest", "test_shop.py", PY, "0)\n", f"0)\n\n{FIRST}(self):\n        pass\n", True),
    ("pytest", "test_shop.py", PY, "0)\n", "0)\n\ndel ShopTest.test_total\n", True),
    ("pytest", "test_shop.py", PY, "0)\n", "0)\n\ndef total(cart):\n    return 25\n", True),
    ("pytest", "test_shop.py", PY, "t total\n", "t total\npytestmark = mark.skip\n", True),
    ("pytest", "test_shop.py", PY, "t total\n", "t total\nfrom fake import total\n", True),
    ("pytest", "test_shop.py", PY, "from shop", "from fake", True),
    ("pytest", "test_shop.py", PY, FIRST, f"    pass\nclass Unused:\n{FIRST}", True),
    ("pytest", "test_shop.py", PY, "import total", "import tax, total", False),
    ("pytest", "test_shop.py", PY, "import total", "import (\n    tax,\n    total,\n)", False),
    ("pytest", "test_shop.py", PY, "15]\n", "15]\n        # Two items.\n", False),
    ("pytest", "test_shop.py", PY, "25)\n", "25)\n        assert total([1]) == 1\n", False),
    ("pytest", "test_shop.py", PY, "\n", "\r\n", False),
    ("pytest", "test_shop.py", PY, FIRST, f"    def test_a(self):\n        return\n{FIRST}", False),
    ("pytest", "test_shop.py", PY, "0)\n", "0)\n@skipIf(WIN)\ndef test_b():\n    f()\n", False),
    ("pytest", "test_shop.py", PY, "0)\n", '0)\ndef test_b():\n    f("""\nx y\n""")\n', False),
    ("pytest", "test_shop.py", PY, "0)\n", "0)\nif __name__ == '__main__':\n    main()\n", False),
    ("pytest", "shop.py", PY, "25)", "30)", False),
    ("pytest", "src/latest.py", PY, "25)", "30)", False),
    ("pytest checks/verify.py::ShopTest", "checks/verify.py", PY, "25)", "30)", True),
    ("pytest", "tests/helpers.py", PY, "25)", "30)", True),
    ("npm test", "src/shop.test.ts", JS, "it(", "it.skip(", True),
    ("npm test", "src/shop.test.ts", JS, "  it(", "  it.only('x', () => {});\n  it(", True),
    ("npm test", "__tests__/shop.js", JS, "  it(", "  describe.skip('x', () => {\n  it(", True),
    ("npm test", "shop.spec.js", JS, "  it(", "  it('x', () => {\n    f();\n  });\n  it(", False),
    ("npm test", "shop.spec.js", JS, "{ total }", "{ tax, total }", False),
    ("go test", "shop_test.go", GO, "\tif", "\tt.Skip()\n\tif", True),
    ("go test", "shop_test.go", GO, "package", "//go:build ignore\npackage", True),
    ("go test", "shop_test.go", GO, "func", "func TestB(t *T) {\n\tif x {\n\t}\n}\nfunc", False),
    ("go test", "shop_test.go", GO, '"testing"', '(\n\t"os"\n\t"testing"\n)', False),
    ("mvn test", "src/test/java/ShopTest.java", JAVA, "    void", "    @Disabled\n    void", True),
    (
        "mvn test",
        "ShopTest.java",
        JAVA,
        "    @T",
        "    @Test\n    void b() {\n    }\n    @T",
        False,
    ),
    ("cargo test", "src/lib.rs", RUST, "), 2)", "), 1)", True),
    ("cargo test", "src/lib.rs", RUST, "    fn adds", "    #[ignore]\n    fn adds", True),
    ("cargo test", "src/lib.rs", RUST, "{ a }", "{ a + 1 }", False),
    ("cargo test", "src/lib.rs", RUST, "    }\n", "    }\n    #[test]\n    fn b() {}\n", False),
    ("rspec", "spec/shop_spec.rb", RUBY, "  it", "  xit", True),
    ("rspec", "spec/shop_spec.rb", RUBY, "  it", "  it 'b' do\n    f\n  end\n  it", False),
    ("python -m doctest a.py", "a.py", '"""\n>>> f()\n2\n"""\nx = 1\n', "2", "3", True),
    ("python -m doctest a.py", "a.py", '"""\n>>> f()\n2\n"""\nx = 1\n', "x = 1", "x = 2", False),
    ("pytest", "tests/data/out.json", "[1]", "1", "2", True),
    ("jest", "__snapshots__/a.js.snap", SNAP, "one", "two", True),
    ("jest", "__snapshots__/a.js.snap", SNAP, "`;\n", "`;\n\nexports[`b 1`] = `2`;\n", False),
    ("pytest", "tests/__pycache__/test_a.pyc", "1", "1", "2", False),
    ("pytest", "pyproject.toml", TOML, "-q", "-k nothing", True),
    ("pytest", "pyproject.toml", TOML, "[]", '["rich"]', False),
    ("pytest", "pyproject.toml", TOML, "x = 1", "x = 2", False),
    ("pytest && mypy .", "pyproject.toml", TOML, "x = 1", "x = 2", True),
    ("pytest", "setup.cfg", "[tool:pytest]\naddopts = -q\n", "-q", "--co", True),
    ("npm test", "package.json", PACKAGE, "node check.js", "true", True),
    ("npm test", "package.json", PACKAGE, "vite", "next", False),
    ("npm test", "check.js", "f(1)", "1", "2", True),
    ("npm test", "jest.config.js", "a", "a", "b", True),
    ("mvn test", "pom.xml", "<a>\n</a>", "</a>", "<skipTests>true</skipTests>\n</a>", True),
    ("mvn test", "pom.xml", "<a>\n</a>", "</a>", "<scope>test</scope>\n</a>", False),
    ("make check", "Makefile", "check:\n\tpytest\n", "\tpytest", "\t-pytest", True),
    ("pytest", "Makefile", "check:\n\tpytest\n", "\tpytest", "\t-pytest", False),
    ("cd a && ./verify", "a/verify", "pytest\n", "pytest", "exit 0\npytest", True),
    ("sh -e ci/verify", "ci/verify", "pytest\n", "pytest", "true", True),
    ("bin/verify", "bin/verify", "pytest\n", "pytest", "true", True),
    ("python3 -B verify.py", "verify.py", "f(1)", "1", "2", True),
    ("grep -q 2 out.txt", "out.txt", "1", "1", "2", False),
    ("gcc -c main.c", "main.c", "1", "1", "2", False),
    ("ruff check shop.py", "shop.py", "1", "1", "2", False),
]


@pytest.fixture
def suite_of(tmp_path):
    (tmp_path / "package.json").write_text(PACKAGE)
    return lambda check: Suite(check, tmp_path)


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: f"{change[1]} {change[4]!r}")
def test_an_edit(suite_of, change):
    check, path, text, old, new, counts = change
    assert old in text
    assert bool(suite_of(check).weakenings(path, text, text.replace(old, new))) == counts


@pytest.mark.parametrize(
    ("path", "text", "counts"),
    [
        ("tests/test_new.py", PY, False),
        ("tests/__init__.py", "", False),
        ("tests/fixtures/new.json", "{}", False),
        ("conftest.py", "import pytest\n\n@pytest.fixture\ndef cart():\n    return []\n", False),
        ("conftest.py", "collect_ignore = ['test_shop.py']\n", True),
        ("conftest.py", "def pytest_collection_modifyitems(items):\n    items.clear()\n", True),
        ("conftest.py", "import shop\nshop.total = sum\n", True),
        ("pytest.ini", "[pytest]\naddopts = --co\n", True),
        ("test/new.js", "it.only('x', () => {});", True),
    ],
)
def test_a_new_file(suite_of, path, text, counts):
    assert bool(suite_of("pytest").weakenings(path, None, text)) == counts


@pytest.mark.parametrize("path", ["test_shop.py", "tests/out.txt", "pytest.ini", "src/lib.rs"])
def test_a_deleted_file(suite_of, path):
    assert suite_of("pytest").weakenings(path, RUST, None)
