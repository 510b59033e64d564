"""The magics in real JupyterLab and Notebook 7. Needs `jupyter-lab` on the PATH, and Chromium.

Each step leaves a screenshot in pytest's temporary folder.
"""

import json

import pytest
from selenium.webdriver import Keys

from tests.browser import start_browser
from tests.cli.project import SETTINGS, TRAINING, notebook
from tests.magics.jupyterlab import Tab, start_server

pytestmark = pytest.mark.matrix

CELLS = (SETTINGS, TRAINING, "%load_ext nbpatch", "%nbpatch apply set-lr --set lr=7e-4")
# WCAG's contrast between an element's text and the backgrounds under it, for all our text.
LOWEST_CONTRAST = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
const light = (colours) => {
  for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
  const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => (c / 255) ** 2.2);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
return Math.min(...[...document.querySelectorAll(".nbpatch *")]
  .filter((e) => [...e.childNodes].some((n) => n.nodeType == 3 && n.data.trim()))
  .map((element) => {
    const under = [];
    for (let e = element; e; e = e.parentElement)
      under.unshift(getComputedStyle(e).backgroundColor);
    const both = [light(["#fff", ...under]), light([getComputedStyle(element).color])];
    return Math.max(...both) / Math.min(...both);
  }));
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    with start_server(root, tmp_path_factory.mktemp("jupyter")) as address:
        yield root, address


@pytest.fixture
def browser():
    with start_browser() as started:
        yield started


def saved_cells(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_text())["cells"]]


@pytest.mark.parametrize("page", ["lab/tree", "notebooks"], ids=["JupyterLab", "Notebook7"])
def test_a_patch_reaches_the_tab_and_survives_a_save(server, browser, tmp_path, page):
    root, address = server
    path = notebook(root / f"{page[:3]}.ipynb", CELLS)
    tab = Tab(browser, address.format(f"{page}/{path.name}"), len(CELLS))
    tab.run(2)
    tab.type(0, "  # not saved, and not run")
    tab.run(3)

    for theme in ("Dark", "Light"):
        tab.set_theme(f"JupyterLab {theme}")
        browser.save_screenshot(tmp_path / f"{theme}.png")
        assert browser.execute_script(LOWEST_CONTRAST) >= 4.5
    assert "1e-3" in tab.source(0)

    tab.click(".nbpatch button")
    tab.click(".jp-Dialog .jp-mod-accept")
    tab.wait(lambda: "LR = 7e-4" in tab.source(0))
    assert "# not saved, and not run" in tab.source(0)
    tab.wait(lambda: any("cells 1, 2" in toast.text for toast in tab.all(".jp-toast-message")))
    browser.save_screenshot(tmp_path / "reloaded.png")
    assert "javascript" not in path.read_text()

    tab.type(1, "  # after the reload")
    tab.press(Keys.CONTROL, "s")
    tab.wait(lambda: "# after the reload" in path.read_text())
    assert not tab.all(".jp-Dialog")
    assert "LR = 7e-4" in saved_cells(path)[0]
