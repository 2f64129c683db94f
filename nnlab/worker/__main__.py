"""Entry point of the worker process. `sys.argv[1]` is the descriptor of its first client."""

import gc
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from multiprocessing.connection import Connection

from nnlab.utils import threads


def main() -> None:
    threads.set_default_thread_count()  # must precede the import of NumPy
    gc.set_threshold(100_000, 20)  # imports allocate many objects and produce no garbage
    from nnlab.plugin_host.loader import load_plugins
    from nnlab.utils.signals import stop_on_signals
    from nnlab.views.captured_output import CAPTURED_OUTPUT
    from nnlab.worker.server import ClientConnection
    from nnlab.worker.worker import Worker

    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    worker = Worker(load_plugins())
    ClientConnection(Connection(int(sys.argv[1])), worker.server.inbox)
    with (
        stop_on_signals(worker.request_shutdown),
        redirect_stdout(CAPTURED_OUTPUT),
        redirect_stderr(CAPTURED_OUTPUT),
    ):
        worker.serve_clients()


main()
