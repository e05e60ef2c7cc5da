import os

os.environ.setdefault("WENGERT_VERIFY", "1")
os.environ.setdefault("WENGERT_CACHE_DIR", "")
