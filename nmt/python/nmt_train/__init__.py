"""Train recurrent translation and dialogue models, plan their placement, and translate with them.

Keywords are the command line's options with underscores; `nmt_train COMMAND --help` lists them.
Bad options or input raise ValueError, a model that does not fit MemoryError, and any other failure
RuntimeError. Progress and warnings go to the logger "nmt_train", or to one given as `logger`.
"""

from . import _native
from ._evaluation import evaluate
from ._export import export
from ._planning import Plan, plan
from ._training import Run, dry_run, train
from ._translator import Translation, Translator

__all__ = [
    "Plan",
    "Run",
    "Translation",
    "Translator",
    "dry_run",
    "evaluate",
    "export",
    "plan",
    "train",
]
__version__ = _native.version
