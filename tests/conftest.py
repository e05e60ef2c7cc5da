import os

os.environ.setdefault("WENGERT_VERIFY", "1")
