import os

# Every pass and every plan is checked, in all tests.
os.environ.setdefault("REGLUON_DEBUG", "verify")
