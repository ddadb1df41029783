"""Fast paths, such as cuBLASLt and tensor cores: none serves until it has agreed with plain code.

choice.py plans all the paths of a call as one launch, and touches no device. When the plan is
linked, chooser.py replaces that launch with those of one path, after trial.py has compared and
timed them on the GPU. ../path_status.py keeps what the log, `/info` and the self-test report.
"""

from .choice import Describe, UnsupportedCall, choose, is_small

__all__ = ["Describe", "UnsupportedCall", "choose", "is_small"]
