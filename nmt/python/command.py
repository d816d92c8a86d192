#!python
"""The nmt_train command that pip installs. It becomes the program that lies in the package."""

import importlib.util
import os
import sys
from pathlib import Path

# Importing the package would load OpenMP, which under OMP_PROC_BIND pins the process to one core.
package = importlib.util.find_spec("nmt_train")
if package is None or package.origin is None:
    sys.exit("error: the nmt_train package is not in this Python; install it again")
os.execv(Path(package.origin).with_name("nmt_train"), ["nmt_train", *sys.argv[1:]])
