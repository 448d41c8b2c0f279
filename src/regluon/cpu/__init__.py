"""The CPU back end: LLVM emitters, the JIT and its cache, and the native driver with its thread pool."""
