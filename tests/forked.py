"""Runs `eyescribe` in a process of its own without the seconds that its imports take.

Each process is forked from a server that has run `warm.py`, and imported nothing of Ray.
"""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, TimeoutExpired

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(["warm"])


def _run(arguments, environment, folder, pipes):
    for descriptor, pipe in pipes.items():
        os.dup2(pipe.fileno(), descriptor)
        pipe.close()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    from eyescribe.cli import main

    main(arguments)


class Forked:
    """The part of `subprocess.Popen` that the tests use, with text pipes."""

    def __init__(self, arguments, env, cwd, stderr=None):
        pipes = {n: SERVER.Pipe(duplex=False) for n in ((1, 2) if stderr == PIPE else (1,))}
        ends = {n: writer for n, (_, writer) in pipes.items()}
        self._process = SERVER.Process(target=_run, args=(arguments, dict(env), cwd, ends))
        self._process.start()
        self.pid = self._process.pid
        readers = {
            n: os.fdopen(os.dup(r.fileno()), encoding="utf-8") for n, (r, _) in pipes.items()
        }
        self.stdout, self.stderr = readers[1], readers.get(2)
        for reader, writer in pipes.values():
            reader.close()
            writer.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout):
        self._process.join(timeout)
        if self.returncode is None:
            raise TimeoutExpired("eyescribe", timeout)
        return self.returncode

    def communicate(self, timeout):
        with ThreadPoolExecutor() as pool:
            reads = [pipe and pool.submit(pipe.read) for pipe in (self.stdout, self.stderr)]
            try:
                self.wait(timeout)
            finally:
                self.kill()
        return [read and read.result() for read in reads]
