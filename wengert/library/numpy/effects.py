"""The functions of NumPy's own namespace that are not pure, so that they are refused even on constants."""

import numpy as np

from wengert.library.registry import REGISTRY, Entry

_FILES = np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.fromregex, np.memmap
_OUTPUT = np.save, np.savez, np.savez_compressed, np.savetxt, np.info, np.show_config, np.show_runtime
_SETTERS = np.seterrcall, np.setbufsize, np.set_printoptions, np.printoptions
_GETTERS = np.geterrcall, np.getbufsize, np.get_printoptions
_ADDRESSES = np.shares_memory, np.may_share_memory

REGISTRY.add(Entry(None), *_FILES, *_OUTPUT, *_SETTERS, *_GETTERS, *_ADDRESSES)
