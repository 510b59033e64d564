"""A real kernel, driven as a front end drives it."""

import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager


@dataclass
class Shown:
    """A cell's outputs as they stand at its end, and `updates`: every HTML that it ever showed."""

    outputs: dict = field(default_factory=dict)
    updates: list = field(default_factory=list)
    error: str = ""

    @property
    def html(self):
        return "".join(data.get("text/html", "") for data in self.outputs.values())

    @property
    def text(self):
        return "\n".join(data.get("text/plain", "") for data in self.outputs.values())


class Kernel:
    def __init__(self, manager, client):
        self.interrupt, self._client = manager.interrupt_kernel, client

    def run(self, source, cell_id=None, answer=None, on_html=lambda html: None, is_cell=True):
        client, shown = self._client, Shown()
        content = {"code": source, "silent": False, "allow_stdin": bool(answer)}
        request = client.session.msg(
            "execute_request",
            content | {"stop_on_error": False, "store_history": is_cell},
            metadata={"colab": {"cell_id": cell_id}} if cell_id else {},
        )
        client.shell_channel.send(request)
        if answer:
            client.get_stdin_msg(timeout=300)
            client.input(answer)
        while True:
            message = client.get_iopub_msg(timeout=300)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if kind == "status" and content["execution_state"] == "idle":
                return shown
            if kind == "error":
                shown.error = f"{content['ename']}: {content['evalue']}"
            data = {"text/plain": content["text"]} if kind == "stream" else content.get("data")
            if data:
                key = content.get("transient", {}).get("display_id", len(shown.outputs))
                shown.outputs[key] = data
                shown.updates.append(data.get("text/html", ""))
                on_html(shown.updates[-1])

    def value(self, expression):
        return self.run(expression, is_cell=False).text


@contextmanager
def start_kernel(folder, file=None, **variables):
    """With `file`, the kernel is told of it as Jupyter tells it. Without, it is as on Colab."""
    environment = {name: value for name, value in os.environ.items() if name != "JPY_SESSION_NAME"}
    environment |= {"JPY_SESSION_NAME": str(Path(file).absolute())} if file else {}
    environment |= {"IPYTHONDIR": f"{folder}-ipython", "CUDA_VISIBLE_DEVICES": "", **variables}
    manager = KernelManager()
    launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=launch, language="python")
    manager.start_kernel(cwd=str(folder), env=environment)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=300)
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
