"""A real server whose worker a test can hold, so that no test of the queue depends on speed.

`sin` waits while the gate is shut, `tanh` takes a moment, and `cos` has a fault. Each op that
starts is written down.
"""

import sys
import time
from pathlib import Path

if __name__ == "__main__":
    from teletensor._cli import main
    from teletensor_service.engine import job, waiting

    folder, run_node = Path(sys.argv.pop(1)), job.run_node

    def gated_run_node(node, *how):
        with (folder / "started").open("a") as started:
            print(node.op.name, file=started)
        while node.op.name == "sin" and (folder / "shut").exists():
            time.sleep(0.01)
        if node.op.name == "tanh":
            time.sleep(0.03)
        if node.op.name == "cos":
            raise RuntimeError("a planted fault")
        return (yield from run_node(node, *how))

    job.run_node = gated_run_node
    # A deadlock over memory then fails its test, instead of only slowing it down.
    waiting._LONGEST_WAIT_SECONDS = 3600
    main()


class Gate:
    def __init__(self, folder):
        self._folder = folder
        self.command = [sys.executable, "-P", __file__, str(folder)]

    def shut(self):
        (self._folder / "started").write_text("")
        (self._folder / "shut").touch()

    def open(self):
        (self._folder / "shut").unlink(missing_ok=True)

    def started(self):
        return (self._folder / "started").read_text().split()
