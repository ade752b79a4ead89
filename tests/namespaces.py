import ctypes
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.conftest import missing

NEW_NETWORK = 0x40000000


class Host:
    """A thread with a network namespace to itself. Its sockets and child processes are in there too."""

    def __init__(self, stack):
        self._thread = stack.enter_context(ThreadPoolExecutor(1))
        if self.do(ctypes.CDLL(None).unshare, NEW_NETWORK):
            missing("making a network namespace takes root")
        self.id = self.do(threading.get_native_id)

    def do(self, work, *arguments, **options):
        return self._thread.submit(work, *arguments, **options).result()

    def run(self, command, text=""):
        return self.do(subprocess.check_output, command.split(), input=text, text=True)

    def socket(self, address, port=0, kind=socket.SOCK_DGRAM, protocol=0):
        made = self.do(socket.socket, socket.AF_INET6 if ":" in address else socket.AF_INET, kind, protocol)
        made.bind((address, port))
        made.settimeout(10)
        return made
