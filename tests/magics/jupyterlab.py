"""A real Jupyter server on loopback, and a notebook's tab in it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import WebDriverWait

SECONDS = 240
KERNEL_IS_IDLE = """
const kernel = jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel;
return kernel?.status == "idle";
"""
NO_NEWS = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false"}}


@contextmanager
def start_server(root, home):
    """Yields the address as a format for a page's path. Its kernel is this Python."""
    program = shutil.which("jupyter-lab") or pytest.skip("found no jupyter-lab")
    launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = home / "data" / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": launch, "display_name": "Python 3", "language": "python"}))
    for plugin, settings in NO_NEWS.items():
        file = home / "config/lab/user-settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(settings))
    token = secrets.token_hex()
    environment = os.environ | {
        "JUPYTER_PATH": str(home / "data"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTER_TOKEN": token,
        "IPYTHONDIR": str(home / "ipython"),
        "CUDA_VISIBLE_DEVICES": "",
    }
    options = [
        *("--ip=127.0.0.1", "--no-browser", "--allow-root", f"--ServerApp.root_dir={root}"),
        *("--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"),
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen([program, *options], env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + SECONDS
        while not list(home.glob("runtime/jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline, "see server.log"
            time.sleep(0.2)
        (facts,) = home.glob("runtime/jpserver-*.json")
        yield f"http://127.0.0.1:{json.loads(facts.read_text())['port']}/{{}}?token={token}"
    finally:
        server.terminate()
        server.wait()


class Tab:
    def __init__(self, browser, address, cells):
        self.browser = browser
        browser.set_window_size(1250, 1400)
        browser.get(address)
        self.wait(lambda: len(self.all(".jp-Notebook .jp-Cell .cm-content")) == cells)
        self.wait(lambda: self.browser.execute_script(KERNEL_IS_IDLE))

    def wait(self, condition):
        stale = [StaleElementReferenceException]
        return WebDriverWait(self.browser, SECONDS, 0.2, stale).until(lambda _: condition())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def click(self, selector):
        self.wait(lambda: self.all(selector))[-1].click()

    def source(self, index):
        return self.all(".jp-Notebook .jp-Cell .cm-content")[index].get_attribute("innerText")

    def type(self, index, text):
        """Adds the text at the end of a cell."""
        self.all(".jp-Notebook .jp-Cell .cm-content")[index].click()
        self.press(Keys.CONTROL, Keys.END)
        ActionChains(self.browser).send_keys(text).perform()

    def run(self, index):
        def prompt():
            return self.all(".jp-Notebook .jp-Cell .jp-InputPrompt")[index].text

        before = prompt()
        self.all(".jp-Notebook .jp-Cell .cm-content")[index].click()
        self.press(Keys.CONTROL, Keys.ENTER)
        self.wait(lambda: prompt() != before and prompt().strip("[]: ").isdigit())

    def press(self, modifier, key):
        ActionChains(self.browser).key_down(modifier).send_keys(key).key_up(modifier).perform()

    def set_theme(self, name):
        command = f"jupyterapp.commands.execute('apputils:change-theme', {{theme: '{name}'}})"
        self.browser.execute_script(command)
        self.wait(lambda: self.all(f'body[data-jp-theme-name="{name}"]'))
        self.wait(lambda: not self.all("#jupyterlab-splash"))
