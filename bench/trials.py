"""Runs a peer's solver in a process of its own, so that a slow trial can be killed."""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import time
import warnings
from contextlib import suppress

from bench.peers import MODULES

SET_UP_SECONDS = 120
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["pandas", *MODULES.values()])  # missing ones are passed over


def serve(connection, solver, problem_path, scratch):
    os.setpgid(0, 0)  # one signal then also ends the workers that the peer starts
    tempfile.tempdir = os.environ["JOBLIB_TEMP_FOLDER"] = scratch
    os.environ["PYTHONWARNINGS"] = "ignore"
    warnings.simplefilter("ignore")
    try:
        with open(problem_path, "rb") as file:
            fit = solver.prepare(pickle.load(file))
        connection.send(None)
        while True:
            tol = connection.recv()
            start = time.perf_counter()
            solution = fit(tol)
            connection.send((solution.seconds or time.perf_counter() - start, solution))
    except Exception as error:
        connection.send(RuntimeError(f"{type(error).__name__}: {error}"[:200]))
        sys.exit(1)


class Trials:
    """Fits one problem on request. Call `close` at the end."""

    def __init__(self, problem):
        self.problem = problem
        self.scratch = tempfile.TemporaryDirectory()
        self.solver = self.process = self.connection = None

    def run(self, solver, tol, limit):
        """Return (seconds, solution), or raise TimeoutError or RuntimeError."""
        try:
            if solver is not self.solver:
                self.start(solver)
            self.connection.send(tol)
            return self.receive(limit)
        except TimeoutError, RuntimeError:
            self.stop()
            raise

    def start(self, solver):
        self.stop()
        path = os.path.join(self.scratch.name, "problem.pickle")
        if not os.path.exists(path):
            with open(path, "wb") as file:
                pickle.dump(self.problem, file, protocol=5)
        self.connection, child_end = CONTEXT.Pipe()
        process = CONTEXT.Process(target=serve, args=(child_end, solver, path, self.scratch.name))
        process.start()
        child_end.close()
        self.solver, self.process = solver, process
        self.receive(SET_UP_SECONDS)

    def receive(self, limit):
        if not self.connection.poll(limit):
            raise TimeoutError
        try:
            answer = self.connection.recv()
        except EOFError, ConnectionError:
            raise RuntimeError("crashed") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
        self.solver = self.process = None

    def close(self):
        self.stop()
        self.scratch.cleanup()
