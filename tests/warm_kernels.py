"""Jupyter kernels forked from a process that has already imported torch, timm and SciPy.

Those imports are a fifth of a build. Each kernel is still a process of its own, which imports
wavecomp and matplotlib afresh.
"""

import logging
import multiprocessing
import os
import sys
from itertools import count

from jupyter_client.provisioning import local_provisioner

PRELOADED = ["ipykernel.kernelapp", "pandas", "scipy.optimize", "scipy.stats", "timm"]


def use_warm_kernels(patch):
    """The first kernel starts as a reader's does, and so shows what those imports print."""
    if sys.platform == "linux":
        cold, started = local_provisioner.launch_kernel, count()
        patch.setattr(
            local_provisioner,
            "launch_kernel",
            lambda command, **options: (Forked if next(started) else cold)(command, **options),
        )


class Forked:
    """As much of `subprocess.Popen` as Jupyter uses."""

    stdin = stdout = stderr = None

    def __init__(self, command, env, **_):
        server = multiprocessing.get_context("forkserver")
        server.set_forkserver_preload(PRELOADED)
        arguments, is_apart = command[command.index("-f") :], server.Event()
        self.process = server.Process(target=_serve, args=(arguments, dict(env), is_apart))
        self.process.start()
        assert is_apart.wait(120)  # Jupyter signals a kernel's whole process group.
        self.pid = self.process.pid

    def poll(self):
        return self.process.exitcode

    wait = poll  # Jupyter waits only for a kernel that has ended.

    def send_signal(self, _):
        """Jupyter falls back on this when the group is gone, and so is the kernel."""


def _serve(arguments, environment, is_apart):
    from ipykernel.kernelapp import IPKernelApp

    os.setsid()
    is_apart.set()
    os.environ.clear()
    os.environ.update(environment)
    terminal, kernel = sys.stderr, IPKernelApp.instance()
    kernel.initialize(arguments)
    # What the libraries log must reach the notebook, where the tests look for it.
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if getattr(handler, "stream", None) is terminal:
                handler.setStream(sys.stderr)
    kernel.start()
